"""What GLB, PLY, OBJ, OFF and STL files say about their vertices and faces. `cases` has the small files."""

import base64
import json
import math
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from splat_files import glb, glb_parts
from torch.testing import assert_close

import pulsar_app as pa
from pulsar_app.points import sample_surface
from pulsar_app.scene.files import opening

CASES = Path(__file__).parent / "cases"
TRIANGLE = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
RED, GREEN, BLUE, YELLOW = [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def edited(write):
    """One of the GLB cases, after a function has changed its JSON."""

    def edited(name, edit):
        document, binary = glb_parts((CASES / "glb" / f"{name}.glb").read_bytes())
        edit(document)
        return write("edited.glb", glb(document, binary))

    return edited


def primitive(document, index=0):
    return document["meshes"][0]["primitives"][index]


def base_texture(document):
    return document["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"]


def colors_of(path):
    return sample_surface(path, 200).colors.round(decimals=3).unique(dim=0).tolist()


@pytest.mark.parametrize(
    ("name", "positions"),
    [
        ("quantized", TRIANGLE),
        ("sparse", [*TRIANGLE[:2], [0, 5, 0]]),
        ("instancing", [[x + step, y, z] for step in (0, 10, 20) for x, y, z in TRIANGLE]),
    ],
)
def test_glb_positions(name, positions):
    assert pa.load_points(CASES / "glb" / f"{name}.glb").positions.tolist() == positions


def test_gltf_with_its_buffer_beside_it(write):
    document, binary = glb_parts((CASES / "glb" / "quantized.glb").read_bytes())
    write("the mesh.bin", binary)
    document["buffers"][0]["uri"] = "the%20mesh.bin"
    assert pa.load_points(write("a.gltf", "\ufeff" + json.dumps(document))).positions.tolist() == TRIANGLE


def test_glb_points_have_normals():
    assert pa.load_points(CASES / "glb" / "point_normals.glb").normals.tolist() == [[0, 0, 1]] * 3


@pytest.mark.parametrize("name", ["normalized_uv", "texture_transform", "texcoord1"])
def test_glb_texture_coordinates(name):
    assert colors_of(CASES / "glb" / f"{name}.glb") == [BLUE]


@pytest.mark.parametrize(
    ("transform", "wrap", "color"),
    [
        ({"scale": [3, 1]}, 10497, BLUE),
        ({"rotation": math.pi}, 10497, BLUE),
        ({"offset": [1, 0]}, 10497, RED),
        ({"offset": [1, 0]}, 33071, BLUE),
        ({"offset": [1.5, 0]}, 33648, RED),
    ],
)
def test_glb_texture_transforms_and_wrapping(edited, transform, wrap, color):
    def edit(document):
        base_texture(document)["extensions"]["KHR_texture_transform"] = transform
        document["samplers"], document["textures"][0]["sampler"] = [{"wrapS": wrap}], 0

    assert colors_of(edited("texture_transform", edit)) == [color]


def test_glb_fans_and_strips(edited):
    path = CASES / "glb" / "fan.glb"
    vertices = pa.load_points(path).positions
    assert (len(vertices), vertices[:, 0].max()) == (7, 3)
    assert (sample_surface(path, 300).positions[:, 0] > 1.5).sum() == 200
    strip = sample_surface(edited("fan", lambda document: primitive(document, -1).update(mode=5)), 300)
    x, y, _ = strip.positions[strip.positions[:, 0] > 1.5].T
    assert not ((y > x - 2) & (y < 3 - x)).any()  # as a strip, the same corners leave the left quarter open


def test_glb_morph_weights_hidden_nodes_and_own_attributes(edited):
    def edit(document):
        normals = primitive(document)["attributes"]["NORMAL"]
        primitive(document)["targets"] = [{"POSITION": normals}]
        primitive(document)["attributes"]["_FLOW"] = normals
        document["meshes"][0]["weights"] = [0.5]
        document["nodes"] = [{"mesh": 0}, {"mesh": 0, "extensions": {"KHR_node_visibility": {"visible": False}}}]
        del document["scenes"]

    cloud = pa.load_points(edited("point_normals", edit))
    assert cloud.positions.tolist() == [[x, y, 0.5] for x, y, _ in TRIANGLE]
    assert cloud.attributes["_FLOW"].tolist() == [[0, 0, 1]] * 3


def test_a_glb_material_multiplies_vertex_colours(edited):
    def edit(document):
        magenta = base64.b64encode(bytes([255, 0, 255] * 3)).decode()
        document["buffers"].append({"uri": f"data:application/octet-stream;base64,{magenta}", "byteLength": 9})
        document["bufferViews"].append({"buffer": 1, "byteLength": 9})
        colors = {"bufferView": len(document["bufferViews"]) - 1, "componentType": 5121, "normalized": True}
        document["accessors"].append(colors | {"count": 3, "type": "VEC3"})
        primitive(document)["attributes"]["COLOR_0"] = len(document["accessors"]) - 1
        document["materials"] = [{"pbrMetallicRoughness": {"baseColorFactor": [1, 1, 0, 1]}}]

    assert colors_of(edited("texcoord1", edit)) == [RED]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"extensionsRequired": ["EXT_unheard_of"]}, "requires the extension EXT_unheard_of"),
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "compressed with KHR_draco"),
        ({"buffers": [{"uri": "mesh.bin", "byteLength": 9}]}, "buffer 'mesh.bin' is not a file in its folder"),
        ({"buffers": [{"uri": __file__, "byteLength": 9}]}, "is not a file in its folder"),
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "node 0 has more than one parent"),
        ({"asset": {"version": "1.0"}}, "glTF version 1.0"),
        ({"nodes": [{"mesh": -1}]}, "number -1 of its meshes"),
    ],
)
def test_a_glb_is_refused_by_name(edited, change, message):
    with pytest.raises(pa.FileFormatError, match=message):
        pa.load_points(edited("sparse", lambda document: document.update(change)))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: document.update(extensionsUsed=["MSFT_lod", "KHR_materials_ior"]), "through MSFT_lod is"),
        (lambda document: document["nodes"][0].update(skin=0), "skins are not applied"),
        (lambda document: document["materials"][0].update(alphaMode="MASK"), "alphaMode"),
        (lambda document: base_texture(document).update(texCoord=2), "no TEXCOORD_2"),
        (lambda document: document.update(images=[{"uri": "absent.png"}]), "no file .*absent.png"),
    ],
)
def test_what_a_glb_loses_is_named(edited, edit, message):
    with pytest.warns(UserWarning, match=message):
        sample_surface(edited("texcoord1", edit), 10)


def stl(header, *colors):
    corners = [(0, 0, 0, 1, 0, 0, 1, 1, 0), (0, 0, 0, 1, 1, 0, 0, 1, 0)]
    facets = (struct.pack("<12x9fH", *facet, color) for facet, color in zip(corners, colors, strict=True))
    return struct.pack("<80sI", header, 2) + b"".join(facets)


def test_face_colours(write):
    for path in (
        CASES / "ply-face-colour.ply",
        write("a.off", "OFF\n4 2 0\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n3 0 1 2 255 0 0\n3 0 2 3 0 0 255 255\n"),
        write("viscam.stl", stl(b"", 0xFC00, 0x801F)),
        write("magics.stl", stl(b"COLOR=\0\0\xff\xff", 0x001F, 0x8000)),
    ):
        cloud = sample_surface(path, 200)
        below = cloud.positions[:, :1] > cloud.positions[:, 1:2]
        assert_close(cloud.colors, torch.where(below, torch.tensor(RED), torch.tensor(BLUE)).float())


def test_textures_of_ply_and_obj(write):
    write("the square.png", (CASES / "ply-texture" / "square.png").read_bytes())
    per_vertex = "".join(f"property float {name}\n" for name in "xyzst")
    faces = "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    rows = "0 0 0 0 0\n1 0 0 1 0\n1 1 0 1 1\n0 1 0 0 1\n4 0 1 2 3\n"
    write("b.mtl", "newmtl b\nmap_Kd -bm 1 -s 0.5 0.5 1 -o -1 0 the square.png\n")
    square = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 2 0\nvt 4 0\nvt 4 2\nvt 2 2\nusemtl b\nf 1/1 2/2 3/3 4/4\n"
    for path in (
        CASES / "ply-texture" / "square.ply",
        write(
            "a.ply",
            f"ply\nformat ascii 1.0\ncomment TextureFile the square.png\nelement vertex 4\n{per_vertex}{faces}{rows}",
        ),
        write("a.obj", f"mtllib a.mtl b.mtl\n{square}"),
    ):
        cloud = sample_surface(path, 200)
        right, top, _ = (cloud.positions > 0.5).long().T
        assert_close(cloud.colors, torch.tensor([[BLUE, YELLOW], [RED, GREEN]]).float()[top, right])


@pytest.mark.parametrize("first", range(8))
@pytest.mark.parametrize("way", [1, -1])
def test_a_concave_face_is_filled_and_no_more(write, first, way):
    letter_u = np.roll([[0, 0], [3, 0], [3, 2], [2, 2], [2, 1], [1, 1], [1, 2], [0, 2]][::way], first, axis=0)
    cloud = sample_surface(write("a.obj", "".join(f"v {x} 7 {y}\n" for x, y in letter_u) + "f 1 2 3 4 5 6 7 8\n"), 500)
    counts = np.histogram2d(*cloud.positions[:, ::2].T.numpy(), bins=(range(4), range(3)))[0]
    assert counts[1, 1] == 0
    assert np.delete(counts.ravel(), 3) == pytest.approx(100, abs=8)


def test_a_spiral_face_is_filled_along_its_arm(write):
    angles = np.linspace(0, 6 * math.pi, 200)
    outline = np.concatenate([(2 + angles) * np.exp(1j * angles), ((1 + angles) * np.exp(1j * angles))[::-1]])
    text = "".join(f"v {z.real} {z.imag} 0\n" for z in outline) + f"f {' '.join(map(str, range(1, 401)))}\n"
    x, y, _ = sample_surface(write("a.obj", text), 500).positions.T
    assert (((x.hypot(y) - y.atan2(x)) % (2 * math.pi) - 1.5).abs() < 0.53).all()


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.off", "OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n3 2 1 0\n", "ignored 1 lines"),
        ("a.off", "OFF\n3 1 0\n0 0 0 7\n1 0 0 7\n0 1 0 7\n3 0 1 2\n", "ignored the last 1 values"),
        ("a.obj", "mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nusemtl a\nf 1 2 3\n", "no file 'a.mtl'"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\nsurf 0 1 0 1 1 2 3\n", "free-form"),
        ("a.stl", stl(b"", 0, 0) + b"x" * 50, "ignored 50 bytes"),
    ],
)
def test_what_a_mesh_loses_is_named(write, name, data, message):
    with pytest.warns(UserWarning, match=message) as caught:
        pa.load_scene(write(name, data))
    assert len(caught) == 1


def test_a_text_stl_with_a_vertex_missing_is_refused(samples, load):
    lines = samples[2]["ascii.stl"].splitlines()
    with pytest.raises(pa.FileFormatError, match="20 facets have 59 vertices"):
        load("a.stl", b"\n".join(lines[:3] + lines[4:]))


SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"


def test_a_material_may_have_a_hash_in_its_name(write):
    write("a#1.mtl", "newmtl Material #25\nKd 1 0 0 #red\nnewmtl Material #26 # the other\nKd 0 0 1\n")
    path = write("a.obj", f"mtllib a#1.mtl\n{SQUARE}usemtl Material #25\nf 1 2 3\nusemtl Material #26\nf 1 3 4\n")
    assert colors_of(path) == [BLUE, RED]


def test_a_comment_that_ends_in_a_backslash_swallows_no_vertex(load):
    assert len(load("a.obj", "# saved in C:\\models\\\n" + SQUARE)) == 4


def test_a_texture_from_another_machine_and_a_face_that_does_not_use_it(write, tmp_path):
    Image.fromarray(np.full((2, 2), 0x3333, np.uint16)).save(tmp_path / "grey.png")
    write("a.mtl", "newmtl a\nKd 1 0 0\nmap_Kd C:\\Users\\me\\grey.png\n")
    path = write("a.obj", f"mtllib a.mtl\n{SQUARE}vt 0 0\nusemtl a\nf 1/1 2/1 3/1\nf 1 3 4\n")
    assert_close(torch.tensor(colors_of(path)), torch.tensor([[0.2] * 3, RED]))


@pytest.mark.parametrize(
    ("library", "rest", "message"),
    [
        ("newmtl b\nKd 1 0 0\n", "f 1 2 3 4\n", "lack 1 of the materials that it uses, such as 'a'"),
        ("newmtl a\nKd 1 0 0\n", "f 1 2 3\np 4\n", "leaves out the 1 of its vertices"),
        ("newmtl a\nKd red\n", "f 1 2 3 4\n", "only the vertices.*'red' where there should be numbers"),
    ],
)
def test_what_an_opened_obj_loses_is_named(write, library, rest, message):
    write("a.mtl", library)
    with pytest.warns(UserWarning, match=message):
        pa.load_scene(write("a.obj", f"mtllib a.mtl\n{SQUARE}usemtl a\n{rest}"), max_points=600)


def test_points_with_a_few_faces_among_them_open_as_points(write, edited):
    def add_points(document):
        points = {"attributes": {"POSITION": primitive(document)["attributes"]["POSITION"]}, "mode": 0}
        document["meshes"][0]["primitives"] += [points, points]

    for path in (edited("sparse", add_points), write("a.obj", SQUARE + "v 7 7 7\n" * 5 + "f 1 2 3\n")):
        assert pa.load_scene(path).objects[0].source.samples is None


@pytest.mark.parametrize("name", ["glb/texcoord1.glb", "ply-texture/square.ply"])
def test_a_mesh_of_many_vertices_opens_with_its_texture(monkeypatch, name):
    monkeypatch.setattr(opening, "_MESH_SAMPLES", 2)
    colors = pa.load_scene(CASES / name).objects[0].cloud.colors.tolist()
    assert len(colors) > 2 and all(color in (RED, GREEN, BLUE, YELLOW) for color in colors)


def test_glb_points_take_their_materials_colour(edited):
    def edit(document):
        document["materials"] = [{"pbrMetallicRoughness": {"baseColorFactor": [0, 1, 0, 1]}}]
        primitive(document)["material"] = 0

    assert pa.load_points(edited("point_normals", edit)).colors.tolist() == [GREEN] * 3


def test_a_black_glb_material_shows_what_it_emits(edited):
    def edit(document):
        emission = {"emissiveFactor": [1, 1, 1], "emissiveTexture": base_texture(document)}
        document["materials"] = [emission | {"pbrMetallicRoughness": {"baseColorFactor": [0, 0, 0, 1]}}]

    assert colors_of(edited("texcoord1", edit)) == [BLUE]
