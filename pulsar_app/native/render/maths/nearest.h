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

// Writes the pixel's alpha, depth and trace. Returns where its features are, or null for zeros.
PULSAR_FN const float* finish_claim(const Job& job, const Picture& out, int view, int row, int column, Claim claim,
                                    uint32_t end) {
  const bool claimed = claim != kNoClaim;
  finish_pixel(out, job.pixel(view, row, column), true, claimed, claim_depth(claim), {0, 1, end});
  return claimed ? job.features_of(view, uint32_t(claim)) : job.background_at(view, row, column);
}

}  // namespace pulsar
