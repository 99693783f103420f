"""What a fit's Adam kernel and its twin both take."""

from typing import NamedTuple


class Rates(NamedTuple):
    """The numbers that steer one step of Adam. The first five are learning rates."""

    position: float  # in radii
    radius: float
    opacity: float
    color: float  # the first harmonic
    sheen: float  # the others, which make colour depend on direction
    sheen_decay: float  # as in AdamW
    opacity_penalty: float  # the loss for a unit of opacity
    mean_rate: float  # the share of this step's gradient in the running mean, bias correction included
    square_rate: float  # the same for its square
