"""What an object is made of."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import torch
from torch import Tensor

from pulsar_app.checks import check_number, check_tensor
from pulsar_app.scene.neighbours import sampled
from pulsar_app.shading.fields import Check, Checked, Scalar, Vector, checked, instance, scalar, vector

COORDINATES = ("height", "x", "y", "z")


def per_point(check_uniform: Check, *shape: int) -> Check:
    """One value for the whole object, or a tensor `[N, *shape]`."""

    def check(name: str, value: Any) -> None:
        if isinstance(value, Tensor) and value.ndim == 1 + len(shape):
            return check_tensor(name, value, "N", *shape)
        return check_uniform(name, value)

    return check


def _check_range(name: str, value: Any) -> None:
    if value is None:
        return
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(f"{name} must be None or two numbers, got {value!r}")
    for end in value:
        check_number(name, end)


def check_colormap(name: str, value: Any) -> None:
    from matplotlib import colormaps

    instance(str)(name, value)
    if value not in colormaps:
        raise ValueError(f"{name} must be one of Matplotlib's, such as 'viridis', 'turbo' or 'gray', got {value!r}")


@dataclass(frozen=True)
class ColorBy:
    """Colours points by one of their values.

    Attributes:
        attribute: the name of one of the cloud's attributes, or "height", "x", "y" or "z".
        colormap: the name of a Matplotlib colour map.
        range: the values at the map's two ends. None takes the 2nd and 98th percentiles.
    """

    attribute: str = "height"
    colormap: str = "viridis"
    range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        instance(str)("attribute", self.attribute)
        check_colormap("colormap", self.colormap)
        _check_range("range", self.range)

    def _ends(self, values: Tensor) -> tuple[float, float]:
        if self.range is not None:
            return self.range
        sample = sampled(values).double()
        sample = sample[sample.isfinite()]
        if len(sample) == 0:
            return 0.0, 1.0
        least, low, high, most = sample.quantile(sample.new_tensor([0, 0.02, 0.98, 1])).tolist()
        return (low, high) if low < high else (least, most)

    def _colors(self, values: Tensor) -> Tensor:
        """sRGB `[N, 3]` for values `[N]`."""
        from matplotlib import colormaps

        low, high = self._ends(values)
        table = torch.from_numpy(colormaps[self.colormap].resampled(256)(range(256))[:, :3]).float()
        shares = ((values.double() - low) / ((high - low) or 1)).nan_to_num_()
        return table.to(values.device).index_select(0, (256 * shares).clamp_(0, 255).int())


def _check_color(name: str, value: Any) -> None:
    if not isinstance(value, ColorBy | None):
        per_point(vector(0, 1), 3)(name, value)


def _check_fraction(name: str, value: Any) -> None:
    if not isinstance(value, str):
        per_point(scalar(0, 1))(name, value)


@dataclass(eq=False)
class Material(Checked):
    """A surface for `pbr_bsdf`. Each value is for the whole object, or a tensor with a row for each point.

    Attributes:
        color: sRGB, or a `ColorBy`. None takes the cloud's own colours, or else a light clay.
        roughness, metallic: in 0..1, or the name of one of the cloud's attributes.
        unlit: show the colour as it is, with no lights or tone mapping.
    """

    color: Vector | ColorBy | None = checked(_check_color, default=None)
    roughness: Scalar | str = checked(_check_fraction, default=0.5)
    metallic: Scalar | str = checked(_check_fraction, default=0.0)
    _: KW_ONLY
    unlit: bool = checked(instance(bool), default=False)
