// A list that holds a large share of all pairs, as when a whole cloud is far away, would leave the GPU to a few warps.
// Such a list is cut into segments, and each segment has warps of its own.
//
// Segments are at least header.segment_length long, so at most one starts in each such stretch of the lists, or slot.
// That numbers the segments without a pass to find them.
#pragma once

#include "render/cuda/channels.cuh"
#include "render/cuda/order.cuh"

namespace pulsar {

struct SplitList {
  Range whole;
  uint32_t length;
  int count;  // of its segments: 1 unless it is cut

  __device__ Range segment(int number) const {
    const uint32_t begin = whole.begin + number * length;
    return {begin, number + 1 == count ? whole.end : begin + length};
  }
};

// One warp's work.
struct Segment {
  Patch patch;
  SplitList list;
  int number;
  bool exists;

  __device__ Range range() const { return list.segment(number); }
};

class Segments {
 public:
  static constexpr int kFewestInList = 4;  // segments cannot stop early, so a cut must buy this much

  void* scratch = nullptr;  // for each slot, pixel and part of the channels: the sums over the segment alone

  Segments() = default;  // none

  explicit Segments(const Job& job) {
    if (job.primitives < kFewestPrimitives || job.depth_limit.data) return;
    slots_ = minimum<int64_t>(kMostSlots, job.ids() / (kIdsPerSlot * minimum(channel_parts(job), 2)));
  }

  PULSAR_FN uint32_t blocks() const { return slots_ * kTilesInBin; }
  int64_t sums_count(int parts) const { return int64_t(slots_) * kSide * kSide * parts; }

  // How long the segments would be, or 0 if no list may be cut.
  __device__ uint32_t length_for(uint32_t pairs, int shift) const {
    return slots_ > 0 && shift == kShift ? max(uint32_t(kShortest), (pairs + slots_ - 1) / slots_) : 0;
  }

  __device__ SplitList split(const Lists& lists, Range list) const {
    const uint32_t length = slots_ > 0 ? lists.header->segment_length : 0, size = list.end - list.begin;
    return {list, length, length > 0 && size >= kFewestInList * length ? int(size / length) : 1};
  }

  // Those of the lane's first pixel, which the others follow.
  template <class Sums, class Patch>
  __device__ Sums* sums(const Patch& patch, const SplitList& list, int number) const {
    const int64_t slot = int64_t(list.segment(number).begin / list.length) * gridDim.y + blockIdx.y;
    return static_cast<Sums*>(scratch) + (slot * kSide + patch.row % kSide) * kSide + patch.column % kSide;
  }

  // For the first blocks() blocks: the segment that starts in this block's slot, if any.
  __device__ Segment own_segment(const Job& job, const Lists& lists) const {
    const uint32_t length = lists.header->segment_length;
    if (length == 0) return {Patch(job, 0, 0, 0), {}, 0, false};
    const uint32_t slot = blockIdx.x % slots_, tile = blockIdx.x / slots_, last = (slot + 1) * length - 1;
    const uint32_t* const starts = lists.starts;
    const uint32_t bin =
        first_where(0, Bins(job, kShift).count(job), [&](uint32_t at) { return starts[at] > last; }) - 1;
    const SplitList list = split(lists, {starts[bin], starts[bin + 1]});
    const int number = (last - list.whole.begin) / length;
    return {Patch::in_bin(job, bin, tile), list, number, list.count > 1 && number < list.count};
  }

  // A tile's list, unless that is cut.
  __device__ Segment whole_list(const Lists& lists, const Turn<Patch>& turn) const {
    const SplitList list = split(lists, turn.list);
    return {turn.patch, list, 0, turn.exists && list.count == 1};
  }

 private:
  // With fewer, the longest list is brief and the extra launch is not.
  static constexpr int kFewestPrimitives = 1 << 15;
  // Short segments are quick to walk, but a pixel goes through their sums one by one, and every slot costs memory.
  static constexpr uint32_t kShortest = 1024;
  static constexpr int kMostSlots = 1024, kIdsPerSlot = 512;
  static constexpr int kShift =
      Bins::kFinestShift;  // coarser bins mean large footprints, which keep many warps busy as it is
  static constexpr int kSide = 1 << kShift;

  uint32_t slots_ = 0;
};

}  // namespace pulsar
