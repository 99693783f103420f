"""STL, through trimesh. It has three vertices for each facet, and no vertex normals."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from trimesh.exchange import stl

from pulsar_app.points.mesh import Mesh
from pulsar_app.points.table import XYZ, Z_UP, Table, blaming_the_file, check_promise, split

_HEADER_BYTES, _FACET_BYTES = 84, 50


def read(path: Path) -> Table:
    data = path.read_bytes()
    with blaming_the_file("an STL file"):
        # A binary file may start with "solid" too, but its count of facets has a zero byte.
        loaded = _load_binary(data) if b"\0" in data[:1024] else _load_text(data.decode("utf-8-sig", "replace"))
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    if not solids:
        raise ValueError("it has no facets")
    return Table(split(XYZ, np.concatenate([solid["vertices"] for solid in solids])), up=Z_UP)


def read_mesh(path: Path) -> Mesh:
    table = read(path)
    return Mesh(table, np.arange(len(table.columns["x"])).reshape(-1, 3))


def _load_binary(data: bytes) -> dict[str, Any]:
    check_promise(_HEADER_BYTES, "bytes", 1, len(data))
    count = int.from_bytes(data[80:_HEADER_BYTES], "little")
    check_promise(count, "facets", _FACET_BYTES, len(data) - _HEADER_BYTES)
    if len(data) - _HEADER_BYTES - count * _FACET_BYTES > 1024:  # more than padding
        raise ValueError(f"it is not an STL file: it is too long for the {count:,} facets that its header promises")
    return stl.load_stl_binary(io.BytesIO(bytes(80) + data[80 : _HEADER_BYTES + count * _FACET_BYTES]))


def _load_text(text: str) -> dict[str, Any]:
    text = text.strip().lower()
    if not text.startswith("solid"):
        raise ValueError("it is not an STL file: it is text that does not start with 'solid'")
    if text.rfind("endsolid") < text.rfind("endfacet") or "endsolid" not in text:
        raise ValueError("it is truncated: it does not end with 'endsolid'")
    # Names are dropped, since one that holds a keyword would derail the parser.
    lines = (re.sub(r"^\s*((?:end)?solid).*", r"\1", line) if "solid" in line else line for line in text.splitlines())
    return stl.load_stl_ascii(io.BytesIO("\n".join(lines).replace(",", ".").encode()))
