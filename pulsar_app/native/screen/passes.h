// Passes over a picture. Each is a struct that works out one pixel when it is called, so one loop for each device
// serves them all. Their twins are named in scene/drawing/screen.py.
#pragma once

#include "common/device.h"
#include "screen/compositing.h"
#include "screen/floor.h"
#include "screen/occlusion.h"

namespace pulsar::screen {

// Calls pass(row, column) for each pixel of pass.size.
template <class Pass>
void for_each_pixel(const Cpu&, const Pass& pass);

template <class Pass>
void for_each_pixel(const Cuda&, const Pass& pass);

#define PULSAR_SCREEN_PASSES(Device)                                   \
  template void for_each_pixel(const Device&, const OcclusionTaps&);   \
  template void for_each_pixel(const Device&, const OcclusionBlur&);   \
  template void for_each_pixel(const Device&, const EyeDome&);         \
  template void for_each_pixel(const Device&, const FloorBrightness&); \
  template void for_each_pixel(const Device&, const Shrink&);          \
  template void for_each_pixel(const Device&, const ShrinkBackward&);  \
  template void for_each_pixel(const Device&, const Finish&);          \
  template void for_each_pixel(const Device&, const FinishBackward&);

}  // namespace pulsar::screen
