"""The error for a library that only bare photographs, HEIC or video need."""

_PACKAGES = "pycolmap pillow-heif imageio-ffmpeg"


def missing_extra(work: str, package: str) -> ImportError:
    """Names the libraries themselves, since on PyPI our name is another project's."""
    return ImportError(f"{work} needs {package}, from the `photos` extra: pip install {_PACKAGES}")
