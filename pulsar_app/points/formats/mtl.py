"""Wavefront MTL: the colour and texture of the materials that an OBJ file names."""

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pulsar_app.points.mesh import Wrap, file_beside
from pulsar_app.points.table import Array

_OPTION = re.compile(r"-([ost])((?:\s+[-+.\d][-+.\de]*(?=\s)){1,3})\s+|-(mm)(\s+\S+\s+\S+)\s+|-(\w+)\s+(\S+)\s+")
_COMMENT_AFTER_NAME = re.compile(rb"\s#(\s.*)?$")
_NAMING = (b"mtllib", b"usemtl", b"newmtl", b"map_kd")


@dataclass
class Material:
    color: Array | None = None
    texture: Path | None = None
    scale: Array = field(default_factory=lambda: np.ones(2))  # of texture coordinates, before the offset
    offset: Array = field(default_factory=lambda: np.zeros(2))
    wrap: Wrap = "repeat"


def read_materials(path: Path) -> dict[str, Material]:
    materials: dict[str, Material] = {}
    material = Material()  # takes any statements before the first name
    for line in path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines():
        keyword, text, *_ = [*decode_name(without_comment(line)).strip().split(maxsplit=1), "", ""]
        if keyword == "newmtl":
            material = materials[text] = Material()
        elif keyword.lower() == "kd" and len(text.split()) in (1, 3) and not text.startswith(("spectral", "xyz")):
            material.color = _numbers(text) * np.ones(3)  # one number is a grey
        elif keyword.lower() == "map_kd":
            material.texture = file_beside(path, _take_options(text, material))
    return materials


def without_comment(line: bytes) -> bytes:
    """In a name, only a `#` that stands alone starts one, since exporters write names such as "Material #25"."""
    statement, sign, _ = line.partition(b"#")
    if sign and statement.lstrip().lower().startswith(_NAMING):
        return _COMMENT_AFTER_NAME.sub(b"", line)
    return statement


def decode_name(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def _take_options(text: str, material: Material) -> str:
    """Applies the options that come before a texture's name, and returns the name."""
    start = 0
    while found := _OPTION.match(text, start):
        option, arguments = filter(None, found.groups())
        if option in ("s", "o"):
            values = _numbers(arguments)[:2]
            (material.scale if option == "s" else material.offset)[: len(values)] = values
        elif option == "clamp":
            material.wrap = "clamp" if arguments == "on" else "repeat"
        start = found.end()
    return text[start:]


def _numbers(text: str) -> Array:
    try:
        return np.array(text.replace(",", ".").split(), np.float64)
    except ValueError as error:
        raise ValueError(f"its materials have {text[:80]!r} where there should be numbers") from error
