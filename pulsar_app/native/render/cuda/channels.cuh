// Channels live in registers, K at a time. A render with more is cut into parts, one for each blockIdx.y.
#pragma once

#include "common/cuda.cuh"
#include "render/job.h"

namespace pulsar {

template <int K>
struct Channels {
  float at[K] = {};

  static __device__ int first() { return blockIdx.y * K; }

  // This part of a row of C channels. Zeros past its end, or for a null row.
  static __device__ Channels load(const Job& job, const float* row) { return row ? Table(job, row)[0] : Channels(); }

  // The same for each of consecutive rows.
  class Table {
   public:
    __device__ Table(const Job& job, const float* rows)
        : first_(rows + first()),
          stride_(job.channels),
          count_(job.channels - first()),
          in_quads_((reinterpret_cast<uintptr_t>(rows) / sizeof(float) | job.channels) % 4 == 0) {}

    __device__ Channels operator[](uint32_t index) const {
      const float* const row = first_ + uint64_t(index) * stride_;
      Channels part;
      if (in_quads_) {
#pragma unroll
        for (int c = 0; c < K; c += 4) {
          const float4 quad = c == 0 || c < count_ ? __ldg(reinterpret_cast<const float4*>(row + c)) : float4{};
          part.at[c] = quad.x, part.at[c + 1] = quad.y, part.at[c + 2] = quad.z, part.at[c + 3] = quad.w;
        }
      } else {
#pragma unroll
        for (int c = 0; c < K; ++c) part.at[c] = c == 0 || c < count_ ? __ldg(row + c) : 0;
      }
      return part;
    }

   private:
    const float* first_;
    uint32_t stride_;
    int count_;
    bool in_quads_;
  };

  // Calls whole(channel, float4) where the row allows 16-byte accesses, and single(channel, float) elsewhere.
  template <class Whole, class Single>
  __device__ void write(const Job& job, const float* row, Whole whole, Single single) const {
    const int count = job.channels - first();
#pragma unroll
    for (int c = 0; c < K; c += 4) {
      if (is_whole_quad(row + first(), c, count)) {
        whole(first() + c, float4{at[c], at[c + 1], at[c + 2], at[c + 3]});
      } else {
        for (int i = c; i < c + 4; ++i) {
          if (i < count) single(first() + i, at[i]);
        }
      }
    }
  }

  __device__ void store(const Job& job, float* row) const {
    write(
        job, row, [&](int c, float4 quad) { *reinterpret_cast<float4*>(row + c) = quad; },
        [&](int c, float value) { row[c] = value; });
  }

  __device__ void add(float weight, const Channels& other) {
    for (int c = 0; c < K; ++c) at[c] = fmaf(weight, other.at[c], at[c]);
  }

  __device__ void scale(float factor) {
    for (int c = 0; c < K; ++c) at[c] *= factor;
  }

  __device__ float dot(const Channels& other) const {
    float sum = 0;
    for (int c = 0; c < K; ++c) sum = fmaf(at[c], other.at[c], sum);
    return sum;
  }

 private:
  static __device__ bool is_whole_quad(const float* row, int c, int count) {
    return c + 4 <= count && reinterpret_cast<uintptr_t>(row) % sizeof(float4) == 0;
  }
};

constexpr int kMostChannelsInPart = 16;  // each part repeats the geometry, but past this registers run short

inline int channel_parts(const Job& job) { return ceil_div(job.channels, kMostChannelsInPart); }

// Calls body(K as a type).
template <class Body>
void with_part_size(const Job& job, Body body) {
  if (job.channels <= 4) return body(std::integral_constant<int, 4>());
  if (job.channels <= 8) return body(std::integral_constant<int, 8>());
  body(std::integral_constant<int, kMostChannelsInPart>());
}

}  // namespace pulsar
