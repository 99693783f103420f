// The pictures that the passes read.
#pragma once

#include "common/real.h"

namespace pulsar::screen {

struct Size {
  int height, width;

  PULSAR_FN int64_t area() const { return int64_t(height) * width; }
  PULSAR_FN int64_t place(int row, int column) const { return int64_t(row) * width + column; }
  PULSAR_FN bool holds(int row, int column) const { return row >= 0 && row < height && column >= 0 && column < width; }
};

// [H, W] or [C, H, W], of any strides. Along an axis of one element, every index reads that element.
struct Planes {
  const float* values;
  Size size;
  int64_t channel_step, row_step, column_step;

  PULSAR_FN float at(int row, int column, int channel = 0) const {
    return values[channel * channel_step + row * row_step + column * column_step];
  }
};

}  // namespace pulsar::screen
