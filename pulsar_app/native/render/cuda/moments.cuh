// A footprint's gradient under the alpha blend, from three plain sums along each row of a patch.
//
// Each hit's part of it is one number, its `moment_weight`, times polynomials in the pixel's column of at most the
// second degree. That leaves so little for each pixel that going over a whole patch beats finding the pixels with hits.
#pragma once

#include "render/cuda/patch.cuh"

namespace pulsar {

// Something that changes linearly along a row of the patch.
struct AlongRow {
  static constexpr float kMiddle = (Patch::kWidth - 1) / 2.f;  // as a column

  float middle, step;
};

struct RowMoments {
  float total = 0, first = 0, second = 0;  // about the middle of the row

  __device__ void add(int column, float weight) {
    const float x = column - AlongRow::kMiddle;
    total += weight, first = fmaf(weight, x, first), second = fmaf(weight, x * x, second);
  }

  // The weighted sums of a, and of a * b.
  __device__ float sum(AlongRow a) const { return fmaf(a.middle, total, a.step * first); }
  __device__ float sum(AlongRow a, AlongRow b) const {
    return fmaf(b.middle, sum(a), b.step * fmaf(a.middle, first, a.step * second));
  }
};

// `of_alpha` is the gradient of the hit's alpha.
__device__ inline float moment_weight(const PixelCentre<float>&, const GaussianCandidate& gaussian,
                                      const GaussianHit<float>& hit, float of_alpha) {
  return opacity_adjoint(gaussian, hit, of_alpha).ln_alpha;
}

// `middle` is the sample at the middle of the row.
__device__ inline void add_row(const Job& job, const Intrinsics&, const PixelCentre<float>& middle,
                               const GaussianCandidate& gaussian, const RowMoments& row,
                               GaussianFootprintGradient<float>& sum) {
  const GaussianHit<float> hit = intersect(job, middle, gaussian);
  const AlongRow u{hit.u, gaussian.falloff.u_scale};
  const float by_v = hit.v * row.total;
  sum.total += row.total, sum.u += row.sum(u), sum.v += by_v;
  sum.uu += row.sum(u, u), sum.uv += row.sum(u) * hit.v, sum.vv += by_v * hit.v;
}

__device__ inline float& of_centre_depth(GaussianFootprintGradient<float>& sum) { return sum.depth; }

// For a ray along d = (a, b, 1), a hit's offset2 is |(x, y, 0) × d|² / |d|². The weight takes in the divisor.
__device__ inline float moment_weight(const Ray<float>& ray, const SphereCandidate&, const SphereHit<float>& hit,
                                      float of_alpha) {
  return of_alpha * (1 - hit.offset2) * (ray.dz * ray.dz);
}

__device__ inline void add_row(const Job& job, const Intrinsics& lens, const Ray<float>& middle,
                               const SphereCandidate& sphere, const RowMoments& row,
                               SphereFootprintGradient<float>& sum) {
  const SphereHit<float> hit = intersect(job, middle, sphere);
  const float pixel = reciprocal(lens.fx), y = hit.y, b = job.perspective() ? middle.y : 0;
  const AlongRow x{hit.x, (job.perspective() ? -sphere.ball.z : -1) * pixel * sphere.inverse_radius};
  const AlongRow a = job.perspective() ? AlongRow{middle.x, pixel} : AlongRow{0, 0};
  const AlongRow z{x.middle * b - y * a.middle, x.step * b - y * a.step};  // the cross product is (y, -x, z)
  const float by_y = y * row.total, offsets2 = row.sum(x, x) + y * by_y + row.sum(z, z);
  const float of_across = -4 * sphere.opacity * sphere.inverse_radius;
  sum.x += of_across * (row.sum(x) + b * row.sum(z));
  sum.y += of_across * (by_y - row.sum(z, a));
  sum.z -= of_across * (row.sum(x, a) + b * by_y);
  sum.radius -= of_across * offsets2;
  sum.opacity += row.sum(a, a) + (b * b + 1) * row.total - offsets2;
}

__device__ inline float& of_centre_depth(SphereFootprintGradient<float>& sum) { return sum.z; }

}  // namespace pulsar
