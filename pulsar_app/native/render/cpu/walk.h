// The walk along a tile's list. For *_simd.cpp files only.
#pragma once

#include "common/interrupt.h"
#include "render/cpu/block_set.h"

namespace pulsar {
inline namespace PULSAR_ISA {

// Positions in the lists are unsigned and lanes are signed, so a tile counts from the start of its own list.
template <class Primitive>
class Walk {
  using Footprint = typename Primitive::Footprint;
  using Sample = typename Primitive::template Sample<Floats>;

 public:
  PULSAR_FN Walk(const Job& job, const Lists& lists, Tile tile)
      : job_(job),
        lists_(lists),
        tile_(tile),
        list_(lists.at(job, tile.view, tile.top, tile.left)),
        features_(job.features.of(tile.view)) {
    if (length() == 0) return;
    const Intrinsics lens = intrinsics_of(job, tile.view);
    for_blocks(job, tile, [&](Block block) {
      samples_[block.number] = Sample::through(job, lens, block.row(), block.column());
      open_.add(block.number), ++open_count_;
    });
  }

  PULSAR_FN int32_t length() const { return list_.end - list_.begin; }
  PULSAR_FN const Sample& sample(int64_t block) const { return samples_[block]; }
  PULSAR_FN const float* features_of(uint32_t index) const { return features_ + int64_t(index) * job_.channels; }
  PULSAR_FN Ints to_saved(Ints end) const { return moved(end, list_.begin); }
  PULSAR_FN Ints from_saved(Ints end) const { return moved(end, -list_.begin); }

  // The walk passes over a closed block, and ends once all are closed. Close each at most once.
  PULSAR_FN void close(int64_t block) { open_.remove(block), --open_count_; }

  // From now on `settle` moves the entries that are used to the front of the list, which spares later passes the rest.
  // A list that other tiles share stays as it is.
  PULSAR_FN void compact_list() { compacts_ = lists_.header->shift == kTileShift; }

  // Returns where later passes will find the entry that was just visited.
  PULSAR_FN int32_t settle(int32_t position, uint32_t index, bool is_used) {
    if (!compacts_) return position;
    lists_.ids[list_.begin + used_count_] = tile_.view * job_.primitives + index;
    position = used_count_, used_count_ += is_used;
    return position;
  }

  // Calls visit(candidate, index, blocks) for each of the first `count` entries that touches an open block.
  template <class Blend, class Visit>
  PULSAR_FN void for_entries(const Blend& blend, int32_t count, Visit visit) {
    constexpr int kRun = 64;
    const uint32_t first_id = tile_.view * job_.primitives;
    BlockSet trimmed;
    for (int32_t first = 0; first < count && open_count_; first += kRun) {
      if (first % 4096 == 4096 - kRun) check_interrupt();
      const uint32_t* const ids = lists_.ids + list_.begin + first;
      const int size = minimum(kRun, count - first);
      // They lie all over memory. In a loop of their own the misses overlap, those of the address translations too.
      Footprint footprints[kRun];
      for (int i = 0; i < size; ++i) footprints[i] = lists_.template footprint<Primitive>(ids[i]);
      for (int i = 0; i < size; ++i) __builtin_prefetch(features_of(ids[i] - first_id));

      for (int i = 0; i < size; ++i) {
        const Box box = footprints[i].box(job_);
        const int left = maximum(box.left - tile_.left, 0), right = minimum(box.right - tile_.left, kTileSide);
        const int top = maximum(box.top - tile_.top, 0), bottom = minimum(box.bottom - tile_.top, kTileSide);
        if (left >= right || top >= bottom) continue;
        TouchedBlocks blocks(open_, left, right, top, bottom);
        if (!blocks.any()) continue;
        if constexpr (!Primitive::kFillsBox) {
          if ((right - left) * (bottom - top) >= kLeastAreaToTrim) {
            trimmed = open_;
            trimmed.trim(footprints[i], tile_);
            blocks.look_in(trimmed);
          }
        }
        visit(Primitive::Candidate::of(job_, blend, tile_.view, footprints[i], first + i), ids[i] - first_id, blocks);
      }
    }
  }

 private:
  static constexpr int kLeastAreaToTrim = 300;  // pixels: in a smaller box there is too little to save

  // An end of 0 means no hit, wherever the list starts.
  static PULSAR_FN Ints moved(Ints end, uint32_t by) {
    return select(end == 0, end, Ints((RawInts)((RawBits)end.lanes + by)));
  }

  const Job& job_;
  const Lists lists_;
  const Tile tile_;
  const Range list_;
  const float* const features_;
  Sample samples_[kBlocks];
  BlockSet open_;
  int32_t open_count_ = 0, used_count_ = 0;
  bool compacts_ = false;
};

// What a tile's pixels saved, for the passes that go over the forward pass's hits again.
struct Replay {
  BlendState<Floats> states[kBlocks];
  Ints ends[kBlocks];
  int32_t end = 0;

  template <class Primitive>
  PULSAR_FN Replay(const Job& job, Tile tile, const Walk<Primitive>& walk, const SavedPixel* saved) {
    Ints latest = 0;
    for_blocks(job, tile, [&](Block block) {
      const int number = block.number;
      SavedBlock own = SavedBlock::load(block, saved);
      states[number].peak = own.peak, states[number].denominator = own.denominator;
      ends[number] = select(block.inside(), walk.from_saved(own.end), Ints(0));
      latest = maximum(latest, ends[number]);
    });
    for (int lane = 0; lane < kLanes; ++lane) end = maximum(end, latest.lanes[lane]);
  }

  PULSAR_FN Mask reaches(int64_t block, int32_t position) const { return ends[block] > position; }
  PULSAR_FN Mask ends_at(int64_t block, int32_t position) const { return ends[block] == position + 1; }
};

}  // namespace PULSAR_ISA
}  // namespace pulsar
