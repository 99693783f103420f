"""A closed pipe, a full disk, a read-only folder and too little memory, and which GPU a command touches."""

import contextlib
import errno
import os
import resource
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tqdm import tqdm

import pulsar_app as pa
from pulsar_app import native
from pulsar_app.commands import render
from pulsar_app.commands.common import Parser, one_line_reports
from pulsar_app.commands.pictures import write_depth, write_film
from pulsar_app.commands.reports import explain

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux")


@contextlib.contextmanager
def one_line(capsys, pattern):
    with pytest.raises(SystemExit) as stop:
        yield
    (line,) = capsys.readouterr().err.splitlines()
    assert stop.value.code != 0 and pattern in line, line


@contextlib.contextmanager
def full_disk(room):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def closed_pipe(buffering):
    reading, writing = os.pipe()
    os.close(reading)
    with (
        os.fdopen(writing, "w", buffering=buffering) as pipe,
        contextlib.redirect_stdout(pipe),
    ):  # closing must not fail
        yield


@pytest.mark.parametrize("buffering", [1, -1])
def test_a_closed_pipe(capsys, buffering):
    with closed_pipe(buffering), one_line(capsys, "pipe"), one_line_reports("program"):
        print("Wrote a.png")


def test_a_progress_bar_in_a_closed_pipe_does_not_end_the_work():
    with closed_pipe(1), contextlib.redirect_stderr(sys.stdout), one_line_reports("program"):
        done = list(tqdm(range(3)))
    assert done == [0, 1, 2]


def test_the_schema_into_a_closed_pipe():
    with closed_pipe(-1), pytest.raises(SystemExit, match="cannot write to standard output: Broken pipe"):
        runpy.run_path(Path(pa.__file__).parent / "scene" / "schema.py", run_name="__main__")


def test_help_into_a_closed_pipe(capsys):
    with closed_pipe(-1), one_line(capsys, "cannot write to standard output: Broken pipe"):
        render.main(["--help"])


@pytest.mark.parametrize("option", ["-o", "--depth"])
def test_a_full_disk_is_known_before_the_scene_is_read(tmp_path, monkeypatch, capsys, option):
    monkeypatch.chdir(tmp_path)
    with one_line(capsys, ".png: File too large"), full_disk(0):
        render.main(["absent.json", option, "a.png", "--device", "cpu"])
    assert list(tmp_path.iterdir()) == []


def test_a_read_only_folder_is_known_before_the_scene_is_read(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o555)
    if os.geteuid() == 0:  # root may write anywhere

        def refuse(path, _):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))

        monkeypatch.setattr(Path, "write_bytes", refuse)
    with one_line(capsys, "cannot write a.png: Permission denied"):
        render.main(["absent.json", "-o", "a.png", "--device", "cpu"])


@pytest.mark.parametrize("name", ["a.png", "a.exr", "a.npy"])
def test_a_disk_that_fills_during_the_write_leaves_nothing(tmp_path, capsys, name):
    frame = pa.Frame(torch.rand(64, 64, 3), torch.ones(64, 64), torch.rand(64, 64))
    with one_line(capsys, f"{name}: File too large"), full_disk(200), one_line_reports("program"):
        write_depth(tmp_path / name, frame)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_a_disk_that_fills_during_a_film_leaves_nothing(tmp_path, capsys, name):
    if name == "a.mp4":
        pytest.importorskip("imageio_ffmpeg")
    with one_line(capsys, f"cannot write {tmp_path / name}: "), full_disk(2000), one_line_reports("program"):
        write_film(tmp_path / name, torch.rand(3, 64, 64, 3), 25)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("allocate", [lambda: torch.empty(2**50), lambda: np.empty(2**50), lambda: bytearray(2**55)])
def test_running_out_of_memory(capsys, allocate):
    with one_line(capsys, "program: error: out of memory"), one_line_reports("program"):
        allocate()


@linux_only
def test_allocations_fail_once_they_add_up_to_the_machine(capsys, monkeypatch):
    """Nothing is written to them, so they take no real memory."""
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    before, held = resource.getrlimit(resource.RLIMIT_DATA), []
    quarter = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4
    with one_line(capsys, "MiB more was needed"), one_line_reports("program"):
        held.extend(torch.empty(quarter, dtype=torch.uint8) for _ in range(40))
    assert resource.getrlimit(resource.RLIMIT_DATA) == before


def test_a_gpu_that_is_out_of_memory_is_named():
    error = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.50 GiB. GPU 0 has a total capacity of...")
    assert explain(error).startswith("the GPU is out of memory (2.50 GiB more was needed)")


@pytest.mark.parametrize(
    ("arguments", "rank", "expected"),
    [
        ("--device cpu", "", []),
        ("--device cuda:1", "", [1]),
        ("", "", [0]),
        ("", "2", [2]),
        ("--device cuda", "3", [3]),
    ],
)
def test_a_command_touches_only_the_gpu_that_it_uses(monkeypatch, arguments, rank, expected):
    touched = []
    monkeypatch.setenv("LOCAL_RANK", rank) if rank else monkeypatch.delenv("LOCAL_RANK", raising=False)
    monkeypatch.setattr(native, "cuda_problem", touched.append)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: touched.append(device.index))
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    parser = Parser()
    parser.add_device_option()
    device = parser.parse_args(arguments.split()).device
    assert sorted(set(touched)) == expected
    assert device == (torch.device("cuda", *expected) if expected else torch.device("cpu"))


@pytest.mark.skipif(not native.core.has_cuda or not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", ["cpu", "last"])
def test_cuda_contexts_are_open_only_where_a_command_ran(tmp_path, name):
    last = torch.cuda.device_count() - 1
    pa.save_points(tmp_path / "cloud.ply", pa.PointCloud(torch.rand(50, 3)))
    script = f"""
import sys, torch
from pulsar_app.commands.render import main
main(sys.argv[1:])
print([index for index in range({last + 1}) if torch._C._cuda_hasPrimaryContext(index)])
"""
    arguments = [
        tmp_path / "cloud.ply",
        "-o",
        tmp_path / "a.png",
        "--device",
        "cpu" if name == "cpu" else f"cuda:{last}",
    ]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == str([] if name == "cpu" else [last])
