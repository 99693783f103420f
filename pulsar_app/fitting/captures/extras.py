"""The error for a library that only bare photographs, HEIC or video need."""


def missing_extra(work: str, package: str) -> ImportError:
    """Names the library itself, since on PyPI our name is another project's."""
    return ImportError(f"{work} needs {package}, from the `photos` extra: pip install {package}")
