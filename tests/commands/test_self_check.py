import dataclasses
import subprocess
import sys

import pytest

import pulsar_app as pa
from pulsar_app import __main__ as self_check
from pulsar_app import native


def test_it_reports_every_back_end():
    done = subprocess.run([sys.executable, "-m", "pulsar_app"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    versions, cpu, cuda, *_ = done.stdout.splitlines()
    assert versions.startswith(f"pulsar_app {pa.__version__}, torch ")
    assert cpu.split()[:2] == ["cpu", "ok"]
    assert cuda.startswith("cuda:0")
    assert (native.cuda_problem() or " ok (") in cuda


def dimmed(frame):
    return dataclasses.replace(frame, image=frame.image * 0.9)


def broken(frame):
    raise RuntimeError("launch\nfailed")


@pytest.mark.parametrize(
    ("spoil", "said"), [(dimmed, "differs from the reference by 10.00%"), (broken, "launch failed")]
)
def test_a_faulty_back_end_fails(spoil, said, monkeypatch, capsys):
    render = pa.render
    monkeypatch.setattr(pa, "render", lambda *arguments: spoil(render(*arguments)))
    with pytest.raises(SystemExit, match="1"):
        self_check.main([])
    cpu = capsys.readouterr().out.splitlines()[1]
    assert "FAILED" in cpu
    assert said in cpu
