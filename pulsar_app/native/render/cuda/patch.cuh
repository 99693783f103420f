// On the GPU a warp takes a patch of 8 by 4 pixels and walks its bin's list, alone and without block barriers.
//
// It gathers the next 32 spheres that touch a pixel still at work. Each lane then has two roles: it is one pixel, with
// a bit for each of those spheres whose box holds it, and one sphere, with a bit for each pixel in its box. A lane
// visits only its own bits, so small spheres do not leave most of the warp idle.
#pragma once

#include "common/cuda.cuh"
#include "render/stages.h"

namespace pulsar {

struct Patch {
  static constexpr int kWidth = 8, kHeight = 4;
  // A block is a tile of only 8 by 8 pixels, since it holds its memory until its last warp ends.
  static constexpr int kTileShift = 3;
  static constexpr int kPerTile = 2, kThreads = kPerTile * kWarp;

  int view, top, left;
  int row, column;  // of this lane's pixel
  bool inside;
  int64_t pixel;

  __device__ Patch(const Job& job, int view, int top, int left)
      : view(view),
        top(top),
        left(left),
        row(top + threadIdx.x / kWidth),
        column(left + threadIdx.x % kWidth),
        inside(row < job.height && column < job.width),
        pixel(job.pixel(view, row, column)) {}

  // This warp's patch of a tile.
  static __device__ Patch in_tile(const Job& job, uint32_t tile) {
    const Bins tiles(job, kTileShift);
    const uint32_t tile_row = tile / tiles.columns;
    return Patch(job, tile_row / tiles.rows, (tile_row % tiles.rows * kPerTile + threadIdx.y) * kHeight,
                 tile % tiles.columns * kWidth);
  }

  __device__ Range list(const Job& job, const Lists& lists) const {
    return lists.at(job, view, min(top, job.height - 1), left);
  }

  __device__ Ray<float> ray(const Job& job) const { return Ray<float>::through(job, Lens::of(job, view), row, column); }

  // A bit for each lane whose pixel is in the box.
  __device__ uint32_t lanes_in(Box box) const {
    const int x0 = max(box.left - left, 0), x1 = min(box.right - left, kWidth);
    const int y0 = max(box.top - top, 0), y1 = min(box.bottom - top, kHeight);
    if (x0 >= x1 || y0 >= y1) return 0;
    const uint32_t columns = ((1u << x1) - (1u << x0)) * 0x01010101u;
    return columns & (kAllLanes << kWidth * y0) & (kAllLanes >> kWidth * (kHeight - y1));
  }
};

inline uint32_t tile_count(const Job& job) { return Bins(job, Patch::kTileShift).count(job); }

template <class Kernel, class... Arguments>
void launch_patches(const Cuda& cuda, Kernel kernel, dim3 grid, const Arguments&... arguments) {
  launch(cuda, kernel, grid, dim3(kWarp, Patch::kPerTile), arguments...);
}

// Bit j of lane i becomes bit i of lane j.
__device__ inline uint32_t transposed(uint32_t bits) {
  uint32_t low = 0xffff;
#pragma unroll
  for (int step = 16; step; step /= 2, low ^= low << step) {
    const uint32_t other = __shfl_xor_sync(kAllLanes, bits, step);
    bits = threadIdx.x & step ? (bits & ~low) | (other >> step & low) : (bits & low) | (other << step & ~low);
  }
  return bits;
}

__device__ inline int pop_lowest(uint32_t& bits) {
  const int lowest = __ffs(bits) - 1;
  bits &= bits - 1;
  return lowest;
}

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

class Walk {
  static constexpr int kLoadsInFlight = 4;  // for each lane, to hide the latency of long lists
  static constexpr int kQueueSize = 2 * kLoadsInFlight * kWarp;

 public:
  struct Shared {
    PerLane<Candidate> spheres;
    uint32_t queue[kQueueSize];  // a ring of list positions
  };

  int size = 0;         // of the batch
  uint32_t index = 0;   // as a sphere, if this lane is under `size`: its index
  uint32_t covered;     // as a sphere: the live pixels in its box
  uint32_t candidates;  // as a pixel: the spheres of the batch to test, in order

  __device__ Walk(const Job& job, const Lists& lists, const Patch& patch, Shared& shared, Range range)
      : lists_(lists), patch_(patch), shared_(shared), first_id_(patch.view * job.spheres), rest_(range) {}

  // Moves on to the next batch, for the lanes whose pixels are `live`. False if there is none.
  template <class Blend>
  __device__ bool next(const Blend& blend, bool live) {
    const uint32_t live_lanes = __ballot_sync(kAllLanes, live);
    if (!live_lanes) return false;
    __syncwarp();
    while (tail_ - head_ < kWarp && rest_.begin < rest_.end) fill_queue(live_lanes);
    size = min(tail_ - head_, kWarp);
    if (size == 0) return false;
    __syncwarp();

    covered = 0;
    if (holds_sphere()) {
      const uint32_t position = shared_.queue[(head_ + threadIdx.x) % kQueueSize], id = __ldg(lists_.words + position);
      const Footprint footprint = lists_.footprints[id];
      shared_.spheres.put(Candidate::of(blend, footprint, position));
      index = id - first_id_;
      covered = patch_.lanes_in(footprint.box) & live_lanes;
    }
    head_ += size;
    candidates = transposed(covered);
    __syncwarp();
    return true;
  }

  __device__ bool holds_sphere() const { return threadIdx.x < size; }
  __device__ Candidate sphere(int slot) const { return shared_.spheres[slot]; }
  __device__ Candidate last_sphere() const { return sphere(size - 1); }
  __device__ uint32_t index_of(const Candidate& sphere) const { return lists_.words[sphere.position] - first_id_; }

 private:
  __device__ void fill_queue(uint32_t live_lanes) {
    uint32_t ids[kLoadsInFlight];
    uint2 boxes[kLoadsInFlight];
    const auto position = [&](int load) { return rest_.begin + load * kWarp + threadIdx.x; };
    for (int load = 0; load < kLoadsInFlight; ++load)
      ids[load] = __ldg(lists_.words + min(position(load), rest_.end - 1));
    for (int load = 0; load < kLoadsInFlight; ++load) {
      boxes[load] = __ldg(reinterpret_cast<const uint2*>(&lists_.footprints[ids[load]].box));
    }
    for (int load = 0; load < kLoadsInFlight; ++load) {
      const bool wanted = position(load) < rest_.end && (patch_.lanes_in(bit_cast<Box>(boxes[load])) & live_lanes);
      const uint32_t wanting = __ballot_sync(kAllLanes, wanted);
      if (wanted) shared_.queue[(tail_ + __popc(wanting & ((1u << threadIdx.x) - 1))) % kQueueSize] = position(load);
      tail_ += __popc(wanting);
    }
    rest_.begin += kLoadsInFlight * kWarp;
  }

  const Lists lists_;
  const Patch& patch_;
  Shared& shared_;
  const uint32_t first_id_;
  Range rest_;  // of the list, not yet queued
  uint32_t head_ = 0, tail_ = 0;
};

// A pixel's trace, for the passes that go over the forward pass's hits again.
struct Retracing {
  BlendState<float> state;
  uint32_t end = 0;

  Retracing() = default;
  __device__ Retracing(const Patch& patch, const Trace* traces) {
    if (!patch.inside) return;
    const Trace trace = traces[patch.pixel];
    state.peak = trace.peak, state.denominator = trace.denominator, end = trace.end;
  }

  // The part of the range that some pixel of the patch reaches.
  __device__ Range reached(Range range) const {
    uint32_t most = end;
    for (int step = kWarp / 2; step; step /= 2) most = max(most, __shfl_xor_sync(kAllLanes, most, step));
    return {range.begin, min(range.end, most)};
  }

  __device__ bool reaches(const Candidate& sphere) const { return sphere.position < end; }
  __device__ bool ends_at(const Candidate& sphere) const { return sphere.position + 1 == end; }
};

}  // namespace pulsar
