"""What torch users expect of any operation, as checks that the operations' tests share."""

import contextlib

import pytest
import torch


def values_and_gradients(operation, *tensors):
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    values = operation(*leaves)
    upstream = torch.randn(values.shape, generator=torch.Generator().manual_seed(1)).to(values)
    return values.detach(), *torch.autograd.grad(values, leaves, upstream)


@contextlib.contextmanager
def deterministic():
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before)


def check_compiles(operation, *tensors):
    """In one graph, with static and with symbolic sizes. aot_eager traces both passes and needs no compiler."""
    expected = values_and_gradients(operation, *tensors)
    for dynamic in (False, True):
        torch.compiler.reset()
        compiled = torch.compile(operation, fullgraph=True, dynamic=dynamic, backend="aot_eager")
        torch.testing.assert_close(values_and_gradients(compiled, *tensors), expected, atol=1e-4, rtol=1e-4)


@deterministic()
def check_any_dtype_and_stride(operation, *tensors):
    """Float32 comes out, under autocast too, and each gradient has the dtype of its input."""
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        rounded = [tensor.to(dtype) for tensor in tensors]
        strided = [torch.stack([tensor.mT, tensor.mT], -1)[..., 1].mT for tensor in rounded]
        expected, *wanted = values_and_gradients(operation, *(tensor.float() for tensor in rounded))
        with torch.autocast(tensors[0].device.type):
            values, *gradients = values_and_gradients(operation, *strided)
        torch.testing.assert_close(values, expected, atol=0, rtol=0)
        torch.testing.assert_close(gradients, [gradient.to(dtype) for gradient in wanted])


def check_repeats(operation, *tensors):
    """The same bits on every run in deterministic mode, whatever the number of threads."""
    threads, runs = torch.get_num_threads(), []
    expected = values_and_gradients(operation, *tensors)
    try:
        for count in (1, 3, 3):
            torch.set_num_threads(count)
            with deterministic():
                runs.append(values_and_gradients(operation, *tensors))
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(runs[1:], runs[:-1], atol=0, rtol=0)
    torch.testing.assert_close(runs[0], expected, atol=1e-3, rtol=1e-4)


@deterministic()
def check_each_gradient_alone(operation, *tensors):
    _, *together = values_and_gradients(operation, *tensors)
    for i, tensor in enumerate(tensors):
        _, alone = values_and_gradients(lambda leaf, i=i: operation(*tensors[:i], leaf, *tensors[i + 1 :]), tensor)
        torch.testing.assert_close(alone, together[i])


def check_refuses_double_backward(operation, *tensors):
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    gradients = torch.autograd.grad(operation(*leaves).sum(), leaves, create_graph=True)
    with pytest.raises(RuntimeError, match="double backward"):
        gradients[0].sum().backward()


def check_refuses_an_input_cut_between_the_passes(operation, *tensors):
    """Assigning to `.data` gets past autograd's own check, and the core would read past the end."""
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    values = operation(*leaves)
    leaves[0].data = leaves[0].data[..., :2, :].clone()
    with pytest.raises((RuntimeError, ValueError), match=r"changed shape|do not broadcast"):
        values.sum().backward()


TORCH_CHECKS = (
    check_compiles,
    check_any_dtype_and_stride,
    check_repeats,
    check_each_gradient_alone,
    check_refuses_double_backward,
    check_refuses_an_input_cut_between_the_passes,
)


@contextlib.contextmanager
def no_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
