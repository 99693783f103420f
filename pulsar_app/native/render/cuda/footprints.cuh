// Footprints move as two 16-byte words, where the compiler would move them field by field.
#pragma once

#include "common/cuda.cuh"
#include "render/lists.h"

namespace pulsar {

struct FootprintWords {
  uint4 first, second;
};

template <class Primitive>
__device__ typename Primitive::Footprint load_footprint(const Lists& lists, uint32_t id) {
  const FootprintWords* const words = static_cast<const FootprintWords*>(lists.footprints) + id;
  return bit_cast<typename Primitive::Footprint>(FootprintWords{__ldg(&words->first), __ldg(&words->second)});
}

__device__ inline Box load_box(const Box* box) { return bit_cast<Box>(*reinterpret_cast<const uint2*>(box)); }

template <class Footprint>
__device__ void store_footprint(const Lists& lists, uint32_t id, const Footprint& footprint) {
  static_cast<FootprintWords*>(lists.footprints)[id] = bit_cast<FootprintWords>(footprint);
}

}  // namespace pulsar
