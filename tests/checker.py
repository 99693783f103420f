"""Runs an operation on a device against its float64 twin, values and gradients."""

import torch


def check_against_twin(
    operation, twin, inputs, device, *, atol=1e-5, rtol=1e-4, outliers=0.0, gradient_error=1e-3, smooth=None
):
    """`operation(**inputs)` and `twin(**inputs)` return a tensor or a tuple of tensors.

    Floating-point tensors among `inputs` reach the operation as they are, on `device`, and the twin in float64 on the
    CPU. Values must agree within `atol` and `rtol` on all but a share `outliers` of the elements. Each gradient, under
    a random upstream gradient, must be finite and agree within `gradient_error` in norm; None leaves gradients out.
    `smooth` masks the outputs' leading dimensions, and the upstream gradient is zero where it is False.
    """
    differentiate = gradient_error is not None
    ours = {name: _leaf(value, device, None, differentiate) for name, value in inputs.items()}
    theirs = {name: _leaf(value, "cpu", torch.float64, differentiate) for name, value in inputs.items()}
    actual, expected = _as_tuple(operation(**ours)), _as_tuple(twin(**theirs))

    for number, (got, want) in enumerate(zip(actual, expected, strict=True)):
        assert got.shape == want.shape, f"output {number} has shape {got.shape}, expected {want.shape}"
        assert got.device.type == torch.device(device).type
        got, want = got.detach().cpu().double(), want.detach().double()
        wrong = ~torch.isclose(got, want, atol=atol, rtol=rtol)
        assert wrong.sum() <= outliers * wrong.numel(), (
            f"output {number}: {wrong.sum()} of {wrong.numel()} values are off, by up to {(got - want).abs().max():.3g}"
        )
    if not differentiate:
        return

    generator = torch.Generator().manual_seed(0)
    upstream = [torch.randn(output.shape, generator=generator) for output in expected]
    if smooth is not None:
        upstream = [u * smooth.reshape(smooth.shape + (1,) * (u.ndim - smooth.ndim)) for u in upstream]
    wanted = _gradients(expected, theirs, upstream)
    for name, got in _gradients(actual, ours, upstream).items():
        assert got.isfinite().all(), f"the gradient of {name} is not finite"
        error, size = (got - wanted[name]).norm(), wanted[name].norm()
        assert error <= gradient_error * size + atol * (size < atol), (
            f"the gradient of {name} is off by {error:.3g} in a norm of {size:.3g}"
        )


def _leaf(value, device, dtype, differentiate):
    if not isinstance(value, torch.Tensor):
        return value
    if not value.is_floating_point():
        return value.to(device)
    return value.detach().to(device, dtype).requires_grad_(differentiate)


def _as_tuple(outputs):
    return (outputs,) if isinstance(outputs, torch.Tensor) else tuple(outputs)


def _gradients(outputs, inputs, upstream):
    leaves = {name: value for name, value in inputs.items() if getattr(value, "requires_grad", False)}
    loss = sum((output * u.to(output.device)).sum() for output, u in zip(outputs, upstream, strict=True))
    gradients = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
    return {name: gradient.cpu().double() for name, gradient in zip(leaves, gradients, strict=True)}
