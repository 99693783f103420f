// The camera's arithmetic, for every kernel. In the camera's frame x is right, y is down and z is forward.
#pragma once

#include "common/vec3.h"

namespace pulsar {

// The image plane is z = 1, or for an orthographic camera the plane from which its rays start.
struct Intrinsics {
  float fx, fy, cx, cy;

  static PULSAR_FN Intrinsics load(const float* values) { return {values[0], values[1], values[2], values[3]}; }

  PULSAR_FN bool valid() const { return fx > 1e-12f && fy > 1e-12f && is_finite(fx + fy + cx + cy); }

  // The same view, with so many times the columns and the rows.
  PULSAR_FN Intrinsics scaled(float across, float down) const {
    return {fx * across, fy * down, cx * across, cy * down};
  }

  // The world size of a pixel's longer side at a depth, which is 1 for an orthographic camera.
  PULSAR_FN float pixel_size(float depth) const { return depth / minimum(fx, fy); }

  // From image coordinates to the image plane.
  template <class R>
  PULSAR_FN R plane_x(R u) const {
    return (u - cx) * reciprocal(fx);
  }

  template <class R>
  PULSAR_FN R plane_y(R v) const {
    return (v - cy) * reciprocal(fy);
  }

  // Where the ray through a pixel's centre crosses the image plane, with z = 0.
  template <class R>
  PULSAR_FN Vec3<R> through_pixel(R row, R column) const {
    return {plane_x(column + 0.5f), plane_y(row + 0.5f), 0.f};
  }
};

// From world to camera: the first three rows of the 4 by 4 matrix.
struct Pose {
  float at[3][4];

  static PULSAR_FN Pose load(const float* values) {
    Pose pose;
    for (int i = 0; i < 12; ++i) pose.at[i / 4][i % 4] = values[i];
    return pose;
  }

  template <class R>
  PULSAR_FN Vec3<R> to_camera(Vec3<R> point) const {
    return {row_times(0, point, R(at[0][3])), row_times(1, point, R(at[1][3])), row_times(2, point, R(at[2][3]))};
  }

  template <class R>
  PULSAR_FN Vec3<R> rotate_to_world(Vec3<R> vector) const {
    return axis<R>(0) * vector.x + axis<R>(1) * vector.y + axis<R>(2) * vector.z;
  }

  // The camera's right, down or forward in the world.
  template <class R = float>
  PULSAR_FN Vec3<R> axis(int i) const {
    return {at[i][0], at[i][1], at[i][2]};
  }

  template <class R = float>
  PULSAR_FN Vec3<R> eye() const {
    return rotate_to_world(Vec3<R>{-at[0][3], -at[1][3], -at[2][3]});
  }

 private:
  template <class R>
  PULSAR_FN R row_times(int i, Vec3<R> v, R offset) const {
    return mul_add(at[i][0], v.x, mul_add(at[i][1], v.y, mul_add(at[i][2], v.z, offset)));
  }
};

}  // namespace pulsar
