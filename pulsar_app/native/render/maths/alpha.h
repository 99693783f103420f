// The alpha blend: soft spheres or Gaussians, composited front to back.
#pragma once

#include "render/maths/pixel.h"

namespace pulsar {

template <class SoftPrimitive>
class Alpha {
 public:
  using Primitive = SoftPrimitive;
  using Candidate = typename Primitive::Candidate;
  static constexpr bool kOneWinner = false, kOrdered = true;

  PULSAR_FN explicit Alpha(const Job& job) : tolerance_(job.tolerance) {}

  PULSAR_FN uint32_t key(float distance, Filtered<float> = {}) const { return to_ordered(distance); }
  PULSAR_FN float bound(uint32_t) const { return 0; }

  template <class R>
  struct Fragment {
    R depth, alpha;
  };

  template <template <class> class Sample, template <class> class Hit, class R>
  PULSAR_FN Fragment<R> fragment(const Job&, const Sample<R>&, const Candidate& candidate, const Hit<R>& hit) const {
    return {candidate.centre_depth(), minimum(opacity_at(candidate, hit), R(kMostAlpha))};
  }

  template <class R>
  PULSAR_FN MaskOf<R> done(const BlendState<R>& state, float) const {
    return state.transmittance < tolerance_;
  }

  // Makes the pixel done, at any tolerance.
  template <class R>
  PULSAR_FN void stop(BlendState<R>& state, MaskOf<R> where) const {
    state.transmittance = select(where, R(-1.f), state.transmittance);
  }

  template <class R>
  PULSAR_FN Step<R> add(BlendState<R>& state, const Candidate&, const Fragment<R>& fragment, MaskOf<R> used) const {
    const R alpha = select(used, fragment.alpha, R(0.f)), in_front = state.transmittance;
    state.transmittance = mul_add(-alpha, in_front, in_front);
    return {1.f, alpha * in_front};
  }

  PULSAR_FN Step<float> append(BlendState<float>& state, const BlendState<float>& later, float) const {
    const float in_front = state.transmittance;
    state.transmittance *= later.transmittance;
    return {1, in_front};
  }

  // The slope is by the hit's alpha. Taking each hit out of `total` leaves what lies behind it, which it dims.
  template <class R>
  PULSAR_FN BlendedHit<R> replay(BlendState<R>& state, const Candidate& candidate, const Fragment<R>& fragment,
                                 MaskOf<R> used, MaskOf<R>, R value, R& total) const {
    const R in_front = state.transmittance, weight = add(state, candidate, fragment, used).weight;
    total = select(used, mul_add(-weight, value, total), total);
    const R slope = mul_add(in_front, value, -total * reciprocal(1.f - fragment.alpha));
    return {weight, select(used && fragment.alpha < kMostAlpha, slope, R(0.f))};
  }

  template <class Sample, class Hit, class R>
  PULSAR_FN auto adjoint(const Job&, const Sample&, const Candidate& candidate, const Hit& hit, BlendedHit<R> blended,
                         R of_depth) const {
    auto gradient = opacity_adjoint(candidate, hit, blended.slope);
    gradient.centre_depth = of_depth;
    return gradient;
  }

 private:
  static constexpr float kMostAlpha = 0.999f;

  float tolerance_;
};

}  // namespace pulsar
