"""The syntax of PLY: a text header that describes elements, and their rows as text or binary."""

import collections
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np

from pulsar_app.points.formats import records
from pulsar_app.points.table import check_declared_count, record_columns

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4",
          "double": "f8"}  # fmt: skip
TYPE_NAMES = {np.dtype(code): name for name, code in _TYPES.items()}
_TYPES |= {np.dtype(code).name: code for code in [*_TYPES.values(), "i8", "u8", "f2"]}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}

_Row = list[list[Any]]  # the numbers of each property
Values = dict[str, Any]  # an array for each property, or a list of rows for one whose length varies


@dataclass
class Element:
    name: str
    count: int
    types: dict[str, np.dtype] = field(default_factory=dict)
    length_types: dict[str, np.dtype] = field(default_factory=dict)  # of the properties that are lists

    @property
    def what(self) -> str:
        """What messages call its rows."""
        return {"vertex": "vertices", "face": "faces"}.get(self.name, f"{self.name!r} elements")

    def add(self, name: str, kind: str, length_kind: str | None = None) -> None:
        if name in self.types:
            raise ValueError(f"its header names the property {name!r} twice")
        self.types[name] = np.dtype(kind)
        if length_kind:
            self.length_types[name] = np.dtype(length_kind)


@dataclass
class Header:
    byte_order: str = ""  # "=" stands for text
    elements: list[Element] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)

    @property
    def is_text(self) -> bool:
        return self.byte_order == "="


def read_header(file: BinaryIO) -> Header:
    if file.read(16).decode("utf-8-sig", "replace").lower().split()[:1] != ["ply"]:
        raise ValueError("it is not a PLY file: its first line is not 'ply'")
    file.seek(0)
    header = Header()
    elements = header.elements
    for words in records.header_lines(file):
        order = header.byte_order
        match words:
            case ["format", encoding, *_] if encoding in _BYTE_ORDERS and not elements:
                header.byte_order = _BYTE_ORDERS[encoding]
            case ["element", name, count] if order and count.isdecimal():
                elements.append(Element(name, int(count)))
            case ["property", "list", length, kind, name] if (
                elements and kind in _TYPES and "f" not in _TYPES.get(length, "f")
            ):
                elements[-1].add(unquote(name), order + _TYPES[kind], order + _TYPES[length])
            case ["property", kind, *name_words] if elements and kind in _TYPES and name_words:
                elements[-1].add(unquote(" ".join(name_words)), order + _TYPES[kind])
            case ["comment", *comment]:
                header.comments.append(" ".join(comment))
            case ["end_header"]:
                break
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has a line that is not valid PLY: {' '.join(words)[:80]!r}")
    if (found := sum(element.name == "vertex" for element in elements)) != 1:
        raise ValueError(f"its header has {found} vertex elements" if found else "its header has no vertex element")
    return header


def read_element(file: BinaryIO, header: Header, element: Element, wanted: bool) -> Values:
    """An element's properties. One that is not `wanted` is only checked and passed over."""
    return (_read_text if header.is_text else _read_binary)(file, element, wanted)


def _read_text(file: BinaryIO, element: Element, wanted: bool) -> Values:
    rows = records.text_rows(file, element.count, element.what)
    if not wanted:
        rows = iter(collections.deque(rows, maxlen=1))  # the last is the one that may be cut short
    if element.length_types:
        return _rows_to_columns(element, (_parse_row(row, element) for row in rows))
    matrix = records.parse_rows(rows, element.what, len(element.types))
    return {
        name: records.as_declared(name, matrix[:, at], kind) for at, (name, kind) in enumerate(element.types.items())
    }


def _parse_row(row: bytes, element: Element) -> _Row:
    numbers = records.parse_numbers(row.split(), element.what)
    values, at = [], 0
    for name in element.types:
        length = 1.0
        if name in element.length_types and at < len(numbers):
            length, at = numbers[at], at + 1
        if not 0 <= length <= len(numbers) - at:
            raise ValueError(f"it is truncated or damaged: one of its {element.what} is incomplete")
        values.append(numbers[at : at + int(length)])
        at += int(length)
    if at < len(numbers) and element.name == "vertex":
        raise ValueError(f"one of its vertices has {len(numbers)} values, where its header describes {at}")
    return values


def _read_binary(file: BinaryIO, element: Element, wanted: bool) -> Values:
    if not element.length_types:
        record = np.dtype(list(element.types.items()))
        return record_columns(records.read_binary_records(file, record, element.count, element.what))
    least = sum(element.length_types.get(name, kind).itemsize for name, kind in element.types.items())
    check_declared_count(element.count, element.what, least, records.bytes_left(file))
    start = file.tell()
    if (uniform := _read_uniform(file, element)) is not None:
        return uniform
    file.seek(start)
    rows = _unpack_rows(file, element)
    return _rows_to_columns(element, rows if wanted else collections.deque(rows, maxlen=0))


def _read_uniform(file: BinaryIO, element: Element) -> Values | None:
    """All rows at once, if each list has the same length in all of them, as in a mesh of triangles."""
    start = file.tell()
    if (first := next(_unpack_rows(file, element), None)) is None:
        return None
    row_bytes = file.tell() - start
    file.seek(start)
    if element.count * row_bytes > records.bytes_left(file):
        return None
    record: list[Any] = []
    for (name, kind), values in zip(element.types.items(), first, strict=True):
        if name in element.length_types:
            record += [(f"{name}\nlength", element.length_types[name]), (name, kind, (len(values),))]
        else:
            record.append((name, kind))
    columns = record_columns(np.fromfile(file, record, element.count))
    same = all((columns.pop(f"{name}\nlength") == columns[name].shape[1]).all() for name in element.length_types)
    return columns if same else None


def _unpack_rows(file: BinaryIO, element: Element) -> Iterator[_Row]:
    left = records.bytes_left(file)

    def unpack(kind: np.dtype, length: int) -> list[Any]:
        nonlocal left
        left -= length * kind.itemsize
        if length < 0 or left < 0:
            raise ValueError(f"it is truncated or damaged: one of its {element.what} is incomplete")
        return np.frombuffer(file.read(length * kind.itemsize), kind).tolist()

    kinds = [(kind, element.length_types.get(name)) for name, kind in element.types.items()]
    for _ in range(element.count):
        yield [unpack(kind, 1 if length is None else unpack(length, 1)[0]) for kind, length in kinds]


def _rows_to_columns(element: Element, rows: Iterable[_Row]) -> Values:
    """An array for each scalar property, and a list of rows for each list property."""
    kept = list(rows)
    values: Values = {}
    for at, (name, kind) in enumerate(element.types.items()):
        column = [row[at] for row in kept]
        is_list = name in element.length_types
        values[name] = column if is_list else records.as_declared(name, np.array(column, np.float64).ravel(), kind)
    return values
