// The softmax blend: weight = e / (background + sum of e), with e = opacity * closeness * exp(opacity * nearness /
// gamma).
#pragma once

#include "render/maths/pixel.h"

namespace pulsar {

class Softmax {
 public:
  using Primitive = SolidSphere;
  static constexpr bool kOneWinner = false, kOrdered = false;

  PULSAR_FN explicit Softmax(const Job& job)
      : far_(job.far),
        inverse_range_(1 / (job.far - job.near)),
        inverse_gamma_(1 / job.gamma),
        sharpness_(kLog2E / job.gamma),
        tolerance_(job.tolerance),
        background_logit_(job.background_depth * sharpness_) {}

  // Spheres go by the largest exponent they can reach, rounded up to a step. The sum does not depend on their order,
  // so coarse keys cost nothing but a slightly later stop, and they halve the sort.
  PULSAR_FN uint32_t key(float distance, Filtered<float> sphere) const {
    const float nearness = (far_ - (distance - sphere.radius)) * inverse_range_;
    return kLastKey - uint32_t(clamp(sphere.opacity * nearness * kKeySteps, 0.f, kLastKey - 1.f));
  }

  // The first key takes all that would lie before it, so it promises nothing.
  PULSAR_FN float bound(uint32_t key) const {
    return key == 1 ? INFINITY : float(kLastKey + 1 - key) * (sharpness_ * (1 / kKeySteps));
  }

  template <class R>
  struct Fragment {
    R depth, nearness, offset, closeness, logit;
  };

  template <class R>
  PULSAR_FN Fragment<R> fragment(const Job& job, const Ray<R>& ray, const SphereCandidate& sphere,
                                 const SphereHit<R>& hit) const {
    const R depth = surface_depth(ray, sphere.ball, hit), offset = square_root(hit.offset2);
    const R nearness = mul_add(depth, -ray.distance_at(job, R(1.f)), far_) * inverse_range_;
    const R logit = mul_add(nearness, sphere.opacity * sharpness_, -background_logit_);
    return {depth, nearness, offset, maximum(1.f - offset, R(kLeastCloseness)), logit};
  }

  // Logits are in powers of two and relative to the background's, so a fresh BlendState holds just the background.
  template <class R>
  PULSAR_FN MaskOf<R> done(const BlendState<R>& state, float bound) const {
    return power_of_two(bound - background_logit_ - state.peak) < state.denominator * tolerance_;
  }

  // A quicker test for vectors, which may miss a pixel that is only just done.
  template <class R>
  PULSAR_FN MaskOf<R> clearly_done(const BlendState<R>& state, float bound) const {
    return power_of_two_or_more(bound - background_logit_ - state.peak) < state.denominator * tolerance_;
  }

  template <class R>
  PULSAR_FN Step<R> add(BlendState<R>& state, const SphereCandidate& sphere, const Fragment<R>& fragment,
                        MaskOf<R> used) const {
    const R rise = fragment.logit - state.peak, ratio = power_of_two(-absolute(rise));
    const auto is_peak = used && rise > 0.f;
    const R keep = select(is_peak, ratio, R(1.f));
    const R weight = select(used, fragment.closeness * sphere.opacity * select(is_peak, R(1.f), ratio), R(0.f));
    state.peak = select(is_peak, fragment.logit, state.peak);
    state.denominator = mul_add(state.denominator, keep, weight);
    return {keep, weight};
  }

  // Appends hits that were added to a fresh state: their sums enter with the step's weight.
  PULSAR_FN Step<float> append(BlendState<float>& state, const BlendState<float>& later, float later_weights) const {
    const float peak = maximum(state.peak, later.peak);
    const Step<float> step{power_of_two(state.peak - peak), power_of_two(later.peak - peak)};
    state.peak = peak, state.denominator = mul_add(state.denominator, step.keep, step.weight * later_weights);
    return step;
  }

  // The slope is by opacity * closeness.
  template <class R>
  PULSAR_FN BlendedHit<R> replay(BlendState<R>& state, const SphereCandidate& sphere, const Fragment<R>& fragment,
                                 MaskOf<R> used, MaskOf<R>, R value, R& total) const {
    const R unit = power_of_two(minimum(fragment.logit - state.peak, R(0.f))) * reciprocal(state.denominator);
    return {select(used, unit * fragment.closeness * sphere.opacity, R(0.f)),
            select(used, unit * (value - total), R(0.f))};
  }

  template <class R>
  PULSAR_FN SphereHitGradient<R> adjoint(const Job& job, const Ray<R>& ray, const SphereCandidate& sphere,
                                         const SphereHit<R>& hit, BlendedHit<R> blended, R of_depth) const {
    const Fragment<R> own = fragment(job, ray, sphere, hit);
    const R of_opacity = blended.slope * own.closeness, of_exponent = of_opacity * (sphere.opacity * inverse_gamma_);
    const R of_offset2 = blended.slope * (-0.5f * sphere.opacity) * reciprocal(maximum(own.offset, R(kLeastOffset)));
    SphereHitGradient<R> gradient;
    gradient.opacity = mul_add(of_exponent, own.nearness, of_opacity);
    gradient.add_offset2(sphere, hit, of_offset2);
    gradient.add_surface(job, ray, sphere, hit, own.depth, of_depth, of_exponent * (-sphere.opacity * inverse_range_));
    return gradient;
  }

 private:
  static constexpr float kKeySteps = 32768;  // from far to near
  static constexpr uint32_t kLastKey = 0xffff;
  static constexpr float kLeastCloseness = 3e-8f;  // a hit that rounds onto the rim must not zero the denominator
  static constexpr float kLeastOffset = 1e-12f;    // a ray through the centre gets no sideways gradient

  float far_, inverse_range_, inverse_gamma_, sharpness_, tolerance_, background_logit_;
};

}  // namespace pulsar
