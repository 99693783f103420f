from pathlib import Path

import pytest
import torch
from hypothesis import settings

from pulsar_app import native

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu"] if native.cuda_problem() else ["cpu", "cuda"])
def device(request):
    """Each device that the core can run on here. Select one with `-k cuda` or `-k cpu`."""
    return torch.device(request.param)


@pytest.fixture(params=native.INSTRUCTION_SETS)
def instruction_set(request, monkeypatch):
    """Makes the CPU core use each instruction set that this machine runs."""
    narrowed = native.INSTRUCTION_SETS[: native.INSTRUCTION_SETS.index(request.param) + 1]
    monkeypatch.setattr(native, "INSTRUCTION_SETS", narrowed)
    return request.param


@pytest.fixture
def real_data():
    """Other people's scans and captures, which may not be redistributed. Tests on them skip where they are absent."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"no real data in {folder}")
    return folder
