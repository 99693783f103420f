// One view's camera, and its gradient.
#pragma once

#include "common/camera.h"
#include "render/job.h"

namespace pulsar {

PULSAR_FN Intrinsics intrinsics_of(const Job& job, int view) { return Intrinsics::load(job.intrinsics.of(view)); }

struct Camera : Pose, Intrinsics {
  static PULSAR_FN Camera of(const Job& job, int view) {
    return {Pose::load(job.pose.of(view)), intrinsics_of(job, view)};
  }
};

// What near, far and the order of a blend measure, of a point in the camera's frame.
template <class R>
PULSAR_FN R distance_to(const Job& job, Vec3<R> p) {
  return job.radial() ? square_root(mul_add(p.x, p.x, mul_add(p.y, p.y, p.z * p.z))) : p.z;
}

// The twelve free entries of the pose, then fx, fy, cx, cy.
template <class R>
struct CameraGradientOf {
  static constexpr int kSize = 16, kFx = 12, kFy = 13, kCx = 14, kCy = 15;
  R values[kSize];

  PULSAR_FN CameraGradientOf operator+(CameraGradientOf other) const {
    for (int i = 0; i < kSize; ++i) other.values[i] += values[i];
    return other;
  }

  // To one row of the rotation.
  PULSAR_FN void add_axis(int row, Vec3<R> gradient) {
    values[4 * row] += gradient.x, values[4 * row + 1] += gradient.y, values[4 * row + 2] += gradient.z;
  }

  // Through a point that the pose took to the camera's frame.
  PULSAR_FN void add_point(Vec3<R> in_world, Vec3<R> of_point) {
    add_axis(0, in_world * of_point.x), add_axis(1, in_world * of_point.y), add_axis(2, in_world * of_point.z);
    values[3] += of_point.x, values[7] += of_point.y, values[11] += of_point.z;
  }

  PULSAR_FN void store(const InputGradients& out, int64_t view) const {
    for (int i = 0; i < 16 && out.pose; ++i) out.pose[view * 16 + i] = i < kFx ? values[i] : 0;
    for (int i = 0; i < 4 && out.intrinsics; ++i) out.intrinsics[view * 4 + i] = values[kFx + i];
  }
};

using CameraGradient = CameraGradientOf<float>;

// Sums over rays of the gradients of where they cross the image plane: all that the intrinsics need to know.
template <class R>
struct RayGradient {
  R x = 0.f, y = 0.f, x_moment = 0.f, y_moment = 0.f;

  PULSAR_FN void add(R at_x, R at_y, R of_x, R of_y) {
    x += of_x, y += of_y;
    x_moment = mul_add(of_x, at_x, x_moment), y_moment = mul_add(of_y, at_y, y_moment);
  }

  // `total` sums over lanes.
  template <class Total>
  PULSAR_FN CameraGradient to_camera(const Intrinsics& lens, Total total) const {
    CameraGradient result{};
    result.values[result.kFx] = -total(x_moment) / lens.fx, result.values[result.kCx] = -total(x) / lens.fx;
    result.values[result.kFy] = -total(y_moment) / lens.fy, result.values[result.kCy] = -total(y) / lens.fy;
    return result;
  }
};

template <class R>
PULSAR_FN Vec3<R> cross(Vec3<R> a, Vec3<R> b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

}  // namespace pulsar
