// Stored photographs as the floats that a render is compared with.
#pragma once

#include "common/device.h"
#include "common/real.h"

namespace pulsar::fitting {

struct Targets {
  const uint8_t* photographs;  // [stored, pixels, 4], straight alpha
  const int64_t* chosen;       // [views], each under `stored`
  const float* backgrounds;    // [views, 3]
  float* targets;              // [views, pixels, 3]
  int views;
  int64_t pixels;

  PULSAR_FN void composite(int view, int64_t pixel) const {
    const uint8_t* rgba = photographs + 4 * (chosen[view] * pixels + pixel);
    const float alpha = rgba[3] * (1.f / 255);
    for (int channel = 0; channel < 3; ++channel) {
      targets[3 * (view * pixels + pixel) + channel] =
          rgba[channel] * (1.f / 255) * alpha + (1 - alpha) * backgrounds[3 * view + channel];
    }
  }
};

void composite_targets(const Cpu& cpu, const Targets& targets);
void composite_targets(const Cuda& cuda, const Targets& targets);

}  // namespace pulsar::fitting
