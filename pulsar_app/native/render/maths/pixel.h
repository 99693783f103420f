// What the blends have in common: each gives a hit a weight, and a pixel is the weighted sum over the background.
#pragma once

#include "render/maths/primitives.h"

namespace pulsar {

// A pixel's running state. Each blend uses what it needs, and the compiler drops the rest.
template <class R>
struct BlendState {
  R peak = 0.f, denominator = 1.f, transmittance = 1.f;
};

// A hit enters each of a pixel's sums as sum * keep + weight * value.
template <class R>
struct Step {
  R keep, weight;
};

// All that a hit's gradient needs to know about the rest of its pixel.
template <class R>
struct BlendedHit {
  R weight;  // the final one
  R slope;   // the loss's gradient by the blend's own measure of the hit
};

// A pixel covered less than this has no depth: dividing by its alpha could overflow.
constexpr float kLeastAlpha = 1e-20f;

// A pixel's alpha and depth, from its sums of weights and of weighted depths.
template <class R>
struct Coverage {
  R alpha, depth;

  PULSAR_FN Coverage(R weights, R depths, R denominator) {
    const R share = minimum(weights / denominator, R(1.f));
    const auto is_empty = share <= kLeastAlpha;
    alpha = select(is_empty, R(0.f), share), depth = select(is_empty, R(0.f), depths / weights);
  }
};

// Writes all of the pixel but its features. Returns the share left to the background.
PULSAR_FN float finish_pixel(const Frame& out, int64_t pixel, bool store, float weights, float depths,
                             SavedPixel saved) {
  const auto [alpha, depth] = Coverage(weights, depths, saved.denominator);
  if (store) {
    out.alpha[pixel] = alpha;
    out.depth[pixel] = depth;
    if (out.saved) out.saved[pixel] = saved;
  }
  return 1 - alpha;
}

// The loss's gradient by a hit's weight is value(): linear in the channels, so they may be taken in parts.
template <class R>
struct PixelGradient {
  R of_weight = 0.f;     // the part that is the same for every hit
  R of_hit_depth = 0.f;  // for a hit of weight 1
  R depth = 0.f;
  R total = 0.f;  // of weight * value over the pixel's hits

  // `colour` is the upstream gradient of the image times the hit's features.
  PULSAR_FN R value(R colour, R hit_depth) const {
    return mul_add(of_hit_depth, hit_depth - depth, colour + of_weight);
  }
};

// The part that comes from alpha and depth.
PULSAR_FN PixelGradient<float> coverage_gradient(const Frame& frame, const FrameGradients& upstream, int64_t pixel) {
  if (!upstream.alpha && !upstream.depth) return {};
  const float alpha = frame.alpha[pixel], of_alpha = upstream.alpha ? upstream.alpha[pixel] : 0;
  const float of_hit_depth = upstream.depth && alpha > 0 ? upstream.depth[pixel] / alpha : 0;
  return {of_alpha, of_hit_depth, frame.depth[pixel], of_alpha * alpha};
}

template <class R>
PULSAR_FN void add_channel_gradient(PixelGradient<R>& pixel, R upstream, R image, R background) {
  pixel.of_weight -= upstream * background;
  pixel.total = mul_add(upstream, image - background, pixel.total);
}

}  // namespace pulsar
