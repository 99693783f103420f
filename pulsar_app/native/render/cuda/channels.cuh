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
  static __device__ Channels load(const Job& job, const float* row) {
    Channels part;
    if (!row) return part;
    row += first();
    const int count = job.channels - first();
#pragma unroll
    for (int c = 0; c < K; c += 4) {
      if (is_whole_quad(row, c, count)) {
        const float4 quad = __ldg(reinterpret_cast<const float4*>(row + c));
        part.at[c] = quad.x, part.at[c + 1] = quad.y, part.at[c + 2] = quad.z, part.at[c + 3] = quad.w;
      } else {
        for (int i = c; i < c + 4; ++i) part.at[i] = i < count ? __ldg(row + i) : 0;
      }
    }
    return part;
  }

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
