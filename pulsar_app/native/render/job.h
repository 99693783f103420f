// What one render reads and writes. B is the number of views, and a sphere's id is view * N + its index.
#pragma once

#include "common/real.h"

namespace pulsar {

// A tensor whose leading dimensions broadcast to the batch: its row changes every `period` views and wraps at `count`.
template <class T>
struct Rows {
  T* data;
  uint32_t period, count;
  int64_t size;  // elements in a row

  PULSAR_FN int64_t offset(uint32_t view) const { return count == 1 ? 0 : view / period % count * size; }
  PULSAR_FN T* of(uint32_t view) const { return data + offset(view); }
};

enum class Projection { perspective, radial, orthographic };
enum class BlendKind { softmax, alpha, nearest };

struct Job {
  int views, spheres, channels, height, width;
  Rows<const float> positions;   // [N, 3]
  Rows<const float> radii;       // [N or 1]
  Rows<const float> features;    // [N, C]
  Rows<const float> opacities;   // [N or 1], or null for 1
  Rows<const float> poses;       // [4, 4]
  Rows<const float> intrinsics;  // [4]
  Rows<const float> background;  // [H or 1, W or 1, C], or null for 0
  int background_height, background_width;
  Projection projection;
  float near, far;
  BlendKind blend;
  float gamma, tolerance, background_depth;

  PULSAR_FN int64_t ids() const { return int64_t(views) * spheres; }
  PULSAR_FN int64_t pixels() const { return int64_t(views) * height * width; }
  PULSAR_FN int64_t pixel(int view, int row, int column) const {
    return (int64_t(view) * height + row) * width + column;
  }
  PULSAR_FN bool perspective() const { return projection != Projection::orthographic; }
  PULSAR_FN bool radial() const { return projection == Projection::radial; }

  PULSAR_FN const float* features_of(int view, uint32_t index) const {
    return features.of(view) + int64_t(index) * channels;
  }

  PULSAR_FN const float* background_at(int view, int row, int column) const {
    if (!background.data) return nullptr;
    const int64_t at =
        int64_t(background_height > 1 ? row : 0) * background_width + (background_width > 1 ? column : 0);
    return background.of(view) + at * channels;
  }
};

// What the forward pass leaves for the passes that retrace it.
struct Trace {
  float peak, denominator;  // of the softmax
  uint32_t end;             // one past the list position of the last hit that was used
};

struct Picture {
  float* image;   // [B, H, W, C]
  float* alpha;   // [B, H, W]
  float* depth;   // [B, H, W]
  Trace* traces;  // [B, H, W], or null if nothing will retrace
};

// The gradients of a Picture. Any may be null, for zero.
struct Upstream {
  const float *image, *alpha, *depth;
};

// Any may be null, if not wanted. All but the features are per view, and Python sums those that views share.
struct Gradients {
  float* positions;   // [B, N, 3]
  float* radii;       // [B, N]
  float* features;    // as the input
  float* opacities;   // [B, N]
  float* poses;       // [B, 4, 4]
  float* intrinsics;  // [B, 4]

  PULSAR_FN bool of_camera() const { return poses || intrinsics; }
  PULSAR_FN bool of_geometry() const { return positions || radii || opacities || of_camera(); }
};

struct HitLists {
  int top_k;
  int64_t* index;  // [B, H, W, top_k]
  float* weight;   // [B, H, W, top_k]
  float* depth;    // [B, H, W, top_k]
  float* survey;   // [B, H, W, 2]: the number of hits, and the largest front among them or -1
};

}  // namespace pulsar
