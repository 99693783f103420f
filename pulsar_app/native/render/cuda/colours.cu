// Reading harmonics takes bandwidth and little else, and binning hardly any. So this runs beside the binning, in the
// few warps that it leaves room for.
#include "render/cuda/bin.cuh"
#include "render/maths/colour.h"

namespace pulsar {
namespace {

constexpr int kThreads = 128, kRegisters = 64;
constexpr int kSteps = 8;  // each thread's primitives

template <int kTerms>
__global__ void __launch_bounds__(kThreads, (1 << 16) / (kThreads * kRegisters))
    colours_kernel(Job job, uint32_t blocks_per_view, const uint32_t* keys, float* colours) {
  constexpr int kFloats = 3 * kTerms;
  const int view = blockIdx.x / blocks_per_view;
  const uint32_t first = blockIdx.x % blocks_per_view * (kThreads * kSteps) + threadIdx.x;
  const int64_t first_id = int64_t(view) * job.primitives;
  const float* const rows = job.features.of(view);
  uint32_t wanted = 0;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const uint32_t index = first + step * kThreads;
    wanted |= (index < uint32_t(job.primitives) && (!keys || keys[first_id + index] != kNoKey)) << step;
  }
  while (wanted) {
    const uint32_t index = first + (__ffs(wanted) - 1) * kThreads;
    wanted &= wanted - 1;
    const float* const row = rows + int64_t(index) * kFloats;
    alignas(16) float own[kFloats];
    if (kFloats % 4 == 0 && reinterpret_cast<uintptr_t>(row) % sizeof(float4) == 0) {
#pragma unroll
      for (int i = 0; i < kFloats / 4; ++i)
        reinterpret_cast<float4*>(own)[i] = __ldcs(reinterpret_cast<const float4*>(row) + i);
    } else {
#pragma unroll
      for (int i = 0; i < kFloats; ++i) own[i] = __ldcs(row + i);
    }
    store_vec3(colours + 3 * (first_id + index), harmonic_colour<kTerms>(job, view, index, own));
  }
  if (blockIdx.x == gridDim.x - 1) wait_for_previous_kernel();
}

}  // namespace

void evaluate_colours(const Cuda& cuda, const Job& job, const uint32_t* keys, float* colours) {
  const uint32_t blocks_per_view = ceil_div(job.primitives, kThreads * kSteps);
  shading::with_terms(job.harmonic_terms, [&](auto terms) {
    launch_early(cuda, colours_kernel<decltype(terms)::value>, job.views * blocks_per_view, kThreads, job,
                 blocks_per_view, keys, colours);
  });
}

}  // namespace pulsar
