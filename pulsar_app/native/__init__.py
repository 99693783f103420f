"""The compiled core, and where it can run."""

import functools
import math
import os
from typing import Any

import torch

from pulsar_app import torch_internals
from pulsar_app.native import installation

core: Any = installation.load_core()

INSTRUCTION_SETS = tuple(isa.name for isa in core.Isa if isa.value <= core.widest_isa.value)
"""Those that this CPU runs, narrowest first. The last one is used."""


@functools.cache
def cuda_problem(index: int = 0) -> str | None:
    """Why the CUDA kernels cannot run on this GPU and what to do about it, or None if they can.

    Asking opens a context on that GPU, which takes some of its memory, so ask only about one that is to be used.
    """
    if not core.has_cuda:
        return installation.without_cuda()
    if problem := core.cuda_problem(index):
        return problem
    if not torch.cuda.is_available():
        return f"torch {torch.__version__} cannot use this GPU; install a CUDA build of torch, or use the CPU"
    return None


def default_gpu() -> int:
    """The index that "cuda" stands for: torch's current GPU once it has one, and until then torchrun's rank."""
    if torch.cuda.is_initialized():
        return torch.cuda.current_device()
    return int(os.environ.get("LOCAL_RANK", 0)) % max(torch.cuda.device_count(), 1)


def default_device() -> torch.device:
    """The default GPU where it is usable, otherwise the CPU."""
    index = default_gpu()
    installation.warn_of_idle_gpu(cuda_problem(index))
    return torch.device("cpu") if cuda_problem(index) else torch.device("cuda", index)


def placement(tensor: torch.Tensor) -> Any:
    """Where the core is to work on this tensor, as a `core.Placement`."""
    if tensor.is_cuda:
        index = tensor.get_device()
        return _on_gpu(index, torch_internals.current_stream(index))
    if not tensor.is_cpu:
        raise ValueError(f"tensors must be on the CPU or a CUDA device, got {tensor.device}")
    return _on_cpu(torch.get_num_threads(), INSTRUCTION_SETS[-1])


@functools.cache
def _on_gpu(index: int, stream: int) -> Any:
    if problem := cuda_problem(index):
        raise RuntimeError(f"cannot run on cuda:{index}: {problem}")
    return core.Placement.on_gpu(index=index, stream=stream)


@functools.cache
def _on_cpu(threads: int, instruction_set: str) -> Any:
    return core.Placement.on_cpu(threads=threads, isa=core.Isa[instruction_set])


def empty(beside: torch.Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """A tensor for the core to fill, on the device of `beside`."""
    return torch_internals.allocator(beside)(shape, dense_strides(shape), dtype)


@functools.lru_cache(maxsize=1024)
def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))
