// From a layer's samples to its pixels, and from the layers to the picture that a scene returns.
#pragma once

#include "screen/planes.h"

namespace pulsar::screen {

// Each square of so many samples a side as one pixel.
struct Shrink {
  Size size;
  int samples;
  Planes image, alpha, depth;  // the image has three channels, times alpha
  float* small_image;          // [3, H, W]
  float* small_alpha;          // [H, W]
  float* small_depth;          // [H, W]

  PULSAR_FN void operator()(int row, int column) const {
    float color[3] = {}, coverage = 0, distance = 0;
    for (int y = row * samples; y < (row + 1) * samples; ++y) {
      for (int x = column * samples; x < (column + 1) * samples; ++x) {
        const float weight = alpha.at(y, x);
        if (weight == 0) continue;
        for (int channel = 0; channel < 3; ++channel) color[channel] += image.at(y, x, channel);
        coverage += weight;
        distance += weight * depth.at(y, x);
      }
    }
    const int64_t place = size.place(row, column);
    const float count = samples * samples;
    for (int channel = 0; channel < 3; ++channel) small_image[channel * size.area() + place] = color[channel] / count;
    small_alpha[place] = coverage / count;
    small_depth[place] = distance / maximum(coverage, 1e-20f * count);
  }
};

// Puts an image over what is behind it, with its channels last.
struct Finish {
  Size size;
  Planes image, alpha, behind;  // `behind` has null values if it is transparent
  bool clamped;                 // to 0..1
  float* picture;               // [H, W, 3]

  PULSAR_FN void operator()(int row, int column) const {
    const float through = 1 - alpha.at(row, column);
    float color[3];
    for (int channel = 0; channel < 3; ++channel) {
      color[channel] = image.at(row, column, channel);
      if (behind.values) color[channel] += through * behind.at(row, column, channel);
    }
    float* to = picture + 3 * size.place(row, column);
    for (int channel = 0; channel < 3; ++channel)
      to[channel] = clamped ? clamp(color[channel], 0.f, 1.f) : color[channel];
  }
};

}  // namespace pulsar::screen
