// From a layer's samples to its pixels, and from the layers to the picture that a scene returns.
#pragma once

#include "screen/planes.h"

namespace pulsar::screen {

// The alphas in the square of samples that makes one pixel, and their depths weighted by them.
struct DepthSum {
  float coverage = 0, distance = 0, divisor;

  PULSAR_FN DepthSum(const Planes& alpha, const Planes& depth, int row, int column, int samples) {
    for (int y = row * samples; y < (row + 1) * samples; ++y) {
      for (int x = column * samples; x < (column + 1) * samples; ++x) {
        const float weight = alpha.at(y, x);
        if (weight != 0) coverage += weight, distance += weight * depth.at(y, x);
      }
    }
    divisor = maximum(coverage, 1e-20f * samples * samples);
  }

  PULSAR_FN float mean() const { return distance / divisor; }
};

// Each square of so many samples a side as one pixel.
struct Shrink {
  Size size;
  int samples;
  Planes image, alpha, depth;  // the image has three channels, times alpha
  float* small_image;          // [3, H, W]
  float* small_alpha;          // [H, W]
  float* small_depth;          // [H, W]

  PULSAR_FN void operator()(int row, int column) const {
    const DepthSum sum(alpha, depth, row, column, samples);
    float color[3] = {};
    for (int y = row * samples; sum.coverage != 0 && y < (row + 1) * samples; ++y) {
      for (int x = column * samples; x < (column + 1) * samples; ++x) {
        for (int channel = 0; channel < 3; ++channel) color[channel] += image.at(y, x, channel);
      }
    }
    const int64_t place = size.place(row, column);
    const float count = samples * samples;
    for (int channel = 0; channel < 3; ++channel) small_image[channel * size.area() + place] = color[channel] / count;
    small_alpha[place] = sum.coverage / count;
    small_depth[place] = sum.mean();
  }
};

// A pixel is a sample of the large planes. A gradient is null if it is not given, or not wanted.
struct ShrinkBackward {
  Size size;
  int samples;
  Planes alpha, depth;  // read only with d_small_depth
  Planes d_small_image, d_small_alpha, d_small_depth;
  float *d_image, *d_alpha, *d_depth;

  PULSAR_FN void operator()(int row, int column) const {
    const int64_t place = size.place(row, column);
    const int y = row / samples, x = column / samples;
    const float share = reciprocal(float(samples * samples));
    for (int channel = 0; d_image && channel < 3; ++channel) {
      d_image[channel * size.area() + place] = d_small_image.at(y, x, channel) * share;
    }
    float d_weight = d_small_alpha.values ? d_small_alpha.at(y, x) * share : 0.f;
    if (d_small_depth.values) {
      const DepthSum sum(alpha, depth, y, x, samples);
      const float d_distance = d_small_depth.at(y, x) / sum.divisor;
      d_weight += d_distance * (depth.at(row, column) - (sum.coverage == sum.divisor ? sum.mean() : 0.f));
      d_depth[place] = d_distance * alpha.at(row, column);
    }
    if (d_alpha) d_alpha[place] = d_weight;
  }
};

// Puts an image over what is behind it, with its channels last.
struct Finish {
  Size size;
  Planes image, alpha, behind;  // `behind` has null values if it is transparent
  bool clamped;                 // to 0..1
  float* picture;               // [H, W, 3]
  bool* is_free;                // [H, W, 3] or null: whether the clamp left a value alone

  PULSAR_FN void operator()(int row, int column) const {
    const float through = 1 - alpha.at(row, column);
    float color[3];
    for (int channel = 0; channel < 3; ++channel) {
      color[channel] = image.at(row, column, channel);
      if (behind.values) color[channel] += through * behind.at(row, column, channel);
    }
    const int64_t first = 3 * size.place(row, column);
    for (int channel = 0; channel < 3; ++channel) {
      const float shown = clamped ? clamp(color[channel], 0.f, 1.f) : color[channel];
      picture[first + channel] = shown;
      if (is_free) is_free[first + channel] = !clamped || shown == color[channel];
    }
  }
};

// To the image. The gradients of alpha and of what is behind follow from it.
struct FinishBackward {
  Size size;
  const float* d_picture;  // [H, W, 3]
  const bool* is_free;
  float* d_image;  // [3, H, W]

  PULSAR_FN void operator()(int row, int column) const {
    const int64_t place = size.place(row, column);
    for (int channel = 0; channel < 3; ++channel) {
      d_image[channel * size.area() + place] = is_free[3 * place + channel] ? d_picture[3 * place + channel] : 0.f;
    }
  }
};

}  // namespace pulsar::screen
