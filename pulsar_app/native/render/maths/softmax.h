// The softmax blend: weight = e / (background + sum of e), with e = opacity * closeness * exp(opacity * nearness /
// gamma).
#pragma once

#include "render/maths/pixel.h"

namespace pulsar {

class Softmax : public SolidShape {
 public:
  static constexpr bool kOneWinner = false, kOrdered = false, kStrengthFollowsRadius = false;

  PULSAR_FN explicit Softmax(const Job& job)
      : far_(job.far),
        inverse_range_(1 / (job.far - job.near)),
        inverse_gamma_(1 / job.gamma),
        sharpness_(kLog2E / job.gamma),
        tolerance_(job.tolerance),
        background_logit_(job.background_depth * sharpness_) {}

  // Spheres go by the largest exponent they can reach, rounded up to a step. The sum does not depend on their order,
  // so coarse keys cost nothing but a slightly later stop, and they halve the sort.
  PULSAR_FN uint32_t key(float distance, Shape shape) const {
    const float nearness = (far_ - (distance - shape.radius)) * inverse_range_;
    return kLastKey - 1 - uint32_t(clamp(shape.strength * nearness * kKeySteps, 0.f, kLastKey / 2.f));
  }

  PULSAR_FN float bound(uint32_t key) const { return float(kLastKey - key) * (sharpness_ * (1 / kKeySteps)); }

  template <class R>
  struct Sample {
    R depth, nearness, reach, closeness, logit;
  };

  template <class R>
  PULSAR_FN Sample<R> sample(const Job& job, const Ray<R>& ray, const Candidate& sphere,
                             const Crossing<R>& crossing) const {
    const R depth = surface_depth(ray, sphere.ball, crossing), reach = root(crossing.reach2);
    const R nearness = mul_add(depth, -ray.distance_at(job, R(1.f)), far_) * inverse_range_;
    const R logit = mul_add(nearness, sphere.strength * sharpness_, -background_logit_);
    return {depth, nearness, reach, greater(1.f - reach, R(kLeastCloseness)), logit};
  }

  // Logits are in powers of two and relative to the background's, so a fresh BlendState holds just the background.
  template <class R>
  PULSAR_FN MaskOf<R> done(const BlendState<R>& state, float bound) const {
    return power_of_two(bound - background_logit_ - state.peak) < state.denominator * tolerance_;
  }

  template <class R>
  PULSAR_FN Step<R> add(BlendState<R>& state, const Candidate& sphere, const Sample<R>& sample, MaskOf<R> used) const {
    const R rise = sample.logit - state.peak, ratio = power_of_two(-magnitude(rise));
    const auto is_peak = used && rise > 0.f;
    const R keep = select(is_peak, ratio, R(1.f));
    const R weight = select(used, sample.closeness * sphere.strength * select(is_peak, R(1.f), ratio), R(0.f));
    state.peak = select(is_peak, sample.logit, state.peak);
    state.denominator = mul_add(state.denominator, keep, weight);
    return {keep, weight};
  }

  // Appends hits that were added to a fresh state: their sums enter with the step's weight.
  PULSAR_FN Step<float> append(BlendState<float>& state, const BlendState<float>& later, float later_weights) const {
    const float peak = greater(state.peak, later.peak);
    const Step<float> step{power_of_two(state.peak - peak), power_of_two(later.peak - peak)};
    state.peak = peak, state.denominator = mul_add(state.denominator, step.keep, step.weight * later_weights);
    return step;
  }

  // The slope is by opacity * closeness.
  template <class R>
  PULSAR_FN Link<R> retrace(BlendState<R>& state, const Candidate& sphere, const Sample<R>& sample, MaskOf<R> used,
                            MaskOf<R>, R value, R& total) const {
    const R unit = power_of_two(lesser(sample.logit - state.peak, R(0.f))) * reciprocal(state.denominator);
    return {select(used, unit * sample.closeness * sphere.strength, R(0.f)),
            select(used, unit * (value - total), R(0.f))};
  }

  template <class R>
  PULSAR_FN CrossingGradient<R> adjoint(const Job& job, const Ray<R>& ray, const Candidate& sphere,
                                        const Crossing<R>& crossing, Link<R> link, R of_depth) const {
    const Sample<R> hit = sample(job, ray, sphere, crossing);
    const R of_opacity = link.slope * hit.closeness, of_exponent = of_opacity * (sphere.strength * inverse_gamma_);
    const R of_reach2 = link.slope * (-0.5f * sphere.strength) * reciprocal(greater(hit.reach, R(kLeastReach)));
    CrossingGradient<R> gradient;
    gradient.strength = mul_add(of_exponent, hit.nearness, of_opacity);
    gradient.add_reach2(sphere, crossing, of_reach2);
    gradient.add_surface(job, ray, sphere, crossing, hit.depth, of_depth,
                         of_exponent * (-sphere.strength * inverse_range_));
    return gradient;
  }

 private:
  static constexpr float kKeySteps = 32768;  // from far to near: under 16 bits, so two passes of the sort
  static constexpr uint32_t kLastKey = 1u << 30;
  static constexpr float kLeastCloseness = 3e-8f;  // a hit that rounds onto the rim must not zero the denominator
  static constexpr float kLeastReach = 1e-12f;     // a ray through the centre gets no sideways gradient

  float far_, inverse_range_, inverse_gamma_, sharpness_, tolerance_, background_logit_;
};

}  // namespace pulsar
