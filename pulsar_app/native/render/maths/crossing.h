// A ray against a sphere, and the adjoints. R is float, or a vector of them with one pixel a lane.
//
// The forward formulas spell out every mul_add: all kernels must round alike to agree on what is a hit.
#pragma once

#include "render/maths/footprint.h"

namespace pulsar {

// A footprint, ready to be tested against many rays.
struct alignas(16) Candidate {
  Ball ball;
  float inverse_radius, strength;
  float bound;        // what the blend needs to decide that nothing from here on matters
  uint32_t position;  // in the lists

  template <class Blend>
  static PULSAR_FN Candidate of(const Blend& blend, const Footprint& footprint, uint32_t position) {
    const Ball& ball = footprint.ball;
    return {ball, reciprocal(ball.radius), footprint.strength, blend.bound(footprint.key), position};
  }
};

// Measured in radii from the ray's point at the centre's depth, which keeps small, far spheres exact.
template <class R>
struct Crossing {
  R x, y;    // from that point to the centre
  R along;   // from that point to the ray's closest approach
  R reach2;  // the squared distance of that approach
  MaskOf<R> hit;
};

template <class R>
PULSAR_FN Crossing<R> cross(const Job& job, const Ray<R>& ray, const Candidate& sphere) {
  const Ball& ball = sphere.ball;
  const float spread = job.perspective() ? -ball.z : -1;
  const R x = mul_add(ray.x, spread, ball.x) * sphere.inverse_radius;
  const R y = mul_add(ray.y, spread, ball.y) * sphere.inverse_radius;
  const R along = mul_add(x, ray.dx, y * ray.dy);
  const R reach2 = greater(mul_add(-along, along, mul_add(x, x, y * y)), R(0.f));
  const R to_approach = mul_add(along, ball.radius, ray.length * ball.z);
  return {x, y, along, reach2, reach2 < 1.f && to_approach > 0.f};
}

template <class R>
PULSAR_FN R half_chord(const Crossing<R>& crossing) {
  return root(greater(1.f - crossing.reach2, R(0.f)));
}

// Camera-space z of the point where the ray enters the sphere.
template <class R>
PULSAR_FN R surface_depth(const Ray<R>& ray, const Ball& ball, const Crossing<R>& crossing) {
  return mul_add((crossing.along - half_chord(crossing)) * ball.radius, ray.dz, ball.z);
}

// The gradient of one hit's contribution, by the quantities that a blend reads.
template <class R>
struct CrossingGradient {
  R reach2 = 0.f;        // at a fixed radius
  R radius = 0.f;        // at a fixed distance between ray and centre
  R approach = 0.f;      // the distance along the ray to its closest approach
  R ray_dz = 0.f;        // at a fixed distance along the ray
  R centre_depth = 0.f;  // where the blend reads the centre's z itself
  R strength = 0.f;

  PULSAR_FN void add_reach2(const Candidate& sphere, const Crossing<R>& crossing, R gradient) {
    reach2 += gradient;
    radius -= gradient * crossing.reach2 * (2 * sphere.inverse_radius);
  }

  // The surface point's z is `depth`, and its distance is that or, for a radial camera, how far along the ray it is.
  PULSAR_FN void add_surface(const Job& job, const Ray<R>& ray, const Candidate& sphere, const Crossing<R>& crossing,
                             R depth, R of_depth, R of_distance) {
    constexpr float kLeastHalfChord = 0.01f;  // the slope of the surface grows without bound at the rim
    if (!job.radial()) of_depth += of_distance;
    const R of_travel = job.radial() ? mul_add(of_depth, ray.dz, of_distance) : of_depth * ray.dz;
    const R steepness = of_travel * reciprocal(greater(half_chord(crossing), R(kLeastHalfChord)));
    reach2 = mul_add(steepness, 0.5f * sphere.ball.radius, reach2);
    radius -= steepness;
    approach = of_travel;
    ray_dz = of_depth * depth * ray.length;
  }
};

// One footprint's gradient, summed over its hits.
template <class R>
struct FootprintGradient {
  R x = 0.f, y = 0.f, z = 0.f, radius = 0.f, strength = 0.f;
};

// `of_rays` is added to only if `with_rays`.
template <class R>
PULSAR_FN void cross_adjoint(const Job& job, const Ray<R>& ray, const Candidate& sphere, const Crossing<R>& crossing,
                             const CrossingGradient<R>& gradient, FootprintGradient<R>& sum, bool with_rays,
                             RayGradient<R>& of_rays) {
  // From the closest approach to the centre, in radii.
  const R across_x = mul_add(-crossing.along, ray.dx, crossing.x);
  const R across_y = mul_add(-crossing.along, ray.dy, crossing.y);
  const R across_z = -crossing.along * ray.dz;
  const R of_across = gradient.reach2 * (2 * sphere.inverse_radius);
  sum.x = mul_add(of_across, across_x, mul_add(gradient.approach, ray.dx, sum.x));
  sum.y = mul_add(of_across, across_y, mul_add(gradient.approach, ray.dy, sum.y));
  sum.z = mul_add(of_across, across_z, mul_add(gradient.approach, ray.dz, sum.z + gradient.centre_depth));
  sum.radius += gradient.radius;
  sum.strength += gradient.strength;
  if (!with_rays) return;

  if (!job.perspective()) return of_rays.add(ray, -of_across * across_x, -of_across * across_y);
  const R to_approach = mul_add(crossing.along, sphere.ball.radius, ray.length * sphere.ball.z);
  const R turn = (gradient.approach * sphere.ball.radius - to_approach * of_across) * ray.dz;
  const R tilt = gradient.ray_dz * ray.dz * ray.dz;
  of_rays.add(ray, turn * across_x - tilt * ray.dx, turn * across_y - tilt * ray.dy);
}

}  // namespace pulsar
