import runpy
from pathlib import Path


def run(name, device):
    return runpy.run_path(str(Path(__file__).parents[1] / "scripts" / f"{name}.py"))[name](device)


def test_the_pose_is_recovered(device):
    result = run("recover_pose", device)
    assert result["degrees off at first"] > 20
    assert result["degrees off"] < 0.5 and result["distance off"] < 0.03


def test_silhouettes_give_the_shape(device):
    result = run("fit_silhouettes", device)
    assert result["held-out IoU at first"] < 0.6 and result["held-out IoU"] > 0.85


def test_the_material_and_the_light_are_recovered(device):
    assert max(run("recover_materials", device).values()) < 0.03
