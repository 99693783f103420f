// A warp's walk along its bin's list.
//
// It gathers a batch: the next 32 footprints that touch a pixel still at work. Each lane then has two roles. It is a
// pixel or two, with a bit for each footprint of the batch that covers them, and one footprint, with a bit for each
// lane that it covers. A lane visits only its own bits, so small footprints do not leave most of the warp idle.
#pragma once

#include "render/cuda/entries.cuh"
#include "render/cuda/footprints.cuh"
#include "render/cuda/lanes.cuh"

namespace pulsar {

template <class Candidate>
struct WalkMemory {
  static constexpr int kLoadsInFlight = 3;  // for each lane, to hide the latency of long lists
  static constexpr int kQueueSize = (kLoadsInFlight + 1) * kWarp;

  struct alignas(8) Queued {
    uint32_t position, id;
  };

  PerLane<Candidate> batch;  // from the last slot down
  Queued queue[kQueueSize];  // a ring
};

template <class Blend, class Patch = pulsar::Patch>
class Walk {
  using Primitive = typename Blend::Primitive;
  using Candidate = typename Primitive::Candidate;

 public:
  using Shared = WalkMemory<Candidate>;

  uint32_t index = 0;  // as a footprint: its primitive
  uint32_t covered;    // as a footprint: the live pixels that it may hit
  uint32_t covering;   // as a pixel: the slots of the batch to test, highest first

  __device__ Walk(const Job& job, const Blend& blend, const Lists& lists, const Patch& patch, Shared& shared,
                  Range range)
      : job_(job), blend_(blend), lists_(lists), patch_(patch), shared_(shared), edges_(lists, patch), rest_(range) {}

  // Moves on to the next batch, for the lanes whose pixels are `live`. False if there is none. Each lane
  // calls also_load(index), whose loads then wait together with the footprint's.
  template <class Load>
  __device__ bool next(bool live, Load also_load) {
    const uint32_t live_lanes = __ballot_sync(kAllLanes, live);
    if (!live_lanes) return false;
    __syncwarp();
    while (tail_ - head_ < kWarp && rest_.begin < rest_.end) fill_queue(live_lanes);
    const uint32_t size = min(tail_ - head_, uint32_t(kWarp));
    if (size == 0) return false;
    __syncwarp();

    // Lanes past the end of the batch repeat its last footprint, and cover nothing.
    const uint32_t in_batch = kWarp - 1 - threadIdx.x;
    const auto entry = shared_.queue[(head_ + min(in_batch, size - 1)) % kQueueSize];
    const auto footprint = load_footprint<Primitive>(lists_, entry.id);
    index = entry.id - first_id();
    also_load(index);
    head_ += size;
    shared_.batch.put(Candidate::of(job_, blend_, patch_.view, footprint, entry.position));
    covered = patch_.template lanes_covered<Primitive>(job_, footprint) & (in_batch < size ? live_lanes : 0);
    covering = transposed(covered);
    __syncwarp();
    return true;
  }

  __device__ bool next(bool live) {
    return next(live, [](uint32_t) {});
  }

  __device__ Candidate candidate(int slot) const { return shared_.batch[slot]; }
  __device__ Candidate last_candidate() const { return candidate(0); }
  __device__ uint32_t index_of(const Candidate& candidate) const {
    return lists_.entries[candidate.position].id - first_id();
  }

 private:
  static constexpr int kLoadsInFlight = Shared::kLoadsInFlight, kQueueSize = Shared::kQueueSize;

  __device__ uint32_t first_id() const { return patch_.view * job_.primitives; }

  __device__ void fill_queue(uint32_t live_lanes) {
    ListEntry entries[kLoadsInFlight];
    const auto position = [&](int load) { return rest_.begin + load * kWarp + threadIdx.x; };
#pragma unroll
    for (int load = 0; load < kLoadsInFlight; ++load) {
      const uint32_t at = min(position(load), rest_.end - 1);
      entries[load] = bit_cast<ListEntry>(__ldg(reinterpret_cast<const uint2*>(lists_.entries + at)));
    }
#pragma unroll
    for (int load = 0; load < kLoadsInFlight; ++load) {
      const bool wanted = ((edges_.lanes_within(entries[load].key) & live_lanes) != 0) & (position(load) < rest_.end);
      const uint32_t wanting = __ballot_sync(kAllLanes, wanted);
      const uint32_t place = tail_ + __popc(wanting & ((1u << threadIdx.x) - 1));
      if (wanted) shared_.queue[place % kQueueSize] = {position(load), entries[load].id};
      tail_ += __popc(wanting);
    }
    rest_.begin += kLoadsInFlight * kWarp;
  }

  const Job& job_;
  const Blend& blend_;
  const Lists& lists_;
  const Patch& patch_;
  Shared& shared_;
  const EdgeTables edges_;
  Range rest_;  // of the list, not yet queued
  uint32_t head_ = 0, tail_ = 0;
};

// What a pixel saved, for the passes that go over the forward pass's hits again.
struct Replay {
  BlendState<float> state;
  uint32_t end = 0;

  Replay() = default;
  __device__ Replay(const Patch& patch, const SavedPixel* all) {
    if (!patch.inside) return;
    const SavedPixel saved = all[patch.pixel];
    state.peak = saved.peak, state.denominator = saved.denominator, end = saved.end;
  }

  // The part of the range that some pixel of the patch reaches.
  __device__ Range reached(Range range) const {
    uint32_t most = end;
    for (int step = kWarp / 2; step; step /= 2) most = max(most, __shfl_xor_sync(kAllLanes, most, step));
    return {range.begin, min(range.end, most)};
  }

  __device__ bool reaches(uint32_t position) const { return position < end; }
  __device__ bool ends_at(uint32_t position) const { return position + 1 == end; }
};

}  // namespace pulsar
