import errno
import json
import shutil
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import torch
from PIL import Image

import pulsar_app as pa
from pulsar_app.fitting import Capture, fit, load_capture
from pulsar_app.fitting.checkpoints import load_checkpoint
from pulsar_app.reference.shading import spherical_harmonics

TINY = {"steps": 60, "max_spheres": 500, "device": "cpu"}
FIXTURE = Path(__file__).parents[1] / "fixtures" / "fit-v1"


def stop_at(step):
    def on_step(progress):
        if progress.step == step:
            raise KeyboardInterrupt

    return on_step


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(ball, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit") / "new földer"
    return folder, fit(ball, output=folder, refine_poses=True, **TINY)


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "copy")


def test_the_saved_scene_gives_the_picture_that_the_fit_ended_with(finished, ball):
    folder, result = finished
    assert json.loads((folder / "metrics.json").read_text()) == result.metrics
    scene = pa.load_scene(folder / "scene.json", device="cpu")
    assert len(scene.cameras) == 18 and tuple(scene.up) == ball.up
    image = scene.render(scene.cameras[result.metrics["views"][0]["camera"]]).image
    target, render, _ = torch.from_numpy(iio.imread(folder / "views" / "camera-016-0.png") / 255).chunk(3, 1)
    assert (image - render).abs().max() < 1 / 255
    assert -10 * (image - target).square().mean().log10() == pytest.approx(result.metrics["views"][0]["psnr"], abs=0.05)
    assert all(name in (folder / "scene.spheres.ply").read_bytes()[:3000] for name in (b"f_rest_44", b"pixel_size"))
    assert len(iio.imread(folder / "progress.gif")) > 10 and iio.imread(folder / "loss.png").std() > 0


def test_a_resumed_fit_ends_exactly_as_an_unbroken_one(finished, ball, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(ball, output=tmp_path, on_step=stop_at(27), refine_poses=True, **TINY)
    assert json.loads((tmp_path / "metrics.json").read_text())["steps"] == 27
    fit(ball, output=tmp_path, resume=True, device="cpu")
    for name in ("scene.spheres.ply", "scene.json", "progress.gif"):
        assert (tmp_path / name).read_bytes() == (finished[0] / name).read_bytes()


def test_gaussians_resume_exactly_and_their_ply_stands_alone(ball, tmp_path, device):
    options = TINY | {"primitive": "gaussians", "refine_poses": True, "device": device, "seed": 3}
    unbroken = fit(ball, **options)
    with pytest.raises(KeyboardInterrupt):
        fit(ball, output=tmp_path, on_step=stop_at(27), **options)
    with pytest.raises(ValueError, match="primitive cannot change on resuming"):
        fit(ball, output=tmp_path, resume=True, primitive="spheres")
    assert fit(ball, output=tmp_path, resume=True, device=device).metrics["views"] == unbroken.metrics["views"]

    (ply,) = tmp_path.glob("*.ply")
    cloud, camera = pa.load_points(ply), ball.test[0].camera
    assert not cloud.antialiased and (cloud.scales.amax(1) / cloud.scales.amin(1)).median() > 1.2
    colors = (spherical_harmonics(cloud.harmonics, cloud.positions - camera.eye) + 0.5).clamp(min=0)
    gaussians = pa.Gaussians(cloud.positions, cloud.scales, cloud.rotations, colors, cloud.opacities)
    image = pa.reference.render(gaussians, camera, pa.AlphaBlend(), background=torch.ones(3)).image
    assert (image.clamp(0, 1) - unbroken.scene.render(camera).image.cpu().clamp(0, 1)).abs().max() < 0.01


def test_a_finished_fit_can_be_made_longer(copy, ball, device):
    before = json.loads((copy / "metrics.json").read_text())
    assert len(np.load(copy / "checkpoint.npz")["parameters"]) == 1  # without Adam's moments
    after = fit(ball, output=copy, resume=True, steps=70, device=device).metrics
    assert after["steps"] == 70 and after["psnr"] > before["psnr"]


def test_an_earlier_result_is_replaced_only_when_asked(copy, ball):
    (copy / "views" / "mine.png").write_bytes(b"mine")
    before = contents(copy)
    with pytest.raises(FileExistsError, match="--resume or --overwrite"):
        fit(ball, output=copy, **TINY)
    assert contents(copy) == before
    fit(Capture(ball.train, ball.test[:1]), output=copy, overwrite=True, **TINY | {"steps": 1})
    assert sorted(path.name for path in (copy / "views").iterdir()) == ["camera-016-0.png", "mine.png"]


def test_a_fits_own_pictures_are_not_taken_for_photographs(copy, ball):
    with pytest.raises(pa.FileFormatError, match="is a fit's folder, not a capture"):
        pa.fitting.load_capture(copy)
    Image.fromarray(ball.train[0].image.numpy()).save(copy / "photo.png")
    assert [view.name for view in pa.fitting.load_capture(copy).train] == ["photo.png"]


def test_resuming_refuses_what_does_not_match(copy, ball, tmp_path):
    before = contents(copy)
    for capture, options, message in [
        (Capture(ball.train[1:]), {}, "other training views"),
        (Capture([view.resized(20, 16) for view in ball.train]), {}, r"the first at \d+x\d+.*same downscale"),
        (ball, {"materials": True}, "materials cannot change on resuming"),
        (ball, {"preset": "standard"}, "the preset, which sets views_per_step, cannot change"),
        (ball, {"degree": 1}, "degree cannot change on resuming"),
        (ball, {"steps": 10}, "at least the 60"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(capture, output=copy, resume=True, **options)
    assert contents(copy) == before
    with pytest.raises(FileNotFoundError, match="no checkpoint"):
        fit(ball, output=tmp_path / "none", resume=True)


def test_a_full_disk_leaves_the_last_checkpoint_whole(copy, ball, monkeypatch):
    def fill_up(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(copy)
    monkeypatch.setattr(np, "savez", fill_up)
    with pytest.raises(OSError, match=r"checkpoint\.npz: No space left"):
        fit(ball, output=copy, resume=True, steps=61, device="cpu")
    after = contents(copy)
    assert after.keys() == before.keys()
    assert all(after[copy / name] == before[copy / name] for name in ("checkpoint.npz", "metrics.json"))


def header(**changes):
    def change(arrays):
        text = json.dumps(json.loads(arrays["header"].tobytes()) | changes)
        return {"header": np.frombuffer(text.encode(), np.uint8)}

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (header(version=3, settings=None), "version 3, newer than 2; upgrade"),
        (header(step=-1), "step must be between"),
        (header(settings={}), "steps"),
        (lambda arrays: {"parameters": arrays["parameters"][:, :8]}, r"parameters must be float32 \[1, 53, any\]"),
        (lambda arrays: {"parameters": arrays["parameters"][..., :0]}, "the number of spheres"),
        (lambda arrays: {"history": np.array([print], object)}, "allow_pickle"),
    ],
)
def test_a_wrong_checkpoint_is_refused(copy, change, message):
    arrays = dict(np.load(copy / "checkpoint.npz"))
    np.savez(copy / "checkpoint.npz", **arrays | change(arrays))
    with pytest.raises(pa.FileFormatError, match=rf"checkpoint\.npz: .*{message}"):
        load_checkpoint(copy / "checkpoint.npz")


def test_a_damaged_checkpoint_is_refused(copy):
    path = copy / "checkpoint.npz"
    whole = path.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:5000] + bytes(100) + whole[5100:]):
        path.write_bytes(damaged)
        with pytest.raises(pa.FileFormatError, match="not a whole checkpoint"):
            load_checkpoint(path)


def test_a_fit_of_version_1_opens_and_goes_on(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "old")
    metrics = json.loads((folder / "metrics.json").read_text())
    capture = load_capture(folder / "photo.png")
    scene = pa.load_scene(folder / "scene.json", device="cpu")
    error = scene.render(scene.cameras[0]).image.clamp(0, 1) - capture.train[0].image / 255
    assert -10 * error.square().mean().log10() == pytest.approx(metrics["psnr"], abs=0.01)
    resumed = fit(capture, output=folder, resume=True, device="cpu").metrics
    assert (metrics["steps"], resumed["steps"]) == (30, 60) and resumed["psnr"] > metrics["psnr"]
