"""The twins of pulsar_app.shading's operations."""

import math

import torch
from torch import Tensor

_LEAST_COSINE = 1e-4
_LEAST_SQUARED_LENGTH = 1e-30


def spherical_harmonics(coefficients: Tensor, directions: Tensor) -> Tensor:
    """Built from the recurrence of the associated Legendre functions, where the kernels spell out polynomials."""
    unit = _unit(directions)
    x, y, z = unit.unbind(-1)
    square = unit.square().sum(-1)  # 1, or 0 for no direction
    degrees = math.isqrt(coefficients.shape[1])
    basis = {}
    cosine, sine = 1 + 0 * x, 0 * x  # the real and imaginary parts of (x + iy)^m
    for m in range(degrees):
        before, legendre = 0 * z, (-1) ** m * math.prod(range(1, 2 * m, 2)) + 0 * z
        for n in range(m, degrees):
            scale = math.sqrt((2 if m else 1) * (2 * n + 1) / (4 * math.pi) / math.perm(n + m, 2 * m))
            basis[n * (n + 1) - m] = scale * legendre * sine
            basis[n * (n + 1) + m] = scale * legendre * cosine
            before, legendre = legendre, ((2 * n + 1) * z * legendre - (n + m) * square * before) / (n - m + 1)
        cosine, sine = x * cosine - y * sine, x * sine + y * cosine
    return (torch.stack([basis[k] for k in sorted(basis)], -1)[..., None] * coefficients).sum(-2)


def pbr_bsdf(
    kd: Tensor,
    arm: Tensor,
    pos: Tensor,
    nrm: Tensor,
    view_pos: Tensor,
    light_pos: Tensor,
    min_roughness: float = 0.08,
    bsdf: str = "lambert",
) -> Tensor:
    attenuation, roughness, metal = arm.split(1, -1)
    view, light = _unit(view_pos - pos), _unit(light_pos - pos)
    half = _unit(view + light)
    nv, nl = _dot(nrm, view), _dot(nrm, light)

    alpha2 = roughness.square().clamp(min_roughness**2, 1).square()
    distribution = alpha2 / (math.pi * (1 + (alpha2 - 1) * _cosine(_dot(nrm, half)).square()).square())
    masking = 1 + _smith_lambda(alpha2, nv) + _smith_lambda(alpha2, nl)
    fresnel = _schlick((1 - attenuation) * (0.04 * (1 - metal) + metal * kd), 1, _dot(view, half))
    specular = fresnel * distribution / (masking * 4 * nv.clamp(min=_LEAST_COSINE))

    diffuse = nl.relu() / math.pi
    if bsdf == "frostbite":
        grazing = roughness / 2 + 2 * roughness * _dot(light, half).square()
        diffuse = diffuse * _schlick(1, grazing, nl) * _schlick(1, grazing, nv) * (1 - roughness * 0.51 / 1.51)
        diffuse = diffuse * (nv > 0)
    return (1 - metal) * kd * diffuse + specular * ((nv > _LEAST_COSINE) & (nl > _LEAST_COSINE))


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


def _unit(vectors: Tensor) -> Tensor:
    square = _dot(vectors, vectors)
    return vectors * square.where(square > _LEAST_SQUARED_LENGTH, math.inf).rsqrt()


def _cosine(x: Tensor) -> Tensor:
    return x.clamp(_LEAST_COSINE, 1 - _LEAST_COSINE)


def _schlick(head_on: Tensor | float, grazing: Tensor | float, cosine: Tensor) -> Tensor:
    return head_on + (grazing - head_on) * (1 - _cosine(cosine)) ** 5


def _smith_lambda(alpha2: Tensor, cosine: Tensor) -> Tensor:
    return ((1 + alpha2 * (1 / _cosine(cosine).square() - 1)).sqrt() - 1) / 2
