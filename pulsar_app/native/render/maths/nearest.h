// The nearest blend: the first surface on the ray takes the pixel.
#pragma once

#include "render/maths/pixel.h"

namespace pulsar {

// A hit as one integer, so that the least is the nearest, ties by index.
using Claim = unsigned long long;
constexpr Claim kNoClaim = ~Claim(0);

PULSAR_FN Claim make_claim(float depth, uint32_t index) { return Claim(to_ordered(depth)) << 32 | index; }
PULSAR_FN float claim_depth(Claim claim) { return claim == kNoClaim ? INFINITY : from_ordered(claim >> 32); }

class Nearest : public SolidShape {
 public:
  static constexpr bool kOneWinner = true, kOrdered = false, kStrengthFollowsRadius = false;

  PULSAR_FN explicit Nearest(const Job&) {}

  // No point of the sphere is nearer than this, even after rounding.
  PULSAR_FN uint32_t key(float distance, Shape shape) const {
    return to_ordered(distance * (1 - kRounding) - shape.radius * (1 + kRounding));
  }

  PULSAR_FN float bound(uint32_t key) const { return from_ordered(key); }

  template <class R>
  struct Sample {
    R depth;
  };

  template <class R>
  PULSAR_FN Sample<R> sample(const Job&, const Ray<R>& ray, const Candidate& sphere,
                             const Crossing<R>& crossing) const {
    return {surface_depth(ray, sphere.ball, crossing)};
  }

  // A pixel's trace ends at its winner.
  template <class R>
  PULSAR_FN Link<R> retrace(BlendState<R>&, const Candidate&, const Sample<R>&, MaskOf<R> used, MaskOf<R> last, R,
                            R&) const {
    return {select(used && last, R(1.f), R(0.f)), 0.f};
  }

  template <class R>
  PULSAR_FN CrossingGradient<R> adjoint(const Job& job, const Ray<R>& ray, const Candidate& sphere,
                                        const Crossing<R>& crossing, Link<R>, R of_depth) const {
    CrossingGradient<R> gradient;
    gradient.add_surface(job, ray, sphere, crossing, surface_depth(ray, sphere.ball, crossing), of_depth, R(0.f));
    return gradient;
  }

 private:
  static constexpr float kRounding = 1e-6f;
};

// Calls keep_least(claims + pixel, claim) for each pixel that the sphere hits. This is the path without a sort.
template <class KeepLeast>
PULSAR_FN void splat(const Job& job, const Nearest& blend, const Lens& lens, const Footprint& footprint, int view,
                     uint32_t index, Claim* claims, KeepLeast keep_least) {
  const Candidate sphere = Candidate::of(blend, footprint, 0);
  const Box box = footprint.box;
  // One loop over the box, so that GPU lanes with boxes of different shapes stay together.
  for (int row = box.top, column = box.left; row < box.bottom;) {
    const auto ray = Ray<float>::through(job, lens, row, column);
    const Crossing<float> crossing = cross(job, ray, sphere);
    if (crossing.hit) {
      keep_least(claims + job.pixel(view, row, column), make_claim(surface_depth(ray, sphere.ball, crossing), index));
    }
    if (++column == box.right) column = box.left, ++row;
  }
}

// Writes the pixel's alpha, depth and trace. Returns where its features are, or null for zeros.
PULSAR_FN const float* finish_claim(const Job& job, const Picture& out, int view, int row, int column, Claim claim,
                                    uint32_t end) {
  const bool claimed = claim != kNoClaim;
  finish_pixel(out, job.pixel(view, row, column), true, claimed, claim_depth(claim), {0, 1, end});
  return claimed ? job.features_of(view, uint32_t(claim)) : job.background_at(view, row, column);
}

}  // namespace pulsar
