// The alpha blend: soft spheres, composited front to back.
#pragma once

#include "render/maths/pixel.h"

namespace pulsar {

class Alpha {
 public:
  static constexpr bool kOneWinner = false, kOrdered = true, kStrengthFollowsRadius = true;

  PULSAR_FN explicit Alpha(const Job& job) : tolerance_(job.tolerance) {}

  // The blur spreads a small sphere over its neighbouring pixels, and fades it so that its total stays the same.
  template <class R>
  static PULSAR_FN ShapeOf<R> shape(R radius, R opacity, R pixel) {
    const R blur = kBlur * pixel, drawn2 = mul_add(radius, radius, blur * blur);
    return {root(drawn2), opacity * radius * radius * reciprocal(drawn2)};
  }

  static PULSAR_FN ShapeGradient shape_adjoint(float radius, float opacity, float pixel, Shape gradient) {
    const float blur = kBlur * pixel, inverse = 1 / sqrtf(radius * radius + blur * blur);
    const float sharp = radius * inverse, soft = blur * inverse;
    const float fade = 2 * gradient.strength * opacity * sharp * soft * inverse;
    return {gradient.radius * sharp + fade * soft, gradient.strength * sharp * sharp,
            kBlur * (gradient.radius * soft - fade * sharp)};
  }

  PULSAR_FN uint32_t key(float distance, Shape) const { return to_ordered(distance); }
  PULSAR_FN float bound(uint32_t) const { return 0; }

  template <class R>
  struct Sample {
    R depth, alpha;
  };

  template <class R>
  PULSAR_FN Sample<R> sample(const Job&, const Ray<R>&, const Candidate& sphere, const Crossing<R>& crossing) const {
    const R falloff = 1.f - crossing.reach2;
    return {sphere.ball.z, lesser(falloff * falloff * sphere.strength, R(kMostAlpha))};
  }

  template <class R>
  PULSAR_FN MaskOf<R> done(const BlendState<R>& state, float) const {
    return state.transmittance < tolerance_;
  }

  template <class R>
  PULSAR_FN Step<R> add(BlendState<R>& state, const Candidate&, const Sample<R>& sample, MaskOf<R> used) const {
    const R alpha = select(used, sample.alpha, R(0.f)), weight = alpha * state.transmittance;
    state.transmittance = state.transmittance * (1.f - alpha);
    return {1.f, weight};
  }

  PULSAR_FN Step<float> append(BlendState<float>& state, const BlendState<float>& later, float) const {
    const float in_front = state.transmittance;
    state.transmittance *= later.transmittance;
    return {1, in_front};
  }

  // The slope is by the hit's alpha. Taking each hit out of `total` leaves what lies behind it, which it dims.
  template <class R>
  PULSAR_FN Link<R> retrace(BlendState<R>& state, const Candidate& sphere, const Sample<R>& sample, MaskOf<R> used,
                            MaskOf<R>, R value, R& total) const {
    const R in_front = state.transmittance, weight = add(state, sphere, sample, used).weight;
    total = select(used, mul_add(-weight, value, total), total);
    const R slope = mul_add(in_front, value, -total * reciprocal(1.f - sample.alpha));
    return {weight, select(used && sample.alpha < kMostAlpha, slope, R(0.f))};
  }

  template <class R>
  PULSAR_FN CrossingGradient<R> adjoint(const Job&, const Ray<R>&, const Candidate& sphere, const Crossing<R>& crossing,
                                        Link<R> link, R of_depth) const {
    const R falloff = 1.f - crossing.reach2, of_product = link.slope * falloff;
    CrossingGradient<R> gradient;
    gradient.strength = of_product * falloff;
    gradient.centre_depth = of_depth;
    gradient.add_reach2(sphere, crossing, of_product * (-2 * sphere.strength));
    return gradient;
  }

 private:
  static constexpr float kBlur = 1.5f;  // pixels
  static constexpr float kMostAlpha = 0.999f;

  float tolerance_;
};

}  // namespace pulsar
