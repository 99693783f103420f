// A list that holds a large share of all pairs, as when a whole cloud is far away, would leave the GPU to a few warps.
// Such a crowded list is cut into pieces, and each piece has warps of its own.
//
// Pieces are at least `piece_length` long, so at most one starts in each such stretch of the lists' words, or slot.
// That numbers the pieces without a pass to find them.
#pragma once

#include <thrust/binary_search.h>
#include <thrust/execution_policy.h>

#include "render/cuda/patch.cuh"

namespace pulsar {

struct Pieces {
  Range list;
  uint32_t length;
  int count;  // 1 unless the list is crowded

  __device__ Range at(int number) const {
    const uint32_t begin = list.begin + number * length;
    return {begin, number + 1 == count ? list.end : begin + length};
  }
};

// One warp's work.
struct Piece {
  Patch patch;
  Pieces pieces;
  int number;
  bool exists;
};

class Crowds {
 public:
  void* scratch = nullptr;  // for each slot, pixel and part of the channels: the sums over the piece alone

  Crowds() = default;  // none

  Crowds(const Job& job, const Lists& lists) {
    if (job.spheres < kFewestSpheres) return;
    piece_length_ = greater<int64_t>(kShortestPiece, ceil_div(lists.length, kMostSlots));
    slots_ = lists.length / piece_length_;
  }

  PULSAR_FN uint32_t blocks() const { return slots_ * kTilesAcross * kTilesAcross; }
  int64_t sums_count(int parts) const { return int64_t(slots_) * kSide * kSide * parts; }

  __device__ Pieces pieces_of(const Lists& lists, Range list) const {
    const bool crowded =
        slots_ > 0 && list.end - list.begin >= kFewestPieces * piece_length_ && lists.words[0] <= kCoarsestShift;
    return {list, piece_length_, crowded ? int((list.end - list.begin) / piece_length_) : 1};
  }

  template <class Sums>
  __device__ Sums& sums(const Patch& patch, Range piece) const {
    const int64_t slot = piece.begin / piece_length_ * gridDim.y + blockIdx.y;
    return static_cast<Sums*>(scratch)[(slot * kSide + patch.row % kSide) * kSide + patch.column % kSide];
  }

  // For the first blocks() blocks: the piece that starts in this block's slot, if any.
  __device__ Piece own_piece(const Job& job, const Lists& lists) const {
    const uint32_t slot = blockIdx.x % slots_, tile = blockIdx.x / slots_, last = (slot + 1) * piece_length_ - 1;
    const Bins bins(job, lists.words[0]);
    const uint32_t* const starts = lists.words + 1;
    const uint32_t after = thrust::upper_bound(thrust::seq, starts, starts + bins.count(job), last) - starts;
    const uint32_t bin = max(after, 1u) - 1, bin_row = bin / bins.columns;

    const int down = (tile / kTilesAcross * Patch::kPerTile + threadIdx.y) * Patch::kHeight;
    const int across = tile % kTilesAcross * Patch::kWidth, side = 1 << bins.shift;
    const Patch patch(job, bin_row / bins.rows, bin_row % bins.rows * side + down, bin % bins.columns * side + across);
    const Pieces pieces = pieces_of(lists, {starts[bin], starts[bin + 1]});
    const int number = (last - pieces.list.begin) / piece_length_;
    return {patch, pieces, number, after > 0 && pieces.count > 1 && number < pieces.count && max(down, across) < side};
  }

  // For the blocks after those, one a tile: its list, unless that is crowded.
  __device__ Piece own_whole_list(const Job& job, const Lists& lists) const {
    const Patch patch = Patch::in_tile(job, blockIdx.x - blocks());
    const Pieces pieces = pieces_of(lists, patch.list(job, lists));
    return {patch, pieces, 0, pieces.count == 1};
  }

 private:
  static constexpr int kFewestSpheres = 1 << 15;  // with fewer, the worst crowd is brief and the extra launch is not
  // Short pieces are quick to walk, but a pixel goes through their sums one by one, and every slot costs blocks.
  static constexpr int kShortestPiece = 1024, kMostSlots = 1024;
  static constexpr int kFewestPieces = 4;   // pieces cannot stop early, so a split must buy this much
  static constexpr int kCoarsestShift = 4;  // coarser bins mean large spheres, which keep many warps busy as it is
  static constexpr int kSide = 1 << kCoarsestShift, kTilesAcross = kSide / Patch::kWidth;

  uint32_t piece_length_ = 0, slots_ = 0;
};

}  // namespace pulsar
