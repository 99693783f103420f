"""The output folder when things go wrong: other fits, signals, and no room on the disk or in memory."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import pulsar_app as pa
from pulsar_app.commands.fit import main
from pulsar_app.commands.reports import explain
from pulsar_app.fitting import Capture, appearance, fit, outputs
from pulsar_app.fitting.checkpoints import load_checkpoint

TINY = {"steps": 10, "max_spheres": 500, "device": "cpu"}
FLAGS = ["--steps", "5", "--max-spheres", "500", "--device", "cpu", "--quiet"]


def no_steps(progress):
    raise AssertionError("a step was taken")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(ball, tmp_path_factory):
    fit(ball, output=(folder := tmp_path_factory.mktemp("fit")), **TINY)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


@pytest.mark.parametrize(
    "change",
    [
        lambda view: replace(view, image=view.image.flip(1)),
        lambda view: replace(view, image=view.image[..., [2, 1, 0, 3]]),
        lambda view: replace(view, image=view.image[..., :3]),
        lambda view: replace(view, mask=view.image[..., 0] < 200),
    ],
)
def test_resuming_refuses_even_one_other_photograph(folder, ball, change):
    train = [*ball.train[:5], change(ball.train[5]), *ball.train[6:]]
    with pytest.raises(ValueError, match=r"of other photographs: 7\.png"):
        fit(Capture(train), output=folder, resume=True, steps=20, device="cpu")


def test_resuming_takes_the_same_photographs_from_another_decoder(folder, ball):
    train = [replace(view, name="moved.png", image=view.image ^ 1) for view in ball.train]
    assert fit(Capture(train), output=folder, resume=True, steps=12, device="cpu").metrics["steps"] == 12


def test_a_killed_overwrite_leaves_no_checkpoint_to_resume_and_no_lock(folder, ball, ball_folder):
    script = f"import os, pulsar_app as pa; pa.fitting.fit({str(ball_folder)!r}, output={str(folder)!r}, "
    script += "overwrite=True, device='cpu', on_step=lambda _: os.kill(os.getpid(), 9))"
    killed = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(Path(pa.__file__).parents[1])}
    )
    assert killed.returncode == -signal.SIGKILL
    with pytest.raises(FileNotFoundError, match="no checkpoint"):
        fit(ball, output=folder, resume=True)
    fit(ball, output=folder, overwrite=True, **TINY)
    assert not list(folder.glob(".*"))


def test_an_overwrite_that_fails_leaves_the_earlier_fit(folder, ball):
    before = contents(folder)
    with pytest.raises(AssertionError, match="a step was taken"):
        fit(ball, output=folder, overwrite=True, on_step=no_steps, **TINY)
    assert contents(folder) == before


def test_each_checkpoint_leaves_a_scene_and_nothing_of_the_earlier_fit(folder, ball, primitive):
    def crash(progress):
        if progress.step == 3:
            raise ZeroDivisionError

    options = TINY | {"degree": 0, "primitive": primitive}
    with pytest.raises(ZeroDivisionError):
        fit(ball, output=folder, overwrite=True, on_step=crash, checkpoint_seconds=0, **options)
    assert sorted(Path(name).suffix for name in contents(folder)) == [".json", ".npz", ".ply"]
    cloud, state = pa.load_scene(folder).objects[0].cloud, load_checkpoint(folder / "checkpoint.npz").state
    assert state.step == 3 and cloud.harmonics.shape[1] == 1 and torch.equal(cloud.positions, state.parameters[0, :3].T)


def test_a_second_fit_is_refused_or_takes_the_next_default_folder(ball, ball_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = Path("fits", ball_folder.name)

    def intrude(progress):
        for options in ({}, {"overwrite": True}, {"resume": True}):
            with pytest.raises(FileExistsError, match="another fit is writing"):
                fit(ball, output=first, **options)
        main([str(ball_folder), *FLAGS])

    fit(ball, output=first, on_step=intrude, **TINY | {"steps": 1})
    assert [json.loads(Path(f"{first}{end}", "metrics.json").read_text())["steps"] for end in ("", "-2")] == [1, 5]


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("during", ["write_scene", "write_plot", "write_metrics"])
def test_a_first_signal_lets_the_files_be_finished(finished, ball, tmp_path, monkeypatch, sent, during):
    write = getattr(outputs, during)
    monkeypatch.setattr(outputs, during, lambda *arguments: (os.kill(os.getpid(), sent), write(*arguments)))
    with pytest.raises(KeyboardInterrupt):
        fit(ball, output=tmp_path, **TINY)
    assert contents(tmp_path).keys() == contents(finished).keys()


@pytest.mark.parametrize("limit", [0, 5000])
def test_a_limit_on_file_size_shows_before_the_first_step(ball, tmp_path, limit):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        with pytest.raises(OSError, match=r"cannot write .*checkpoint\.npz: File too large"):
            fit(ball, output=tmp_path / "new" / "out", on_step=no_steps, **TINY)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not list(tmp_path.iterdir())


def test_a_nearly_full_disk_shows_before_the_first_step(ball, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=5000))
    with pytest.raises(OSError, match=r"checkpoint\.npz: No space left"):
        fit(ball, output=tmp_path, on_step=no_steps, **TINY)


@contextmanager
def without_privileges(folder):
    """Root may write anywhere, so another user takes its place as the owner of the folder."""
    user, nobody = os.geteuid(), 65534
    for path in (folder, *folder.rglob("*")):
        os.chown(path, user or nobody, -1)
    os.seteuid(user or nobody)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize(("inside", "named"), [("", "checkpoint.npz"), ("views", "views/")])
def test_a_read_only_folder_shows_before_the_first_step(folder, ball, inside, named, monkeypatch):
    monkeypatch.chdir(folder.parent)  # the folders above it are closed to other users
    (folder / inside).chmod(0o555)
    with pytest.raises(PermissionError, match=f"cannot write out/{named}"), without_privileges(folder.parent):
        fit(ball, output=folder.name, overwrite=True, on_step=no_steps, **TINY)
    (folder / inside).chmod(0o755)


def test_a_file_in_place_of_the_folder_is_named(ball, tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(NotADirectoryError, match="out is not a folder"):
        fit(ball, output=tmp_path / "out", on_step=no_steps)


def test_running_out_of_memory_leaves_a_checkpoint_that_a_smaller_budget_resumes(ball, tmp_path, device, monkeypatch):
    def ask_for_too_much(progress):
        if progress.step == 4:
            monkeypatch.setattr(appearance, "render", lambda *_, **__: torch.empty(2**50, device=device))

    with pytest.raises(torch.OutOfMemoryError) as raised:
        fit(ball, output=tmp_path, on_step=ask_for_too_much, **TINY | {"device": device})
    assert re.match("out of memory after step 4, .* --resume with a lower --max-spheres", explain(raised.value))
    monkeypatch.undo()
    metrics = fit(ball, output=tmp_path, resume=True, max_spheres=200, device=device).metrics
    assert (metrics["steps"], metrics["spheres"]) == (10, 200)


def test_a_georeferenced_fit_is_saved_as_floats_and_stays_where_it_was(ball, primitive, tmp_path):
    origin = torch.tensor([500_000.25, 100, 5_400_000.125], dtype=torch.float64)
    result = fit(replace(ball, origin=origin), output=tmp_path, primitive=primitive, **TINY)
    (ply,) = tmp_path.glob("*.ply")
    assert b"double" not in ply.read_bytes().partition(b"end_header")[0]
    scene = pa.load_scene(tmp_path)
    assert torch.allclose(scene.origin + scene.camera.eye, origin + ball.train[0].camera.eye, rtol=0, atol=1e-4)
    assert torch.allclose(scene.render().image, result.scene.render().image, atol=1e-3)
