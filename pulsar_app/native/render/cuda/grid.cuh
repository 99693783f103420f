// Kernels whose blocks all run at once, so that they can wait for each other. One launch then does the work of many,
// and decides on the device how many steps it takes.
#pragma once

#include <cooperative_groups.h>

#include <cub/block/block_scan.cuh>

#include "common/cuda.cuh"
#include "render/lists.h"

namespace pulsar {

struct Grid {
  static constexpr int kThreads = 512, kWarps = kThreads / kWarp, kBlocksPerMultiprocessor = 2;
  static constexpr int kMostBlocks = kThreads;  // so that one block can sum over them all

  using Scan = cub::BlockScan<uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;

  // What any block wrote before it, all can read after it, though not through __ldg.
  static __device__ void wait() { cooperative_groups::this_grid().sync(); }

  // Blocks share out items in consecutive chunks of this length. The last blocks may get none.
  static __device__ uint32_t chunk_length(uint32_t count) {
    return (count - 1) / (gridDim.x * kThreads) * kThreads + kThreads;
  }

  static __device__ Range own_chunk(uint32_t count) {
    const uint32_t length = chunk_length(count), begin = min(blockIdx.x * length, count);
    return {begin, min(begin + length, count)};
  }

  // The sum over the block's earlier threads. Every thread must call it, with a barrier between two calls.
  static __device__ uint32_t sum_before(uint32_t own, uint32_t& total) {
    __shared__ Scan::TempStorage storage;
    Scan(storage).ExclusiveSum(own, own, total);
    return own;
  }

  template <class... Parameters>
  static void launch(const Cuda& cuda, void (*kernel)(Parameters...), Parameters... arguments) {
    int multiprocessors, each;
    check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, cuda.index));
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, kThreads, 0));
    void* addresses[] = {&arguments...};
    const int blocks = minimum(multiprocessors * minimum(each, +kBlocksPerMultiprocessor), +kMostBlocks);
    check(cudaLaunchCooperativeKernel(reinterpret_cast<const void*>(kernel), blocks, kThreads, addresses, 0,
                                      cuda.stream));
  }
};

}  // namespace pulsar
