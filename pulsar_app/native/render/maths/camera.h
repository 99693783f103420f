// One view's camera, and the rays through its pixels.
#pragma once

#include "render/job.h"

namespace pulsar {

template <class R>
struct PointOf {
  R x, y, z;
};

using Point = PointOf<float>;

struct Lens {
  float fx, fy, cx, cy;

  static PULSAR_FN Lens of(const Job& job, int view) {
    const float* values = job.intrinsics.of(view);
    return {values[0], values[1], values[2], values[3]};
  }

  PULSAR_FN bool valid() const { return fx > 1e-12f && fy > 1e-12f && is_finite(fx + fy + cx + cy); }
};

struct View {
  float pose[3][4];
  Lens lens;

  static PULSAR_FN View of(const Job& job, int view) {
    View result;
    const float* values = job.poses.of(view);
    for (int i = 0; i < 12; ++i) result.pose[i / 4][i % 4] = values[i];
    result.lens = Lens::of(job, view);
    return result;
  }

  template <class R>
  PULSAR_FN PointOf<R> to_camera(PointOf<R> p) const {
    return {row(0, p), row(1, p), row(2, p)};
  }

  PULSAR_FN Point rotate_to_world(Point p) const { return {column(0, p), column(1, p), column(2, p)}; }

 private:
  template <class R>
  PULSAR_FN R row(int i, PointOf<R> p) const {
    return mul_add(pose[i][0], p.x, mul_add(pose[i][1], p.y, mul_add(pose[i][2], p.z, pose[i][3])));
  }
  PULSAR_FN float column(int j, Point p) const { return pose[0][j] * p.x + pose[1][j] * p.y + pose[2][j] * p.z; }
};

template <class R>
PULSAR_FN R distance_to(const Job& job, PointOf<R> p) {
  return job.radial() ? root(mul_add(p.x, p.x, mul_add(p.y, p.y, p.z * p.z))) : p.z;
}

// The twelve free entries of the pose, then fx, fy, cx, cy.
struct CameraGradient {
  static constexpr int kSize = 16, kFx = 12, kFy = 13, kCx = 14, kCy = 15;
  float values[kSize];

  PULSAR_FN CameraGradient operator+(CameraGradient other) const {
    for (int i = 0; i < kSize; ++i) other.values[i] += values[i];
    return other;
  }

  PULSAR_FN void store(const Gradients& out, int64_t view) const {
    for (int i = 0; i < 16 && out.poses; ++i) out.poses[view * 16 + i] = i < kFx ? values[i] : 0;
    for (int i = 0; i < 4 && out.intrinsics; ++i) out.intrinsics[view * 4 + i] = values[kFx + i];
  }
};

template <class R>
struct Ray {
  R x, y;        // where it crosses z = 1; if orthographic, its origin
  R dx, dy, dz;  // unit direction
  R length;      // travelled for each unit of z

  static PULSAR_FN Ray through(const Job& job, const Lens& lens, R row, R column) {
    const R x = (column + 0.5f - lens.cx) * reciprocal(lens.fx), y = (row + 0.5f - lens.cy) * reciprocal(lens.fy);
    if (!job.perspective()) return {x, y, 0.f, 0.f, 1.f, 1.f};
    const R length = root(mul_add(x, x, mul_add(y, y, R(1.f)))), dz = reciprocal(length);
    return {x, y, x * dz, y * dz, dz, length};
  }

  PULSAR_FN R distance_at(const Job& job, R depth) const { return job.radial() ? depth * length : depth; }
};

// Sums over rays of the gradients of their x and y: all that the intrinsics need to know.
template <class R>
struct RayGradient {
  R x = 0.f, y = 0.f, x_moment = 0.f, y_moment = 0.f;

  PULSAR_FN void add(const Ray<R>& ray, R of_x, R of_y) {
    x += of_x, y += of_y;
    x_moment = mul_add(of_x, ray.x, x_moment), y_moment = mul_add(of_y, ray.y, y_moment);
  }

  // `total` sums over lanes.
  template <class Total>
  PULSAR_FN CameraGradient to_camera(const Lens& lens, Total total) const {
    CameraGradient result{};
    result.values[result.kFx] = -total(x_moment) / lens.fx, result.values[result.kCx] = -total(x) / lens.fx;
    result.values[result.kFy] = -total(y_moment) / lens.fy, result.values[result.kCy] = -total(y) / lens.fy;
    return result;
  }
};

}  // namespace pulsar
