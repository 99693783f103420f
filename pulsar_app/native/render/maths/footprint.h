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

// The pixels whose rays may hit: [left, right) by [top, bottom). All zero if there are none.
struct alignas(8) Box {
  uint16_t left, right, top, bottom;

  PULSAR_FN bool empty() const { return right == 0; }
  PULSAR_FN int area() const { return (right - left) * (bottom - top); }
};

struct alignas(32) Footprint {
  Ball ball;
  float strength;  // the blend's use of opacity
  uint32_t key;    // the blend takes spheres in the order of this, ties by index
  Box box;
};

// What a blend makes of a sphere's radius and opacity, given the size of a pixel there.
struct Shape {
  float radius, strength;
};

struct ShapeGradient {
  float radius, opacity, pixel;
};

// A radius of at least this many pixels reaches some pixel's centre wherever the sphere lies.
constexpr float kLeastSolidRadius = 0.75f;

// For the blends that draw spheres as solids, each at least kLeastSolidRadius pixels in radius.
struct SolidShape {
  static PULSAR_FN Shape shape(float radius, float opacity, float pixel) {
    return {greater(radius, kLeastSolidRadius * pixel), opacity};
  }

  static PULSAR_FN ShapeGradient shape_adjoint(float radius, float, float pixel, Shape gradient) {
    if (radius >= kLeastSolidRadius * pixel) return {gradient.radius, gradient.strength, 0};
    return {0, gradient.strength, kLeastSolidRadius * gradient.radius};
  }
};

struct Interval {
  float low, high;
};

// The slopes u / z of the two tangents from the eye to a circle, in a form that does not cancel.
PULSAR_FN Interval tangent_slopes(float u, float z, float radius) {
  const float clearance = (z - radius) * (z + radius), tangent_squared = mul_add(u, u, clearance);
  if (!(tangent_squared > 0)) return {-INFINITY, INFINITY};
  const float side = magnitude(u), sum = mul_add(side, z, radius * root(tangent_squared));
  const float inner = (side - radius) * (side + radius) * reciprocal(sum);
  const float outer = clearance > 0 ? sum * reciprocal(clearance) : INFINITY;
  return u < 0 ? Interval{-outer, -inner} : Interval{inner, outer};
}

// The pixels [first, end) along one image axis whose centres lie within the ball's outline. False if there are none.
PULSAR_FN bool covered_pixels(const Job& job, const Ball& ball, float u, float focal, float centre, int size,
                              uint16_t& first, uint16_t& end) {
  // The margins cover rounding here and in the hit test, so that the box never decides what is hit.
  constexpr float kMargin = 0.01f, kRelativeMargin = 2e-6f;
  const Interval outline =
      job.perspective() ? tangent_slopes(u, ball.z, ball.radius) : Interval{u - ball.radius, u + ball.radius};
  float low = outline.low * focal, high = outline.high * focal;
  low += centre - 0.5f - mul_add(magnitude(low), kRelativeMargin, kMargin);
  high += centre + 0.5f + mul_add(magnitude(high), kRelativeMargin, kMargin);
  if (!(low < size && high >= 1)) return false;
  first = low < 0 ? 0 : int(low) + 1;
  end = int(lesser(high, float(size)));
  return first < end;
}

PULSAR_FN float pixel_size(const Job& job, const Lens& lens, float z) {
  return (job.perspective() ? z : 1) * reciprocal(lesser(lens.fx, lens.fy));
}

// The box is empty if the sphere is not drawn.
template <class Blend>
PULSAR_FN Footprint project(const Job& job, const Blend& blend, const View& view, const Sphere& sphere) {
  const Point centre = view.to_camera(sphere.position);
  const float distance = distance_to(job, centre), front = distance - sphere.radius;
  const bool drawn = centre.z > 0 && sphere.radius > 0 && front >= job.near && front <= job.far &&
                     is_finite(centre.x + centre.y) && is_finite(sphere.opacity);
  if (!drawn) return {};

  const Lens& lens = view.lens;
  const Shape shape = blend.shape(sphere.radius, clamp(sphere.opacity, 0.f, 1.f), pixel_size(job, lens, centre.z));
  const Ball ball{centre.x, centre.y, centre.z, shape.radius};
  Box box;
  if (!covered_pixels(job, ball, ball.x, lens.fx, lens.cx, job.width, box.left, box.right)) return {};
  if (!covered_pixels(job, ball, ball.y, lens.fy, lens.cy, job.height, box.top, box.bottom)) return {};
  return {ball, shape.strength, blend.key(distance, shape), box};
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
