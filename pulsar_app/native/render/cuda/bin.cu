// Two narrow sorts: the spheres by their keys, then their pairs with bins, stably, by bin. Each sorts only the bits
// that are in use.
#include <thrust/binary_search.h>
#include <thrust/execution_policy.h>

#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

#include "render/cuda/patch.cuh"

namespace pulsar {
namespace {

constexpr int kThreads = 256;
constexpr double kScanCost = 0.15;  // see Census::cheapest_bins

struct IsKept {
  __device__ bool operator()(uint64_t item) const { return item != Projected::kLeftOut; }
};

constexpr int kRun = 8;  // pairs for each thread: one search, and one whole sector of each array

struct alignas(16) Run {
  uint32_t at[kRun];
};

struct Pairs {
  uint32_t *bins, *ids;
};

__global__ void count_pairs(const uint64_t* order, uint32_t spheres, const Footprint* footprints, int shift,
                            Box* touched, uint32_t* counts) {
  const int64_t rank = thread_index();
  if (rank >= spheres) return;
  const Box box = Bins::touched(footprints[order[rank] >> 32].box, shift);
  touched[rank] = box, counts[rank] = box.area();
}

// Each thread emits the same number of pairs, so that a huge sphere is no one thread's burden. The arrays have room
// for a whole last run.
__global__ void emit_pairs(const uint64_t* order, uint32_t spheres, const Box* touched, const uint32_t* ends,
                           uint32_t pairs, Bins bins, uint32_t spheres_per_view, Pairs out) {
  const int64_t first = thread_index() * kRun;
  if (first >= pairs) return;
  uint32_t rank = thrust::upper_bound(thrust::seq, ends, ends + spheres, uint32_t(first)) - ends;
  Box box = touched[rank];
  uint32_t id = order[rank] >> 32, view = id / spheres_per_view;
  const uint32_t emitted = first - (ends[rank] - box.area()), width = box.right - box.left;
  int row = box.top + emitted / width, column = box.left + emitted % width;

  Run run_bins, run_ids;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    run_bins.at[i] = bins.at(view, row, column), run_ids.at[i] = id;
    if (++column < box.right) continue;
    if (++row == box.bottom && ++rank < spheres) {
      box = touched[rank], id = order[rank] >> 32, view = id / spheres_per_view, row = box.top;
    }
    column = box.left;
  }
  *reinterpret_cast<Run*>(out.bins + first) = run_bins;
  *reinterpret_cast<Run*>(out.ids + first) = run_ids;
}

__global__ void find_starts(const uint32_t* sorted_bins, uint32_t pairs, uint32_t count, int shift, uint32_t* words) {
  const int64_t bin = thread_index();
  if (bin > count) return;
  if (bin == 0) words[0] = shift;
  const uint32_t before =
      thrust::lower_bound(thrust::seq, sorted_bins, sorted_bins + pairs, uint32_t(bin)) - sorted_bins;
  words[1 + bin] = Lists::first_position(count) + before;
}

// The most scratch that any of these calls of CUB needs. Given none, each only reports its size.
template <class... Call>
size_t most_scratch(Call... calls) {
  const auto bytes_for = [](auto call) {
    size_t bytes = 0;
    check(call(nullptr, bytes));
    return bytes;
  };
  return std::max({bytes_for(calls)...});
}

}  // namespace

Lists bin_spheres(const Cuda& cuda, const Job& job, const Footprint* footprints, const Projected& projected,
                  Memory& memory) {
  const Census& census = projected.census;
  const Bins bins = census.cheapest_bins(job, Patch::kTileShift, kScanCost);
  const uint32_t count = bins.count(job), spheres = census.spheres, pairs = census.pairs_at(bins.shift);
  const int bin_bits = 32 - __builtin_clz((count - 1) | 1);

  cub::DoubleBuffer<uint64_t> order(projected.order, nullptr);
  Box* touched = nullptr;
  uint32_t *selected = nullptr, *ends = nullptr;
  Pairs emitted{}, sorted{};
  const auto compact = [&](void* scratch, size_t& bytes) {
    if (spheres == job.ids()) return cudaSuccess;
    return cub::DeviceSelect::If(scratch, bytes, order.Current(), selected, job.ids(), IsKept(), cuda.stream);
  };
  const auto sort_spheres = [&](void* scratch, size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, order, spheres, 0, census.key_bits(), cuda.stream);
  };
  const auto sum_counts = [&](void* scratch, size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, ends, ends, spheres, cuda.stream);
  };
  const auto sort_pairs = [&](void* scratch, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, emitted.bins, sorted.bins, emitted.ids, sorted.ids, pairs, 0,
                                           bin_bits, cuda.stream);
  };

  size_t bytes = most_scratch(compact, sort_spheres, sum_counts, sort_pairs);
  char* scratch;
  std::tie(scratch, selected, order.d_buffers[1], touched, ends, emitted.bins, emitted.ids, sorted.bins) = memory.take(
      Array<char>{int64_t(bytes)}, Array<uint32_t>{1}, Array<uint64_t>{spheres}, Array<Box>{spheres},
      Array<uint32_t>{spheres}, Array<uint32_t>{pairs + kRun}, Array<uint32_t>{pairs + kRun}, Array<uint32_t>{pairs});
  uint32_t* const words = memory.result(Lists::first_position(count) + pairs);
  sorted.ids = words + Lists::first_position(count);

  check(compact(scratch, bytes));
  check(sort_spheres(scratch, bytes));
  launch(cuda, count_pairs, ceil_div(spheres, kThreads), kThreads, order.Current(), spheres, footprints, bins.shift,
         touched, ends);
  check(sum_counts(scratch, bytes));
  launch(cuda, emit_pairs, ceil_div(pairs, kThreads * kRun), kThreads, order.Current(), spheres, touched, ends, pairs,
         bins, job.spheres, emitted);
  check(sort_pairs(scratch, bytes));
  launch(cuda, find_starts, ceil_div(count + 1, kThreads), kThreads, sorted.bins, pairs, count, bins.shift, words);
  return {footprints, words, Lists::first_position(count) + pairs};
}

}  // namespace pulsar
