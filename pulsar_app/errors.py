"""The package's own exceptions."""


class FileFormatError(ValueError):
    """A file cannot be read. The message names the file and the cause."""
