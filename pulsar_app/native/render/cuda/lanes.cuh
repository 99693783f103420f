// How the lanes of a warp hand things to each other.
#pragma once

#include "common/cuda.cuh"

namespace pulsar {

// Bit j of lane i becomes bit i of lane j.
__device__ inline uint32_t transposed(uint32_t bits) {
  bits = __byte_perm(bits, __shfl_xor_sync(kAllLanes, bits, 16), threadIdx.x & 16 ? 0x3276 : 0x5410);
  bits = __byte_perm(bits, __shfl_xor_sync(kAllLanes, bits, 8), threadIdx.x & 8 ? 0x3715 : 0x6240);
  uint32_t low = 0x0f0f0f0f;
#pragma unroll
  for (int step = 4; step; step /= 2, low ^= low << step) {
    const uint32_t other = __shfl_xor_sync(kAllLanes, bits, step);
    const bool upper = threadIdx.x & step;
    const uint32_t kept = upper ? ~low : low, rotated = __funnelshift_l(other, other, upper ? kWarp - step : step);
    asm("lop3.b32 %0, %0, %1, %2, 0xe4;" : "+r"(bits) : "r"(rotated), "r"(kept));  // kept ? bits : rotated
  }
  return bits;
}

// Finding the highest bit is one instruction, and the lowest two.
__device__ inline int pop_highest(uint32_t& bits) {
  const int highest = 31 - __clz(bits);
  bits &= __funnelshift_l(~1u, ~1u, highest);
  return highest;
}

// The next few of some set bits. Work on one then hides the latency of the other. Where too few are left, the first
// stands in for the rest.
template <int kCount>
struct NextBits {
  static constexpr int kSize = kCount;

  int at[kCount];
  bool exists[kCount];

  __device__ explicit NextBits(uint32_t& bits) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      exists[i] = i == 0 || bits != 0;
      const int highest = pop_highest(bits);
      at[i] = exists[i] ? highest : at[0];
    }
  }
};

// A value for each lane in shared memory, kept in 16-byte columns so that lanes reading different ones rarely collide.
template <class T>
struct PerLane {
  static constexpr int kQuads = sizeof(T) / sizeof(float4);
  static_assert(sizeof(T) % sizeof(float4) == 0);
  struct Quads {
    float4 at[kQuads];
  };
  float4 columns[kQuads][kWarp];

  __device__ void put(const T& value) {
    const auto quads = bit_cast<Quads>(value);
    for (int i = 0; i < kQuads; ++i) columns[i][threadIdx.x] = quads.at[i];
  }

  __device__ T operator[](int lane) const {
    Quads quads;
    for (int i = 0; i < kQuads; ++i) quads.at[i] = columns[i][lane];
    return bit_cast<T>(quads);
  }
};

}  // namespace pulsar
