"""Lights as shading reads them: tensors on the device, with their shadow maps drawn and their panoramas filtered."""

from enum import IntEnum
from typing import NamedTuple

from torch import Tensor

from pulsar_app.shading.environment import Prefiltered
from pulsar_app.shading.shadows import ShadowMap


class Kind(IntEnum):
    DIRECTIONAL = 0
    POINT = 1
    AMBIENT = 2
    ENVIRONMENT = 3


class Source(NamedTuple):
    kind: Kind
    power: Tensor  # linear, [3, 1]
    aim: Tensor | None = None  # a direction or position [3, 1], or a panorama's axes [3, 3]
    shadows: ShadowMap | None = None
    maps: Prefiltered | None = None
