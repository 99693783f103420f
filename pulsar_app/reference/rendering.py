"""The renderer as dense tensors of every pixel against every sphere, differentiated by autograd."""

from typing import NamedTuple

import torch
from torch import Tensor

from pulsar_app.model import poses
from pulsar_app.model.blends import AlphaBlend, Blend, NearestBlend, SoftmaxBlend
from pulsar_app.model.camera import Camera
from pulsar_app.model.frame import Frame, Hits
from pulsar_app.model.request import Background, Inputs, checked_inputs
from pulsar_app.model.spheres import Spheres


class Pairs(NamedTuple):
    """Each pixel's ray against each sphere. All broadcast to `[..., H, W, N]`."""

    hit: Tensor
    reach: Tensor  # the ray's distance from the centre, in drawn radii
    depth: Tensor  # camera-space z: the centre's for the alpha blend, otherwise the surface point's
    distance: Tensor  # of that same point
    opacity: Tensor
    radius_ratio: Tensor  # the radius over the drawn radius


def render(spheres: Spheres, camera: Camera, blend: Blend, *, background: Background = None, top_k: int = 0) -> Frame:
    """The same call as `pulsar_app.render`, in the dtype of the positions. It ignores `tolerance` and skips no hit."""
    dtype = spheres.positions.dtype if isinstance(spheres, Spheres) else torch.float32
    inputs = checked_inputs(spheres, camera, blend, background, top_k, dtype)
    batch = inputs.batch_shape()
    pairs = intersect(inputs, camera, blend)
    order = pairs.distance.detach().masked_fill(~pairs.hit, torch.inf).argsort(dim=-1, stable=True)
    match blend:
        case SoftmaxBlend():
            weights = _softmax_weights(pairs, camera, blend)
        case AlphaBlend():
            weights = _alpha_weights(pairs, order)
        case NearestBlend():
            weights = torch.zeros_like(pairs.reach).scatter(-1, order[..., :1], 1.0) * pairs.hit
    weights = weights.expand(*batch, *weights.shape[-3:])

    alpha = weights.sum(-1)
    features = torch.where(pairs.hit.any(-2).any(-2)[..., None], inputs.features, 0)
    image = weights @ features[..., None, :, :]
    if inputs.background is not None:
        image = image + (1 - alpha[..., None]) * inputs.background
    covered = alpha > 1e-20
    depth = torch.where(covered, (weights * pairs.depth).sum(-1) / torch.where(covered, alpha, 1), 0)
    return Frame(image, alpha, depth, _first_hits(pairs, weights, order, top_k) if top_k else None)


def intersect(inputs: Inputs, camera: Camera, blend: Blend) -> Pairs:
    perspective = camera.projection == "perspective"
    opacities = inputs.radii.new_ones(1) if inputs.opacities is None else inputs.opacities
    # Spheres that are not drawn get harmless values, since NaN would leak through a masked gradient.
    drawn = inputs.positions.isfinite().all(-1) & inputs.radii.isfinite() & opacities.isfinite() & (inputs.radii > 0)
    centres = poses.transform(inputs.pose, torch.where(drawn[..., None], inputs.positions, 0))
    front = (centres.norm(dim=-1) if camera.radial else centres[..., 2]) - inputs.radii
    drawn = drawn & (centres[..., 2] > 0) & (front >= camera.near) & (front <= camera.far)
    centres = torch.where(drawn[..., None], centres, 1)[..., None, None, :, :]
    radii = torch.where(drawn, inputs.radii, 1)[..., None, None, :]
    opacities = torch.where(drawn, opacities, 1)[..., None, None, :]
    opacities = torch.where((opacities >= 0) & (opacities <= 1), opacities, opacities.detach().clamp(0, 1))

    fx, fy, cx, cy = inputs.intrinsics[..., None, None, None, :].unbind(-1)
    x = (torch.arange(camera.width).to(fx)[:, None] + 0.5 - cx) / fx
    y = (torch.arange(camera.height).to(fx)[:, None, None] + 0.5 - cy) / fy
    on_plane = torch.stack(torch.broadcast_tensors(x, y, x.new_zeros(())), -1)
    forward = x.new_tensor([0, 0, 1])
    direction = torch.nn.functional.normalize(on_plane + forward, dim=-1) if perspective else forward
    offset = centres if perspective else centres - on_plane

    pixel = (centres[..., 2] if perspective else 1) / torch.minimum(fx, fy)
    if isinstance(blend, AlphaBlend):
        drawn_radii = (radii**2 + (1.5 * pixel) ** 2).sqrt()
    else:
        drawn_radii = torch.where(radii >= 0.75 * pixel, radii, 0.75 * pixel)

    along = (offset * direction).sum(-1)
    across = (offset - along[..., None] * direction).norm(dim=-1)
    hit = drawn[..., None, None, :] & (across < drawn_radii) & (along > 0)
    if isinstance(blend, AlphaBlend):
        depth = centres[..., 2]
        distance = centres.norm(dim=-1) if camera.radial else depth
    else:
        to_surface = along - _half_chord(drawn_radii, across)
        depth = to_surface * direction[..., 2]
        distance = to_surface if camera.radial else depth
    return Pairs(hit, across / drawn_radii, depth, distance.expand_as(hit), opacities, radii / drawn_radii)


def _half_chord(radius: Tensor, across: Tensor) -> Tensor:
    """sqrt(radius² - across²), whose derivative takes the root to be at least radius / 100."""
    square = radius**2 - across**2
    root = square.detach().clamp_min(0).sqrt()
    return root + (square - square.detach()) / (2 * torch.maximum(root, 0.01 * radius.detach()))


def _softmax_weights(pairs: Pairs, camera: Camera, blend: SoftmaxBlend) -> Tensor:
    nearness = (camera.far - pairs.distance) / (camera.far - camera.near)
    logits = (pairs.opacity * nearness / blend.gamma).masked_fill(~pairs.hit, -torch.inf)
    background = logits.new_full((*logits.shape[:-1], 1), blend._background_depth / blend.gamma)
    peak = torch.cat([logits.detach(), background], -1).amax(-1, keepdim=True)
    terms = pairs.opacity * (1 - pairs.reach) * (logits - peak).exp()
    return terms / ((background - peak).exp() + terms.sum(-1, keepdim=True))


def _alpha_weights(pairs: Pairs, order: Tensor) -> Tensor:
    alphas = pairs.opacity * pairs.radius_ratio**2 * (1 - pairs.reach**2) ** 2
    alphas = torch.where(pairs.hit, alphas.clamp_max(0.999), 0).gather(-1, order)
    transmittance = (1 - alphas).cumprod(-1) / (1 - alphas)
    return torch.zeros_like(alphas).scatter(-1, order, alphas * transmittance)


def _first_hits(pairs: Pairs, weights: Tensor, order: Tensor, top_k: int) -> Hits:
    first = order.expand_as(weights)[..., :top_k]
    hit = pairs.hit.expand_as(weights).gather(-1, first)

    def padded(values: Tensor, padding: int) -> Tensor:
        values = values.detach().masked_fill(~hit, padding)
        return torch.nn.functional.pad(values, (0, top_k - first.shape[-1]), value=padding)

    depth = pairs.depth.expand_as(weights).gather(-1, first)
    return Hits(padded(first, -1), padded(weights.gather(-1, first), 0), padded(depth, 0))
