"""Fits a scene to photographs, or with no arguments to views of the bunny. The same as `pulsar-fit`."""

from pulsar_app.commands.fit import main

if __name__ == "__main__":
    main()
