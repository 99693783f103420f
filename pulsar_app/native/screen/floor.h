// What a camera sees of the shadow on the floor.
#pragma once

#include "common/camera.h"
#include "lighting/color.h"
#include "screen/planes.h"

namespace pulsar::screen {

// A square whose own coordinates are x and z from -1 to 1, and y for the height above it.
struct Floor {
  const float* centre;  // [3]
  const float* axes;    // from the scene's directions to its own, [3, 3]
  float half_width;
  Planes shadow;

  // Nothing from below, or beyond the square.
  PULSAR_FN float shadow_along(Vec3<float> origin, Vec3<float> direction) const {
    origin = rotate(axes, origin - load_vec3(centre)) * (1 / half_width), direction = rotate(axes, direction);
    if (!(direction.y < 0 && origin.y > 0)) return 0;
    const float travel = origin.y / minimum(direction.y, -1e-12f);
    return shadow_at(origin.x - travel * direction.x, origin.z - travel * direction.z);
  }

 private:
  // Bilinear, in texels from the centre of one before the first.
  PULSAR_FN float shadow_at(float x, float z) const {
    const float u = (x + 1) * 0.5f * shadow.size.width + 0.5f, v = (z + 1) * 0.5f * shadow.size.height + 0.5f;
    if (!(u > 0 && u < shadow.size.width + 1 && v > 0 && v < shadow.size.height + 1)) return 0;
    const int right = truncated(u), lower = truncated(v);
    const float across = u - right, down = v - lower;
    return (1 - down) * ((1 - across) * texel(lower - 1, right - 1) + across * texel(lower - 1, right)) +
           down * ((1 - across) * texel(lower, right - 1) + across * texel(lower, right));
  }

  PULSAR_FN float texel(int row, int column) const {
    return shadow.size.holds(row, column) ? shadow.at(row, column) : 0;
  }
};

struct FloorBrightness {
  Size size;
  Floor floor;
  const float* pose;        // [4, 4]
  const float* intrinsics;  // [4]
  bool perspective;
  Size camera_size;   // the same view has this many pixels to the intrinsics
  const float* fade;  // a factor of the shadow, [H, W] or null
  bool linear;        // or else sRGB
  float* brightness;  // [H, W]

  PULSAR_FN void operator()(int row, int column) const {
    const Pose view = Pose::load(pose);
    const Intrinsics lens = Intrinsics::load(intrinsics)
                                .scaled(float(size.width) / camera_size.width, float(size.height) / camera_size.height);
    const Vec3<float> aside = view.rotate_to_world(lens.through_pixel(float(row), float(column)));
    float shadow = perspective ? floor.shadow_along(view.eye(), view.axis(2) + aside)
                               : floor.shadow_along(view.eye() + aside, view.axis(2));
    if (fade) shadow *= fade[size.place(row, column)];
    brightness[size.place(row, column)] = linear ? 1 - shadow : lighting::linear_to_srgb(1 - shadow);
  }
};

}  // namespace pulsar::screen
