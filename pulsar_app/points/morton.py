"""Morton codes: sorting by them puts neighbours in space next to each other."""

import torch
from torch import Tensor


def morton_codes(cells: Tensor) -> Tensor:
    """Interleaves the bits of integer coordinates `[N, 3]`, each under 2²⁰."""
    ten_bits = torch.arange(1024, device=cells.device)
    spaced = torch.stack([(ten_bits >> bit & 1) << 3 * bit for bit in range(10)]).sum(0)
    cells = cells.flatten()
    bits = spaced.index_select(0, cells & 1023) | spaced.index_select(0, cells >> 10) << 30
    return bits[0::3] | bits[1::3] << 1 | bits[2::3] << 2
