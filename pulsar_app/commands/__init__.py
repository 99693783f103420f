"""The command-line programs. Each module has a `main`."""
