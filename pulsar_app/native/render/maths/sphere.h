// From a sphere to its footprint, and the adjoint. R is float, or a vector of them with one sphere a lane.
#pragma once

#include "render/maths/sphere_hit.h"

namespace pulsar {

// The values of a sphere, or their gradients.
template <class R>
struct SphereValues {
  Vec3<R> position;
  R radius, opacity;

  static PULSAR_FN SphereValues of(const Job& job, int view, uint32_t index) {
    const float* p = job.positions.of(view) + 3 * int64_t(index);
    return {{p[0], p[1], p[2]}, job.radii.scalar(view, index), job.opacity_of(view, index)};
  }

  PULSAR_FN SphereValues operator+(const SphereValues& other) const {
    return {position + other.position, radius + other.radius, opacity + other.opacity};
  }

  PULSAR_FN void store(const InputGradients& out, int64_t at) const {
    if (out.positions) store_vec3(out.positions + 3 * at, position);
    if (out.radii) out.radii[at] = radius;
    if (out.opacities) out.opacities[at] = opacity;
  }
};

// The radius and opacity with which a sphere is drawn. They depend on the size of a pixel there, so that small spheres
// do not fall between the rays.
template <class R>
struct Filtered {
  R radius, opacity;
};

template <class R>
struct FilterGradient {
  R radius, opacity, pixel;
};

// For the blends that draw spheres as solids.
struct LeastRadiusFilter {
  static constexpr float kLeastRadius = 0.75f;  // pixels: enough to reach some pixel's centre from anywhere

  template <class R>
  static PULSAR_FN Filtered<R> apply(R radius, R opacity, R pixel) {
    return {maximum(radius, kLeastRadius * pixel), opacity};
  }

  template <class R>
  static PULSAR_FN FilterGradient<R> adjoint(R radius, R, R pixel, Filtered<R> gradient) {
    const auto is_own = radius >= kLeastRadius * pixel;
    return {select(is_own, gradient.radius, R(0.f)), gradient.opacity,
            select(is_own, R(0.f), kLeastRadius * gradient.radius)};
  }
};

// Spreads a small sphere over its neighbouring pixels, and fades it so that its total stays the same.
struct BlurFilter {
  static constexpr float kBlur = 1.5f;  // pixels

  template <class R>
  static PULSAR_FN Filtered<R> apply(R radius, R opacity, R pixel) {
    const R blur = kBlur * pixel, drawn2 = mul_add(radius, radius, blur * blur);
    return {square_root(drawn2), opacity * radius * radius * reciprocal(drawn2)};
  }

  template <class R>
  static PULSAR_FN FilterGradient<R> adjoint(R radius, R opacity, R pixel, Filtered<R> gradient) {
    const R blur = kBlur * pixel, inverse = reciprocal(square_root(radius * radius + blur * blur));
    const R sharp = radius * inverse, soft = blur * inverse;
    const R fade = 2.f * gradient.opacity * opacity * sharp * soft * inverse;
    return {gradient.radius * sharp + fade * soft, gradient.opacity * sharp * sharp,
            kBlur * (gradient.radius * soft - fade * sharp)};
  }
};

// The slopes u / z of the two tangents from the eye to a circle, in a form that does not cancel.
template <class R>
PULSAR_FN Interval<R> tangent_slopes(R u, R z, R radius) {
  const R clearance = (z - radius) * (z + radius), tangent_squared = mul_add(u, u, clearance);
  const R side = absolute(u), sum = mul_add(side, z, radius * square_root(maximum(tangent_squared, R(0.f))));
  const R inner = select(tangent_squared > 0.f, (side - radius) * (side + radius) * reciprocal(sum), R(-INFINITY));
  const R outer = select(clearance > 0.f, sum * reciprocal(clearance), R(INFINITY));
  return {select(u < 0.f, -outer, inner), select(u < 0.f, -inner, outer)};
}

// Along one image axis, the pixels whose centres lie within the outline are those from int(low) to before int(high).
template <class R>
PULSAR_FN Interval<R> covered_pixels(const Job& job, R u, R z, R radius, float focal, float centre, int size) {
  const Interval<R> outline = job.perspective() ? tangent_slopes(u, z, radius) : Interval<R>{u - radius, u + radius};
  const R low = outline.low * focal, high = outline.high * focal;
  const R low_margin = mul_add(absolute(low), kRelativeOutlineMargin, kOutlineMargin);
  const R high_margin = mul_add(absolute(high), kRelativeOutlineMargin, kOutlineMargin);
  return {maximum(low + (centre + 0.5f) - low_margin, R(0.f)),
          minimum(high + (centre + 0.5f) + high_margin, R(float(size)))};
}

template <class R>
PULSAR_FN R pixel_size(const Job& job, const Intrinsics& lens, R z) {
  return (job.perspective() ? z : R(1.f)) * reciprocal(minimum(lens.fx, lens.fy));
}

template <class R>
struct ProjectedSphere {
  Vec3<R> centre;
  Filtered<R> filtered;
  R distance;  // 0 unless the sphere is drawn and in view; nothing else is meaningful then
  Interval<R> columns, rows;
};

// See primitives.h for the members.
template <class Filter>
struct Sphere {
  static constexpr bool kFillsBox = true, kDependsOnRays = true;

  template <class R>
  using Values = SphereValues<R>;
  using Footprint = SphereFootprint;
  using Candidate = SphereCandidate;
  template <class R>
  using Sample = Ray<R>;
  template <class R>
  using FootprintGradient = SphereFootprintGradient<R>;

  template <class R>
  static PULSAR_FN ProjectedSphere<R> project(const Job& job, const Camera& camera, const Values<R>& sphere) {
    const Vec3<R> centre = camera.to_camera(sphere.position);
    const R distance = distance_to(job, centre), front = distance - sphere.radius;
    const R opacity = minimum(maximum(sphere.opacity, R(0.f)), R(1.f));
    const Filtered<R> filtered = Filter::apply(sphere.radius, opacity, pixel_size(job, camera, centre.z));
    const auto columns = covered_pixels(job, centre.x, centre.z, filtered.radius, camera.fx, camera.cx, job.width);
    const auto rows = covered_pixels(job, centre.y, centre.z, filtered.radius, camera.fy, camera.cy, job.height);
    // Every comparison here is false for NaN.
    const auto drawn = centre.z > 0.f && sphere.radius > 0.f && front >= job.near && front <= job.far &&
                       absolute(centre.x + centre.y + sphere.opacity) < INFINITY && columns.low < columns.high &&
                       rows.low < rows.high;
    return {centre, filtered, select(drawn, distance, R(0.f)), columns, rows};
  }

  template <class Blend>
  static PULSAR_FN Footprint pack(const Job&, const Blend& blend, const ProjectedSphere<float>& sphere) {
    const auto& [centre, filtered, distance, columns, rows] = sphere;
    if (distance == 0) return {};
    const Box box{uint16_t(columns.low), uint16_t(columns.high), uint16_t(rows.low), uint16_t(rows.high)};
    const uint32_t key = box.area() ? blend.key(distance, filtered) : kNoKey;
    return {{centre.x, centre.y, centre.z, filtered.radius}, filtered.opacity, key, box};
  }

  static PULSAR_FN float front(const Job& job, int view, uint32_t index, const Candidate& sphere) {
    return distance_to(job, Vec3<float>{sphere.ball.x, sphere.ball.y, sphere.ball.z}) - job.radii.scalar(view, index);
  }

  template <class R>
  static PULSAR_FN Values<R> project_adjoint(const Job& job, const Camera& camera, const Values<R>& sphere,
                                             const FootprintGradient<R>& gradient, CameraGradientOf<R>* of_camera) {
    const float focal = minimum(camera.fx, camera.fy);
    const R opacity = minimum(maximum(sphere.opacity, R(0.f)), R(1.f));
    const R pixel = pixel_size(job, camera, camera.to_camera(sphere.position).z);
    const FilterGradient<R> of = Filter::adjoint(sphere.radius, opacity, pixel, {gradient.radius, gradient.opacity});
    const Vec3<R> of_centre{gradient.x, gradient.y, gradient.z + (job.perspective() ? of.pixel / focal : R(0.f))};
    if (of_camera) {
      of_camera->add_point(sphere.position, of_centre);
      const R of_focal = -of.pixel * pixel / focal;
      const float fx_share = camera.fx < camera.fy ? 1 : camera.fx == camera.fy ? 0.5f : 0;
      of_camera->values[CameraGradient::kFx] += fx_share * of_focal;
      of_camera->values[CameraGradient::kFy] += (1 - fx_share) * of_focal;
    }
    return {camera.rotate_to_world(of_centre), of.radius, select(opacity == sphere.opacity, of.opacity, R(0.f))};
  }
};

using SolidSphere = Sphere<LeastRadiusFilter>;
using SoftSphere = Sphere<BlurFilter>;

}  // namespace pulsar
