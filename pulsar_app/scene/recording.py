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
from tqdm import TMonitor

from pulsar_app import torch_internals

Function = Callable[..., Sequence[Tensor]]

_LARGEST_SHARE = 1 / 32  # of the GPU's memory, for what is saved. Larger work hides the host's time anyway.
_HOST_CALLS = frozenset({"item", "tolist", "nonzero", "new_tensor", "__bool__", "__float__", "__int__"})


def can_record() -> bool:
    """During a recording, CUDA and torch refuse some calls from any other thread. A progress bar's makes none."""
    return sum(not isinstance(thread, TMonitor) for thread in threading.enumerate()) == 1


def can_replay() -> bool:
    """One thread replays. Anomaly detection has to see each step, as do the hooks that checkpointing sets."""
    try:
        with disable_saved_tensors_hooks(""):  # raises if there are any
            return threading.get_ident() == threading.main_thread().ident and not torch.is_anomaly_enabled()
    except RuntimeError:
        return False


def record(function: Function, arguments: Sequence[Tensor], leaves: Sequence[Tensor]) -> "Recording | None":
    """`function(*arguments)`, with its first output's gradients to `leaves`.

    It is None if another output has a `grad_fn`, or if the function needs another device or much memory. The function
    must keep its other inputs alive. The leaves must be in no other autograd graph, which would tie them to its stream.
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
            is_fit = _rehearse(functools.partial(function, *arguments), leaves, device)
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
        self._upstream = torch.empty_like(outputs[0])
        loss = _loss_with_gradient(outputs[0], self._upstream)
        with _capturing(self._backward, self._forward.pool()):
            gradients = torch.autograd.grad(loss, leaves, allow_unused=True)
        self._gradients = {place: gradient for place, gradient in enumerate(gradients) if gradient is not None}
        self._outputs = [output.detach() for output in outputs]
        self._constants = [place for place, output in enumerate(outputs) if not output.requires_grad]
        self._claim: Callable[[], Tensor | None] = lambda: None

    @property
    def is_free(self) -> bool:
        return self._claim() is None

    def replay(self, arguments: Sequence[Tensor], learned: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """`learned` share their memory with the leaves, and get their gradients."""
        for own, given in zip(self._arguments, arguments, strict=True):
            own.copy_(given, non_blocking=True)
        outputs: tuple[Tensor, ...] = _apply_replay(self, *(learned[place] for place in self._gradients))
        return outputs

    def forward(self, ctx: Any) -> tuple[Tensor, ...]:
        self._forward.replay()
        # Autograd lets the claim go once no backward pass can follow. Its flag makes a double backward raise.
        claim = torch.empty(0, device="cpu", requires_grad=True)
        vars(claim)["recording"], self._claim = self, weakref.ref(claim)
        ctx.save_for_backward(claim, *self._saved)  # autograd then refuses if one has been written to
        ctx.set_materialize_grads(False)
        outputs = tuple(output.clone() for output in self._outputs)
        ctx.mark_non_differentiable(*(outputs[place] for place in self._constants))
        return outputs

    @torch.autograd.function.once_differentiable
    def backward(self, claim: Tensor, upstream: Tensor | None) -> tuple[Tensor, ...]:
        if upstream is None:
            self._upstream.zero_()
        else:
            self._upstream.copy_(upstream)
        self._backward.replay()
        return tuple(gradient.clone() for gradient in self._gradients.values())


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: Recording, *learned: Tensor) -> tuple[Tensor, ...]:
        return recording.forward(ctx)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
        claim = ctx.saved_tensors[0]
        return None, *claim.recording.backward(claim, upstream)


_apply_replay = torch_internals.direct_apply(_Replay)


def _rehearse(call: Function, leaves: Sequence[Tensor], device: torch.device) -> bool:
    """Whether it can be recorded. What either pass sets up on its first run is then in place."""
    call()
    with _TransferWatch(device) as watch, _saving() as saved:
        first, *others = call()
    if watch.saw_one or not first.grad_fn or any(output.grad_fn for output in others):
        return False
    if sum(tensor.nbytes for tensor in saved) > _LARGEST_SHARE * torch.cuda.get_device_properties(device).total_memory:
        return False
    torch.autograd.grad(first.sum(), leaves, allow_unused=True)
    return True


def _loss_with_gradient(output: Tensor, gradient: Tensor) -> Tensor:
    """Giving autograd the gradient itself would make it import sympy, which takes a second."""
    alias = output.view_as(output)
    alias.register_hook(lambda _: gradient)
    return alias.sum()


class _TransferWatch(TorchFunctionMode):
    """Notices values that pass between a GPU and the host or another GPU, which a graph cannot repeat."""

    def __init__(self, device: torch.device) -> None:
        self._device, self.saw_one = device, False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        tensors = [value for value in (result, *args) if isinstance(value, Tensor)]
        is_copy = isinstance(result, Tensor) and any(tensor.device != self._device for tensor in tensors)
        self.saw_one |= is_copy or func.__name__ in _HOST_CALLS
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
