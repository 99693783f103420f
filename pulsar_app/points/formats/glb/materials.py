"""The base colours and textures of a glTF file's materials."""

import math
from typing import Any
from urllib.parse import unquote

import numpy as np
import torch

from pulsar_app.points.formats.glb.document import Document, Json, embedded_bytes
from pulsar_app.points.mesh import Paint, Wrap, file_beside, read_texture
from pulsar_app.points.table import Array
from pulsar_app.shading.color import linear_to_srgb

_WRAPS: dict[Any, Wrap] = {33071: "clamp", 33648: "mirror"}


class Materials:
    """Reads each image once, however many primitives use it."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.images: dict[int, Array | None] = {}

    def paint(self, primitive: Json, triangles: Array, vertex_count: int) -> tuple[Paint, Array | None]:
        """The primitive's material on these triangles, and each vertex's place in its texture, with v upwards."""
        material = self.document.item("materials", primitive["material"])
        if material.get("alphaMode", "OPAQUE") != "OPAQUE":
            self.document.warn("its materials' alphaMode is not applied, so its surfaces are opaque")
        color, reference = base_color(material)
        paint = Paint(triangles, color)
        if reference is None or (uv := self._texture_coordinates(primitive, reference, vertex_count)) is None:
            return paint, None
        texture = self.document.item("textures", reference["index"])
        sampler = self.document.item("samplers", texture["sampler"]) if "sampler" in texture else {}
        paint.wrap = _WRAPS.get(sampler.get("wrapS"), "repeat"), _WRAPS.get(sampler.get("wrapT"), "repeat")
        paint.texture = self._image(texture.get("extensions", {}).get("EXT_texture_webp", texture).get("source"))
        return paint, uv

    def _texture_coordinates(self, primitive: Json, reference: Json, vertex_count: int) -> Array | None:
        transform = reference.get("extensions", {}).get("KHR_texture_transform", {})
        name = f"TEXCOORD_{transform.get('texCoord', reference.get('texCoord', 0))}"
        if name not in primitive["attributes"]:
            self.document.warn(f"a texture is left out, since its mesh has no {name}")
            return None
        uv = self.document.values(primitive["attributes"][name], (2,), vertex_count) * transform.get("scale", 1)
        cos, sin = math.cos(transform.get("rotation", 0)), math.sin(transform.get("rotation", 0))
        uv = uv @ np.array([[cos, -sin], [sin, cos]]) + transform.get("offset", 0)
        return uv * (1, -1) + (0, 1)

    def _image(self, index: int | None) -> Array | None:
        if index is None:
            self.document.warn("a texture is left out, since it has no image in PNG, JPEG or WebP")
            return None
        if index not in self.images:
            image = self.document.item("images", index)
            data = self.document.view(image["bufferView"]) if "bufferView" in image else embedded_bytes(image["uri"])
            source = file_beside(self.document.path, unquote(image["uri"])) if data is None else bytes(data)
            self.images[index] = read_texture(source, self.document.warnings)
        return self.images[index]


def base_color(material: Json) -> tuple[Array, Json | None]:
    """In sRGB, and the reference to the texture that multiplies it."""
    if older := material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness"):
        factor, reference = older.get("diffuseFactor"), older.get("diffuseTexture")
    else:
        usual = material.get("pbrMetallicRoughness", {})
        factor, reference = usual.get("baseColorFactor"), usual.get("baseColorTexture")
    if factor and not any(factor[:3]) and any(material.get("emissiveFactor", ())):  # unlit, without the extension
        factor, reference = material["emissiveFactor"], material.get("emissiveTexture")
    return to_srgb(np.array(factor or (1, 1, 1), np.float64)[[0, 1, 2]]), reference


def to_srgb(linear: Array) -> Array:
    return linear_to_srgb(torch.from_numpy(linear.clip(0, 1))).numpy()
