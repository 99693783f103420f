import torch
from torch.nn import functional
from torch.testing import assert_close

from pulsar_app.shading.unit_rows import unit_rows


def test_unit_rows_and_their_gradients_are_torchs(device):
    rows, weights = torch.randn(2, 50, 3, device=device)
    rows = (rows * torch.arange(50, device=device)[:, None]).requires_grad_()  # the first has no length
    ours, torchs = unit_rows(rows), functional.normalize(rows)
    assert torch.equal(ours, torchs)
    assert_close(torch.autograd.grad(ours, rows, weights), torch.autograd.grad(torchs, rows, weights))
