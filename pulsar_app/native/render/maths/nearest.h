// The nearest blend: the first surface on the ray takes the pixel.
#pragma once

#include "render/maths/pixel.h"

namespace pulsar {

// An entry of a depth buffer: a hit's depth and its sphere's index in one integer, so that the least is the nearest,
// ties by index.
using DepthEntry = unsigned long long;
constexpr DepthEntry kEmptyEntry = ~DepthEntry(0);

PULSAR_FN DepthEntry depth_entry(float depth, uint32_t index) { return DepthEntry(to_ordered(depth)) << 32 | index; }
PULSAR_FN float depth_of(DepthEntry entry) { return entry == kEmptyEntry ? INFINITY : from_ordered(entry >> 32); }

class Nearest {
 public:
  using Primitive = SolidSphere;
  static constexpr bool kOneWinner = true, kOrdered = false;

  PULSAR_FN explicit Nearest(const Job&) {}

  // No point of the sphere is nearer than this, even after rounding.
  PULSAR_FN uint32_t key(float distance, Filtered<float> sphere) const {
    return to_ordered(distance * (1 - kRounding) - sphere.radius * (1 + kRounding));
  }

  PULSAR_FN float bound(uint32_t key) const { return from_ordered(key); }

  template <class R>
  struct Fragment {
    R depth;
  };

  template <class R>
  PULSAR_FN Fragment<R> fragment(const Job&, const Ray<R>& ray, const SphereCandidate& sphere,
                                 const SphereHit<R>& hit) const {
    return {surface_depth(ray, sphere.ball, hit)};
  }

  // A pixel's saved hits end at its winner.
  template <class R>
  PULSAR_FN BlendedHit<R> replay(BlendState<R>&, const SphereCandidate&, const Fragment<R>&, MaskOf<R> used,
                                 MaskOf<R> last, R, R&) const {
    return {select(used && last, R(1.f), R(0.f)), 0.f};
  }

  template <class R>
  PULSAR_FN SphereHitGradient<R> adjoint(const Job& job, const Ray<R>& ray, const SphereCandidate& sphere,
                                         const SphereHit<R>& hit, BlendedHit<R>, R of_depth) const {
    SphereHitGradient<R> gradient;
    gradient.add_surface(job, ray, sphere, hit, surface_depth(ray, sphere.ball, hit), of_depth, R(0.f));
    return gradient;
  }

 private:
  static constexpr float kRounding = 1e-6f;
};

// Writes all of the pixel but its features. Returns where those are, or null for zeros.
PULSAR_FN const float* finish_nearest(const Job& job, const Frame& out, int view, int row, int column,
                                      DepthEntry winner, uint32_t end) {
  const bool covered = winner != kEmptyEntry;
  finish_pixel(out, job.pixel(view, row, column), true, covered, depth_of(winner), {0, 1, end});
  return covered ? job.features_of(view, uint32_t(winner)) : job.background_at(view, row, column);
}

}  // namespace pulsar
