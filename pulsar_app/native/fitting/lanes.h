// Memory access for maths that is written once over R, a float or a vector of floats.
#pragma once

#include <type_traits>

#include "common/real.h"

namespace pulsar::fitting {

template <class R>
constexpr int kWidth = sizeof(R) / sizeof(float);

// The lanes are `kStride` floats apart.
template <class R, int kStride = 1>
PULSAR_FN R load(const float* from) {
  if constexpr (std::is_same_v<R, float>) {
    return *from;
  } else {
    R value(0.f);
    if constexpr (kStride == 1) __builtin_memcpy(&value.lanes, from, sizeof(R));
    for (int lane = 0; kStride > 1 && lane < kWidth<R>; ++lane) value.lanes[lane] = from[kStride * lane];
    return value;
  }
}

template <int kStride = 1, class R>
PULSAR_FN void store(float* to, R value) {
  if constexpr (std::is_same_v<R, float>) {
    *to = value;
  } else {
    if constexpr (kStride == 1) __builtin_memcpy(to, &value.lanes, sizeof(R));
    for (int lane = 0; kStride > 1 && lane < kWidth<R>; ++lane) to[kStride * lane] = value.lanes[lane];
  }
}

}  // namespace pulsar::fitting
