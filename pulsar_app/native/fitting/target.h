// A photograph as the floats that a render is compared with: shrunk to its size, corrected for exposure, and set on
// its background. Wherever the photograph says nothing against the render, the target is the render itself.
#pragma once

#include "common/device.h"
#include "common/real.h"

namespace pulsar::fitting {

struct Photograph {
  const uint8_t* pixels;  // [height, width, channels], with straight alpha if there are four
  const uint8_t* mask;    // [height, width], zero for pixels to leave out; may be null
  int height, width, channels;
};

// Exposure multiplies light. In sRGB that multiplies the level plus an offset, and near black the level by more.
PULSAR_FN float without_gain(float level, float gain) {
  return maximum(level + (reciprocal(gain) - 1) * minimum(level + 0.055f, 2.4f * level), 0.f);
}

struct Target {
  Photograph photograph;
  const float* gain;        // [3], how much brighter the photograph is than the scene, in sRGB
  const float* background;  // [3]
  const float* render;      // [height, width, 3]
  float* target;            // [height, width, 3]
  int height, width;        // at most the photograph's

  // Averages the photograph over the pixel's area.
  PULSAR_FN void fill(int row, int column) const {
    const int64_t at = 3 * (int64_t(row) * width + column);
    float sum[3] = {};
    if (height == photograph.height && width == photograph.width) {
      add(row, column, 1, render + at, sum);
    } else {
      // In these units both grids have whole coordinates, so the overlaps are exact.
      const int top = row * photograph.height, bottom = top + photograph.height;
      const int left = column * photograph.width, right = left + photograph.width;
      const float per_area = 1 / (float(photograph.height) * photograph.width);
      for (int y = top / height; y * height < bottom; ++y) {
        const float share = per_area * (minimum(bottom, (y + 1) * height) - maximum(top, y * height));
        for (int x = left / width; x * width < right; ++x) {
          add(y, x, share * (minimum(right, (x + 1) * width) - maximum(left, x * width)), render + at, sum);
        }
      }
    }
    for (int channel = 0; channel < 3; ++channel) target[at + channel] = render[at + channel] + sum[channel];
  }

  // Adds how one pixel of the photograph differs from the rendered colour. One that is left out adds exactly nothing.
  PULSAR_FN void add(int y, int x, float weight, const float* rendered, float (&sum)[3]) const {
    const int64_t at = int64_t(y) * photograph.width + x;
    if (photograph.mask && !photograph.mask[at]) return;
    const uint8_t* pixel = photograph.pixels + photograph.channels * at;
    const float alpha = photograph.channels == 4 ? pixel[3] * (1.f / 255) : 1;
    for (int channel = 0; channel < 3; ++channel) {
      float color = without_gain(pixel[channel] * (1.f / 255), gain[channel]);
      // Where the sensor clipped, the scene may be anything from there up to white.
      if (pixel[channel] == 255) color = maximum(color, minimum(rendered[channel], 1.f));
      sum[channel] += weight * (color * alpha + (1 - alpha) * background[channel] - rendered[channel]);
    }
  }
};

void make_target(const Cpu& cpu, const Target& job);
void make_target(const Cuda& cuda, const Target& job);

}  // namespace pulsar::fitting
