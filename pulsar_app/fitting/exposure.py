"""Each training view's exposure and white balance, as a gain for each channel.

The scene is fitted to the photographs with their gains undone. The gains are not learned by gradient descent: whenever
every view is rendered to densify, each photograph is compared with its render.

A camera's automatic exposure follows what it looks at. That part is left in the scene, so that a new view looks as the
camera would have shown it from there. A gain holds only what follows neither from how bright that part of the scene
is, nor from the views around it.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from pulsar_app.fitting.batches import viewpoints
from pulsar_app.fitting.captures import View
from pulsar_app.model.frame import Frame

_SAMPLES = 64  # at least, along each side of an image
_DARKEST = 0.05  # a darker colour says little about a gain
_LARGEST_GAIN = 4.0

_CORRELATION_LENGTH = 2.0  # between viewpoints
_MAX_RANK = 256
_SIGNAL_TO_NOISE = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_PRIOR_WEIGHTS = (10, 1, 1, 1, 1, 1, 1)  # every round asks again, so chance alone must seldom pass


def measure(frame: Frame, targets: Tensor, backgrounds: Tensor) -> Tensor:
    """`[B, 4]`: by what share each channel of a target is brighter than its render, and then the render's brightness.

    The share is a median, which a highlight does not move.
    """
    stride = max(1, min(targets.shape[1:3]) // _SAMPLES)
    image, alpha, targets = (t.detach()[:, ::stride, ::stride] for t in (frame.image, frame.alpha[..., None], targets))
    foreground = image - (1 - alpha) * backgrounds[:, None, None]
    tells = (alpha > 0.5) & (foreground > _DARKEST) & (targets != image)  # masked and clipped pixels equal their render
    excess = ((targets - image) / foreground).where(tells, torch.nan).flatten(1, 2).nanquantile(0.5, 1)
    brightness = foreground.mean((1, 2, 3)) / alpha.mean((1, 2, 3))
    return torch.cat([excess, brightness[:, None]], 1).nan_to_num(0, 0, 0)


class ExposureModel:
    """Tells the two parts of exposure apart by regression: on brightness, then on viewpoint with a Gaussian process."""

    def __init__(self, views: Sequence[View]) -> None:
        # The covariance's eigenvectors, from some of its columns if there are many views (Nyström's method).
        places, stride = viewpoints(views).double(), math.ceil(len(views) / _MAX_RANK)
        columns = (-torch.cdist(places, places[::stride]) / _CORRELATION_LENGTH).exp()
        values, vectors = torch.linalg.eigh(columns[::stride])
        factor = columns @ (vectors * values.clamp(min=1e-6).rsqrt())
        self._modes, deviations, _ = torch.linalg.svd(factor - factor.mean(0), full_matrices=False)
        self._variances = deviations**2

    def improved(self, gains: Tensor, measured: Tensor) -> Tensor:
        """New gains `[views, 3]`. Their geometric mean is 1, so the scene has the exposure of an average photograph."""
        excess, brightness = measured.cpu().double().split([3, 1], 1)
        logs, brightness = (gains.cpu() * (1 + excess).clamp(0.5, 2)).log(), brightness.clamp(min=_DARKEST).log()
        logs, brightness = logs - logs.mean(0), brightness - brightness.mean()
        level = logs.mean(1, keepdim=True)  # apart from the colour, or noise in one would hide a trend in the other
        logs = self._unexplained(level, brightness) + self._unexplained(logs - level, brightness)
        return logs.exp().clamp(1 / _LARGEST_GAIN, _LARGEST_GAIN).to(gains)

    def _unexplained(self, logs: Tensor, brightness: Tensor) -> Tensor:
        logs = logs - _explained(logs, F.normalize(brightness, dim=0), brightness.square().sum(0))
        return logs - _explained(logs, self._modes, self._variances)


def _explained(logs: Tensor, modes: Tensor, variances: Tensor) -> Tensor:
    """The part that follows some orthonormal modes. Each ratio of signal to noise counts by its likelihood."""
    amounts = modes.T @ logs
    signal = logs.new_tensor(_SIGNAL_TO_NOISE)[:, None] * variances
    kept = signal / (1 + signal)
    explained = kept @ amounts.square().sum(1) / logs.square().sum().clamp(min=1e-20)
    log_likelihoods = -(len(logs) * (-explained).log1p() + signal.log1p().sum(1)) / 2
    weights = (log_likelihoods + logs.new_tensor(_PRIOR_WEIGHTS).log()).softmax(0)
    return modes @ ((weights @ kept)[:, None] * amounts)
