// Shading from a depth picture alone: ambient occlusion and eye-dome lighting.
#pragma once

#include "common/camera.h"
#include "screen/planes.h"

namespace pulsar::screen {

constexpr int kPattern = 3;  // neighbouring pixels turn their taps differently, and a blur of this width evens them out

struct DepthPicture {
  Planes depth;             // 0 where nothing was drawn
  const float* intrinsics;  // [4]
  bool perspective;
  float thickness;  // lower bumps are ignored

  PULSAR_FN float pixel_size(float at_depth) const {
    return Intrinsics::load(intrinsics).pixel_size(perspective ? at_depth : 1.f);
  }
};

// The hidden share of the sky. A pair of opposite taps measures how far the surface bends towards the eye.
struct OcclusionTaps {
  Size size;
  DepthPicture picture;  // every `step`th pixel of the camera's
  int step, pairs;
  const float* taps;  // [pairs, kPattern, kPattern, 3]: columns and rows to one of a pair, and that distance
  float* hidden;      // [H, W], -1 where nothing was drawn

  PULSAR_FN void operator()(int row, int column) const {
    const float depth = picture.depth.at(row, column);
    hidden[size.place(row, column)] = depth > 0 ? hidden_at(row, column, depth) : -1.f;
  }

 private:
  PULSAR_FN float hidden_at(int row, int column, float depth) const {
    const float lowered = depth - picture.thickness, pixel = step * picture.pixel_size(depth);
    float total = 0, total_trust = 0;
    for (int pair = 0; pair < pairs; ++pair) {
      const float* tap = taps + 3 * ((pair * kPattern + row % kPattern) * kPattern + column % kPattern);
      const int across = tap[0], down = tap[1];
      const float per_span = reciprocal(tap[2] * pixel + 1e-18f);
      const float one = clamp((lowered - depth_near(row + down, column + across)) * per_span, -1e3f, 1e3f);
      const float other = clamp((lowered - depth_near(row - down, column - across)) * per_span, -1e3f, 1e3f);
      // What stands far in front of a pixel is not beside it.
      const float trust = clamp(1.5f - maximum(one, other) / 4, 0.f, 1.f);
      total += clamp(sine_of(one) + sine_of(other), 0.f, 1.f) * trust;
      total_trust += trust;
    }
    return total / maximum(total_trust, 0.5f * pairs);
  }

  PULSAR_FN float depth_near(int row, int column) const {
    const float depth = picture.depth.at(clamp(row, 0, size.height - 1), clamp(column, 0, size.width - 1));
    return depth > 0 ? depth : 1e18f;
  }

  static PULSAR_FN float sine_of(float slope) { return slope * reciprocal(square_root(1 + slope * slope)); }
};

// Two box blurs in one, over the pixels that are covered.
struct OcclusionBlur {
  Size size;
  const float* hidden;  // from OcclusionTaps
  float strength;
  float* blurred;  // [H, W]

  PULSAR_FN void operator()(int row, int column) const {
    constexpr int kReach = kPattern - 1;
    float total = 0, covered = 0;
    for (int y = maximum(row - kReach, 0); y <= minimum(row + kReach, size.height - 1); ++y) {
      const int down = paths(row, y, size.height);
      for (int x = maximum(column - kReach, 0); x <= minimum(column + kReach, size.width - 1); ++x) {
        const float share = hidden[size.place(y, x)];
        if (share < 0) continue;
        const float weight = down * paths(column, x, size.width);
        total += weight * share;
        covered += weight;
      }
    }
    blurred[size.place(row, column)] = strength * total / maximum(covered, 1.f);
  }

 private:
  // Along one axis, the number of pixels whose box holds both of these.
  static PULSAR_FN int paths(int a, int b, int count) {
    return minimum(minimum(a, b) + kPattern / 2, count - 1) - maximum(maximum(a, b) - kPattern / 2, 0) + 1;
  }
};

// A factor that darkens pixels behind their neighbours (Boucheny, 2009).
struct EyeDome {
  Size size;
  DepthPicture picture;
  int step;  // to a neighbour
  float strength;
  float* factor;  // [H, W]

  PULSAR_FN void operator()(int row, int column) const {
    const float depth = picture.depth.at(row, column), lowered = depth - picture.thickness;
    const float behind = drop(lowered, row - step, column) + drop(lowered, row + step, column) +
                         drop(lowered, row, column - step) + drop(lowered, row, column + step);
    float shade = 1;
    if (behind > 0)
      shade = power_of_two(-0.06f * kLog2E * strength * behind / (step * picture.pixel_size(depth) + 1e-18f));
    factor[size.place(row, column)] = 0.3f + 0.7f * shade;
  }

 private:
  PULSAR_FN float drop(float from, int row, int column) const {
    const float depth = size.holds(row, column) ? picture.depth.at(row, column) : 0.f;
    return depth > 0 ? maximum(from - depth, 0.f) : 0.f;
  }
};

}  // namespace pulsar::screen
