// A sphere as one view sees it, and the adjoint of that projection.
#pragma once

#include "render/maths/camera.h"

namespace pulsar {

struct Sphere {
  Point position;
  float radius, opacity;

  static PULSAR_FN Sphere of(const Job& job, int view, uint32_t index) {
    const float* p = job.positions.of(view) + 3 * int64_t(index);
    const float radius = job.radii.of(view)[job.radii.size > 1 ? index : 0];
    const float opacity = job.opacities.data ? job.opacities.of(view)[job.opacities.size > 1 ? index : 0] : 1;
    return {{p[0], p[1], p[2]}, radius, opacity};
  }
};

// The centre in camera space, and the radius that is drawn.
struct alignas(16) Ball {
  float x, y, z, radius;
};

// The pixels whose rays may hit: [left, right) by [top, bottom).
struct alignas(8) Box {
  uint16_t left, right, top, bottom;

  PULSAR_FN int area() const { return (right - left) * (bottom - top); }
};

struct alignas(32) Footprint {
  Ball ball;
  float strength;  // the blend's use of opacity
  uint32_t key;    // the blend takes spheres in the order of this, ties by index
  Box box;
};

// What a blend makes of a sphere's radius and opacity, given the size of a pixel there.
template <class R>
struct ShapeOf {
  R radius, strength;
};

using Shape = ShapeOf<float>;

struct ShapeGradient {
  float radius, opacity, pixel;
};

// A radius of at least this many pixels reaches some pixel's centre wherever the sphere lies.
constexpr float kLeastSolidRadius = 0.75f;

// For the blends that draw spheres as solids, each at least kLeastSolidRadius pixels in radius.
struct SolidShape {
  template <class R>
  static PULSAR_FN ShapeOf<R> shape(R radius, R opacity, R pixel) {
    return {greater(radius, kLeastSolidRadius * pixel), opacity};
  }

  static PULSAR_FN ShapeGradient shape_adjoint(float radius, float, float pixel, Shape gradient) {
    if (radius >= kLeastSolidRadius * pixel) return {gradient.radius, gradient.strength, 0};
    return {0, gradient.strength, kLeastSolidRadius * gradient.radius};
  }
};

template <class R>
struct Interval {
  R low, high;
};

// The slopes u / z of the two tangents from the eye to a circle, in a form that does not cancel.
template <class R>
PULSAR_FN Interval<R> tangent_slopes(R u, R z, R radius) {
  const R clearance = (z - radius) * (z + radius), tangent_squared = mul_add(u, u, clearance);
  const R side = magnitude(u), sum = mul_add(side, z, radius * root(greater(tangent_squared, R(0.f))));
  const R inner = select(tangent_squared > 0.f, (side - radius) * (side + radius) * reciprocal(sum), R(-INFINITY));
  const R outer = select(clearance > 0.f, sum * reciprocal(clearance), R(INFINITY));
  return {select(u < 0.f, -outer, inner), select(u < 0.f, -inner, outer)};
}

// Along one image axis, the pixels whose centres lie within the outline are those from int(low) to before int(high).
template <class R>
PULSAR_FN Interval<R> covered_pixels(const Job& job, R u, R z, R radius, float focal, float centre, int size) {
  // The margins cover rounding here and in the hit test, so that the box never decides what is hit.
  constexpr float kMargin = 0.01f, kRelativeMargin = 2e-6f;
  const Interval<R> outline = job.perspective() ? tangent_slopes(u, z, radius) : Interval<R>{u - radius, u + radius};
  const R low = outline.low * focal, high = outline.high * focal;
  return {greater(low + (centre + 0.5f) - mul_add(magnitude(low), kRelativeMargin, kMargin), R(0.f)),
          lesser(high + (centre + 0.5f) + mul_add(magnitude(high), kRelativeMargin, kMargin), R(float(size)))};
}

template <class R>
PULSAR_FN R pixel_size(const Job& job, const Lens& lens, R z) {
  return (job.perspective() ? z : R(1.f)) * reciprocal(lesser(lens.fx, lens.fy));
}

// A footprint before it is packed.
template <class R>
struct Outline {
  PointOf<R> centre;
  ShapeOf<R> shape;
  R distance;
  Interval<R> columns, rows;
  MaskOf<R> drawn;  // and in view; nothing else is meaningful otherwise
};

template <class Blend, class R>
PULSAR_FN Outline<R> project(const Job& job, const View& view, PointOf<R> position, R radius, R opacity) {
  const Lens& lens = view.lens;
  const PointOf<R> centre = view.to_camera(position);
  const R distance = distance_to(job, centre), front = distance - radius;
  const R clamped = lesser(greater(opacity, R(0.f)), R(1.f));
  const ShapeOf<R> shape = Blend::shape(radius, clamped, pixel_size(job, lens, centre.z));
  const Interval<R> columns = covered_pixels(job, centre.x, centre.z, shape.radius, lens.fx, lens.cx, job.width);
  const Interval<R> rows = covered_pixels(job, centre.y, centre.z, shape.radius, lens.fy, lens.cy, job.height);
  // Every comparison here is false for NaN.
  const auto drawn = centre.z > 0.f && radius > 0.f && front >= job.near && front <= job.far &&
                     magnitude(centre.x + centre.y + opacity) < INFINITY && columns.low < columns.high &&
                     rows.low < rows.high;
  return {centre, shape, distance, columns, rows, drawn};
}

// The box has no area if the sphere is not drawn.
template <class Blend>
PULSAR_FN Footprint pack(const Blend& blend, const Outline<float>& outline) {
  if (!outline.drawn) return {};
  const auto& [centre, shape, distance, columns, rows, drawn] = outline;
  return {{centre.x, centre.y, centre.z, shape.radius},
          shape.strength,
          blend.key(distance, shape),
          {uint16_t(columns.low), uint16_t(columns.high), uint16_t(rows.low), uint16_t(rows.high)}};
}

// The gradients of all footprints, summed over pixels.
struct FootprintGradients {
  Ball* balls;       // [B, N]
  float* strengths;  // [B, N], or null where nothing wanted depends on it
};

// Writes one sphere's gradients, and adds its share of the camera's.
template <class Blend>
PULSAR_FN void project_adjoint(const Job& job, const View& camera, int view, uint32_t index,
                               const FootprintGradients& footprints, const Gradients& out, CameraGradient& of_camera) {
  const int64_t id = int64_t(view) * job.spheres + index;
  const Ball ball = footprints.balls[id];
  const float strength = footprints.strengths ? footprints.strengths[id] : 0;
  Point of_centre{ball.x, ball.y, ball.z}, of_position{};
  ShapeGradient of_shape{};

  // Only drawn spheres have gradients here, so this also keeps the non-finite ones out.
  if (ball.x != 0 || ball.y != 0 || ball.z != 0 || ball.radius != 0 || strength != 0) {
    const Sphere sphere = Sphere::of(job, view, index);
    const Lens& lens = camera.lens;
    const float opacity = clamp(sphere.opacity, 0.f, 1.f), focal = lesser(lens.fx, lens.fy);
    const float pixel = pixel_size(job, lens, camera.to_camera(sphere.position).z);
    of_shape = Blend::shape_adjoint(sphere.radius, opacity, pixel, {ball.radius, strength});
    if (opacity != sphere.opacity) of_shape.opacity = 0;
    if (job.perspective()) of_centre.z += of_shape.pixel / focal;
    of_position = camera.rotate_to_world(of_centre);

    if (out.of_camera()) {
      const float rows[] = {of_centre.x, of_centre.y, of_centre.z};
      const float columns[] = {sphere.position.x, sphere.position.y, sphere.position.z, 1};
      for (int i = 0; i < 12; ++i) of_camera.values[i] += rows[i / 4] * columns[i % 4];
      const float of_focal = -of_shape.pixel * pixel / focal;
      const float fx_share = lens.fx < lens.fy ? 1 : lens.fx == lens.fy ? 0.5f : 0;
      of_camera.values[of_camera.kFx] += fx_share * of_focal;
      of_camera.values[of_camera.kFy] += (1 - fx_share) * of_focal;
    }
  }
  if (out.positions) reinterpret_cast<Point*>(out.positions)[id] = of_position;
  if (out.radii) out.radii[id] = of_shape.radius;
  if (out.opacities) out.opacities[id] = of_shape.opacity;
}

}  // namespace pulsar
