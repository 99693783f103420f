// Between vectors and their lanes. For *_simd.cpp files only.
#pragma once

#include "render/cpu/quads.h"

namespace pulsar {
inline namespace PULSAR_ISA {

template <class Value, int... Lane>
PULSAR_FN auto from_lanes(Value value, std::integer_sequence<int, Lane...>) {
  if constexpr (std::is_floating_point_v<decltype(value(0))>) {
    return Floats(RawFloats{value(Lane)...});
  } else {
    return Ints(RawInts{int32_t(value(Lane))...});
  }
}

// The Floats or Ints of value(lane).
template <class Value>
PULSAR_FN auto from_lanes(Value value) {
  return from_lanes(value, std::make_integer_sequence<int, kLanes>());
}

PULSAR_FN Ints lane_numbers() {
  return from_lanes([](int lane) { return lane; });
}

// Structs that hold nothing but numbers, kept field by field so that kLanes of them can be read as a struct of vectors.
// A vector that is read just after its lanes were written stalls the core, so it pays to fill several first.
template <class Scalars, int kCount = kLanes>
class Lanes;

template <template <class> class Struct, int kCount>
class Lanes<Struct<float>, kCount> {
  static constexpr int kFields = sizeof(Struct<float>) / sizeof(float);
  static_assert(sizeof(Struct<Floats>) == kFields * sizeof(Floats) && kCount % kLanes == 0);

 public:
  PULSAR_FN Struct<float> get(int64_t at) const { return read<float>(at); }
  PULSAR_FN Struct<Floats> vectors(int64_t first) const { return read<Floats>(first); }

  // One struct, or kLanes of them.
  template <class R>
  PULSAR_FN void set(int64_t at, Struct<R> value) {
    for (int field = 0; field < kFields; ++field) {
      *reinterpret_cast<R*>(&fields_[field][at]) = reinterpret_cast<R*>(&value)[field];
    }
  }

 private:
  template <class R>
  PULSAR_FN Struct<R> read(int64_t at) const {
    Struct<R> value;
    for (int field = 0; field < kFields; ++field) {
      reinterpret_cast<R*>(&value)[field] = *reinterpret_cast<const R*>(&fields_[field][at]);
    }
    return value;
  }

  alignas(Floats) float fields_[kFields][kCount];
};

// Each field summed over the lanes.
template <template <class> class Struct>
PULSAR_FN Struct<float> sum_lanes(const Struct<Floats>& vectors) {
  constexpr int kFields = sizeof(Struct<float>) / sizeof(float);
  struct Vectors {
    Floats at[kFields];
  };
  struct Scalars {
    float at[kFields];
  } sums;
  Vectors fields = bit_cast<Vectors>(vectors);
  sum_each(fields.at, kFields, sums.at);
  Struct<float> result;
  __builtin_memcpy(static_cast<void*>(&result), &sums, sizeof(sums));
  return result;
}

}  // namespace PULSAR_ISA
}  // namespace pulsar
