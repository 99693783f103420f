"""The compiled core, and where it can run."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from pulsar_app.native import installation

core: Any = installation.load_core()
_guards: Any = torch._C._dynamo.guards

Allocator = Callable[[tuple[int, ...], tuple[int, ...], torch.dtype], torch.Tensor]
"""Takes a shape, strides and a dtype, and returns an uninitialised tensor."""

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")[: core.widest_isa + 1]
"""Those that this CPU runs, narrowest first. The last one is used."""


@functools.cache
def cuda_problem(index: int = 0) -> str | None:
    """Why the CUDA kernels cannot run on this GPU and what to do about it, or None if they can."""
    if not core.has_cuda:
        return installation.without_cuda()
    if problem := core.cuda_problem(index):
        return problem
    if not torch.cuda.is_available():
        return f"torch {torch.__version__} cannot use this GPU; install a CUDA build of torch, or use the CPU"
    return None


def default_device() -> torch.device:
    """CUDA where it is usable, otherwise the CPU."""
    installation.warn_of_idle_gpu(cuda_problem())
    return torch.device("cpu" if cuda_problem() else "cuda")


def placement(tensor: torch.Tensor) -> tuple[int, int, int, int]:
    """Where the core is to work on this tensor: (GPU index or -1, stream, threads, instruction set)."""
    if tensor.is_cuda:
        index = tensor.get_device()
        if problem := cuda_problem(index):
            raise RuntimeError(f"cannot run on {tensor.device}: {problem}")
        # What torch's own generated code calls: torch.cuda.current_stream costs as much as a launch.
        return index, torch._C._cuda_getCurrentRawStream(index), 0, 0
    if not tensor.is_cpu:
        raise ValueError(f"tensors must be on the CPU or a CUDA device, got {tensor.device}")
    return -1, 0, torch.get_num_threads(), len(INSTRUCTION_SETS) - 1


def allocator(tensor: torch.Tensor) -> Allocator:
    """For this tensor's device. It goes around the dispatcher, as torch's own generated code does."""
    if tensor.is_cpu:
        return _guards._empty_strided_cpu
    if tensor.get_device() == torch._C._cuda_getDevice():
        return _guards._empty_strided_cuda
    return lambda shape, strides, dtype: tensor.new_empty_strided(shape, strides, dtype=dtype)


@functools.lru_cache(maxsize=1024)
def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))
