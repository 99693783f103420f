"""Records a function and its backward pass as two CUDA graphs, which the host then starts with one call each."""

import functools
import gc
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import disable_saved_tensors_hooks, saved_tensors_hooks
from torch.overrides import TorchFunctionMode

from pulsar_app import torch_internals

Function = Callable[..., Sequence[Tensor]]

_LARGEST_SHARE = 1 / 32  # of the GPU's memory, for what is saved. Larger work hides the host's time anyway.
_HOST_CALLS = frozenset({"item", "tolist", "nonzero", "new_tensor", "__bool__", "__float__", "__int__"})


def can_record() -> bool:
    """During a recording, CUDA and torch refuse some calls from any other thread."""
    return threading.active_count() == 1 and threading.get_ident() == threading.main_thread().ident


def can_replay() -> bool:
    """Anomaly detection has to see each step. So do hooks on saved tensors, which checkpointing sets."""
    try:
        with disable_saved_tensors_hooks(""):  # raises if there are any
            return not torch.is_anomaly_enabled()
    except RuntimeError:
        return False


def record(function: Function, arguments: Sequence[Tensor], leaves: Sequence[Tensor]) -> "Recording | None":
    """`function(*arguments)` with its gradients to `leaves`, or None if it needs the host or much memory.

    The function must not change its other inputs, or let them go. The leaves must be in no other autograd graph, since
    that would tie them to another stream.
    """
    device = arguments[0].device
    stream = _recording_stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    try:
        with (
            torch.cuda.stream(stream),
            torch.autograd.set_multithreading_enabled(False),
            torch.autocast("cuda", enabled=False),
        ):
            most_bytes = _LARGEST_SHARE * torch.cuda.get_device_properties(device).total_memory
            is_fit = _rehearse(functools.partial(function, *arguments), leaves, most_bytes)
            return Recording(function, arguments, leaves) if is_fit else None
    finally:
        stream.synchronize()


_recording_stream = functools.cache(torch.cuda.Stream)


class Recording:
    """It has memory for one call, from its forward pass until its backward pass."""

    def __init__(self, function: Function, arguments: Sequence[Tensor], leaves: Sequence[Tensor]) -> None:
        self._function, self._arguments = function, arguments
        self._forward, self._backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with _capturing(self._forward), _saving() as self._saved:
            outputs = function(*arguments)
        self._upstream = {place: torch.empty_like(output) for place, output in enumerate(outputs) if output.grad_fn}
        losses = [_loss_with_gradient(outputs[place], own) for place, own in self._upstream.items()]
        with _capturing(self._backward, self._forward.pool()):
            self._gradients = torch.autograd.grad(losses, leaves, allow_unused=True)
        self._outputs = [output.detach().requires_grad_(output.requires_grad) for output in outputs]
        self._claim: Callable[[], Tensor | None] = lambda: None

    @property
    def is_free(self) -> bool:
        return self._claim() is None

    def replay(self, arguments: Sequence[Tensor], learned: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """`learned` share their memory with the leaves, and get their gradients."""
        for own, given in zip(self._arguments, arguments, strict=True):
            own.copy_(given, non_blocking=True)
        outputs: tuple[Tensor, ...] = _record_replay(self, *learned)
        return outputs

    def forward(self, ctx: Any) -> tuple[Tensor, ...]:
        self._forward.replay()
        claim = torch.empty(0, device="cpu")  # autograd lets it go when no backward pass can follow
        self._claim = weakref.ref(claim)
        ctx.save_for_backward(claim, *self._saved)
        ctx.set_materialize_grads(False)
        outputs = tuple(output.clone() for output in self._outputs)
        ctx.mark_non_differentiable(
            *(new for new, old in zip(outputs, self._outputs, strict=True) if not old.requires_grad)
        )
        return outputs

    def backward(self, ctx: Any, upstream: Sequence[Tensor | None]) -> list[Tensor | None]:
        _ = ctx.saved_tensors  # raises if one was written to, or if they were let go
        for place, own in self._upstream.items():
            if (given := upstream[place]) is None:
                own.zero_()
            else:
                own.copy_(given)
        self._backward.replay()
        return [None if gradient is None else gradient.clone() for gradient in self._gradients]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: Recording, *learned: Tensor) -> tuple[Tensor, ...]:
        ctx.recording = recording
        return recording.forward(ctx)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *ctx.recording.backward(ctx, upstream)


_record_replay = torch_internals.direct_apply(_Replay)


def _rehearse(call: Function, leaves: Sequence[Tensor], most_bytes: float) -> bool:
    """Whether it can be recorded. What either pass sets up on its first run is then in place."""
    call()
    with _HostWatch() as watch, _saving() as saved:
        ends = [output.sum() for output in call() if output.grad_fn]
    if watch.saw_the_host or not ends or sum(tensor.nbytes for tensor in saved) > most_bytes:
        return False
    torch.autograd.grad(ends, leaves, allow_unused=True)
    return True


def _loss_with_gradient(output: Tensor, gradient: Tensor) -> Tensor:
    """Giving autograd the gradient itself would make it import sympy, which takes a second."""
    alias = output.view_as(output)
    alias.register_hook(lambda _: gradient)
    return alias.sum()


class _HostWatch(TorchFunctionMode):
    """Notices values that pass to or from the host, which a graph cannot repeat."""

    saw_the_host = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        is_copy = isinstance(result, Tensor) and any(isinstance(t, Tensor) and t.is_cpu for t in (result, *args))
        self.saw_the_host |= is_copy or func.__name__ in _HOST_CALLS
        return result


@contextmanager
def _saving() -> Iterator[list[Tensor]]:
    """Collects what autograd saves for the backward pass."""
    saved: list[Tensor] = []

    def pack(tensor: Tensor) -> Tensor:
        saved.append(tensor.detach())
        return saved[-1]

    with saved_tensors_hooks(pack, lambda tensor: tensor):
        yield saved


@contextmanager
def _capturing(graph: torch.cuda.CUDAGraph, pool: Any = None) -> Iterator[None]:
    collects = gc.isenabled()
    gc.disable()  # freeing another graph would spoil the capture
    try:
        with torch.cuda.graph(graph, pool, torch.cuda.current_stream(), capture_error_mode="thread_local"):
            yield
    finally:
        if collects:
            gc.enable()
