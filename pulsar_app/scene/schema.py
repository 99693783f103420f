"""`python -m pulsar_app.scene.schema` prints the JSON Schema of scene files."""

import sys

from pulsar_app.scene.files.schema import json_schema

if __name__ == "__main__":
    try:
        with sys.stdout as output:  # closed here, so that a failed write is not tried again at exit
            print(json_schema(), file=output)
    except OSError as error:
        sys.exit(f"cannot write to standard output: {error.strerror}")
