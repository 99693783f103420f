"""A glTF file's JSON, the arrays that its accessors describe, and where its scene puts each mesh."""

import base64
import json
import struct
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from scipy.spatial.transform import Rotation

from pulsar_app.points.mesh import is_file
from pulsar_app.points.table import Array, check_declared_count

Json = dict[str, Any]

_MOST_INSTANCES = 1_000_000
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_COMPRESSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression")
_EXTENSIONS_READ = (
    "EXT_mesh_gpu_instancing",
    "EXT_texture_webp",
    "KHR_gaussian_splatting",
    "KHR_materials_pbrSpecularGlossiness",
    "KHR_materials_unlit",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_transform",
)
# Where these are optional, the file has the same points and base colours without them.
_EXTENSIONS_OF_NO_EFFECT = (*_COMPRESSIONS, "KHR_materials_", "KHR_lights_", "EXT_lights_", "KHR_texture_basisu",
                            "KHR_animation_", "KHR_xmp")  # fmt: skip


class Document:
    """A `.glb`, which is JSON followed by its first buffer, or a `.gltf`, which is the JSON alone."""

    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        is_binary = path.suffix.lower() == ".glb" or data.startswith(b"glTF")
        text, binary = _split_chunks(data) if is_binary else (data, None)
        try:
            self.json: Json = json.loads(text)
        except ValueError as error:
            raise ValueError(f"its JSON is damaged: {error}") from error
        if not (version := str(self.json.get("asset", {}).get("version", 2))).startswith("2"):
            raise ValueError(f"it is glTF version {version[:20]}, and only version 2 is read")
        self.path = path
        self.warnings: list[str] = []
        self._check_extensions()
        uris = [buffer.get("uri") for buffer in self.json.get("buffers", ())]
        named = {uri: memoryview(self._read_uri(uri)) for uri in set(uris) if uri}
        self._buffers = [named.get(uri, binary if index == 0 else None) for index, uri in enumerate(uris)]
        self.size = len(data) + sum(map(len, named.values()))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def item(self, kind: str, index: int) -> Json:
        """One of its "nodes", "meshes", "accessors" and so on."""
        if index not in range(len(self.json.get(kind, ()))):
            raise ValueError(f"it refers to number {index!r} of its {kind}, which it does not have")
        return self.json[kind][index]

    def count(self, accessor: int) -> int:
        count = self.item("accessors", accessor)["count"]
        check_declared_count(count, "values", 1, self.size)  # an accessor without a buffer stands for that many zeros
        return count

    def values(self, index: int, widths: tuple[int, ...], count: int | None = None) -> Array:
        """An accessor's rows, `[count, width]`, with normalized integers as fractions."""
        accessor = self.item("accessors", index)
        shape = self.count(index), _WIDTHS.get(accessor["type"], 0)
        if shape[1] not in widths or count not in (None, shape[0]) or accessor["componentType"] not in _COMPONENTS:
            raise ValueError(f"its accessor {index} has the wrong type or count for its use")
        kind = np.dtype(_COMPONENTS[accessor["componentType"]])
        values = self._rows(accessor, shape, kind) if "bufferView" in accessor else np.zeros(shape, kind)
        if sparse := accessor.get("sparse"):
            index_kind = np.dtype(_COMPONENTS[sparse["indices"]["componentType"]])
            rows = self._rows(sparse["indices"], (sparse["count"], 1), index_kind).ravel()
            values = values.copy()
            values[rows] = self._rows(sparse["values"], (len(rows), shape[1]), kind)
        if accessor.get("normalized") and kind.kind != "f":
            return np.maximum(values / np.iinfo(kind).max, -1)
        return values

    def view(self, index: int) -> memoryview:
        """The bytes of a buffer view."""
        view = self.item("bufferViews", index)
        self.item("buffers", view["buffer"])
        buffer, start, length = self._buffers[view["buffer"]], view.get("byteOffset", 0), view["byteLength"]
        if buffer is None or not 0 <= start <= start + length <= len(buffer):
            raise ValueError(f"it is truncated or damaged: its buffer view {index} lies outside its buffer")
        return buffer[start : start + length]

    def placed_meshes(self) -> list[tuple[Json, Array]]:
        """Each mesh of the default scene, with its morph weights, and the matrices `[I, 4, 4]` of its instances."""
        placements: dict[tuple[int, tuple[float, ...]], list[Array]] = defaultdict(list)
        pending = [(index, np.eye(4)) for index in reversed(self._roots())]
        visited, instance_count = set(), 0
        while pending:
            index, parent = pending.pop()
            if index in visited:
                raise ValueError(f"its node {index} has more than one parent, or is its own")
            visited.add(index)
            node = self.item("nodes", index)
            extensions = node.get("extensions", {})
            if not extensions.get("KHR_node_visibility", {}).get("visible", True):
                continue
            matrix = parent @ _local_matrix(node)
            pending += [(child, matrix) for child in reversed(node.get("children", []))]
            if "mesh" in node:
                instancing = extensions.get("EXT_mesh_gpu_instancing", {}).get("attributes", {})
                instance_count += max(map(self.count, instancing.values()), default=1)
                if instance_count > _MOST_INSTANCES:
                    raise ValueError(f"it has over {_MOST_INSTANCES:,} instances of its meshes")
                weights = node.get("weights") or self.item("meshes", node["mesh"]).get("weights", ())
                placements[node["mesh"], tuple(weights)].append(matrix @ self._instance_matrices(instancing))
                if "skin" in node:
                    self.warn("its skins are not applied, so skinned meshes are in their bind pose")
        return [
            (self.item("meshes", mesh) | {"weights": weights}, np.concatenate(matrices))
            for (mesh, weights), matrices in placements.items()
        ]

    def _check_extensions(self) -> None:
        for name in self.json.get("extensionsRequired", ()):
            if name in _COMPRESSIONS:
                raise ValueError(f"it is compressed with {name}; export it without compression")
            if name not in _EXTENSIONS_READ:
                raise ValueError(f"it requires the extension {name}, which is not read; export it without")
        used = (name for name in self.json.get("extensionsUsed", ()) if name not in _EXTENSIONS_READ)
        if unread := [name for name in used if not name.startswith(_EXTENSIONS_OF_NO_EFFECT)]:
            self.warn(f"what it says through {', '.join(unread)} is left out")

    def _read_uri(self, uri: str) -> bytes:
        if (data := embedded_bytes(uri)) is not None:
            return data
        name = Path(unquote(uri))
        if name.is_absolute() or ".." in name.parts or not is_file(self.path.parent / name):
            raise ValueError(f"its buffer {uri[:80]!r} is not a file in its folder")
        return (self.path.parent / name).read_bytes()

    def _rows(self, source: Json, shape: tuple[int, int], kind: np.dtype) -> Array:
        data, start = self.view(source["bufferView"]), source.get("byteOffset", 0)
        row_bytes = shape[1] * kind.itemsize
        stride = self.item("bufferViews", source["bufferView"]).get("byteStride") or row_bytes
        if start < 0 or stride < row_bytes or start + (shape[0] - 1) * stride + row_bytes > len(data):
            raise ValueError(f"it is truncated or damaged: it promises {shape[0]:,} values that its buffer lacks")
        return np.ndarray(shape, kind, data, start, (stride, kind.itemsize))

    def _roots(self) -> list[int]:
        if self.json.get("scenes"):
            return self.item("scenes", self.json.get("scene", 0)).get("nodes", [])
        nodes = self.json.get("nodes", [])
        return sorted(set(range(len(nodes))) - {child for node in nodes for child in node.get("children", ())})

    def _instance_matrices(self, accessors: dict[str, int]) -> Array:
        count = max(map(self.count, accessors.values()), default=1)
        parts = {"TRANSLATION": (0, 0, 0), "ROTATION": (0, 0, 0, 1), "SCALE": (1, 1, 1)}
        return _matrices(
            *(
                self.values(accessors[name], (len(usual),), count) if name in accessors else np.tile(usual, (count, 1))
                for name, usual in parts.items()
            )
        )


def embedded_bytes(uri: str) -> bytes | None:
    """What a `data:` URI holds, or None for any other."""
    return base64.b64decode(uri.partition(",")[2]) if uri.startswith("data:") else None


def _split_chunks(data: bytes) -> tuple[bytes, memoryview]:
    if not data.startswith(b"glTF"):
        raise ValueError("it is not a GLB file: it does not start with 'glTF'")
    version, size, json_size = struct.unpack_from("<III", data, 4)
    if version != 2:
        raise ValueError(f"it is glTF version {version}, and only version 2 is read")
    check_declared_count(max(size, 20 + json_size), "bytes", 1, len(data))
    return data[20 : 20 + json_size].rstrip(b"\0"), memoryview(data)[28 + json_size :]


def _local_matrix(node: Json) -> Array:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    parts = node.get("translation", (0, 0, 0)), node.get("rotation", (0, 0, 0, 1)), node.get("scale", (1, 1, 1))
    return _matrices(*(np.array([part], np.float64) for part in parts))[0]


def _matrices(translations: Array, rotations: Array, scales: Array) -> Array:
    if not (np.linalg.norm(rotations, axis=1) > 0).all():
        raise ValueError("one of its nodes has a rotation that is not a unit quaternion")
    matrices = np.tile(np.eye(4), (len(translations), 1, 1))
    matrices[:, :3, :3] = Rotation.from_quat(rotations.astype(np.float64)).as_matrix() * scales[:, None]
    matrices[:, :3, 3] = translations
    return matrices
