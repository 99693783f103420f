// The order in which blocks take tiles. Along an object's outline the lists are many times as long as elsewhere, and a
// warp that came to one late would finish alone. So the tiles of long lists go first, and the others follow row by row.
#pragma once

#include "render/cuda/patch.cuh"

namespace pulsar {

// One warp's work.
template <class Patch>
struct Turn {
  Patch patch;
  Range list;
  bool exists;
};

class TileOrder {
 public:
  TileOrder() = default;  // row by row

  TileOrder(const Job& job, const Lists& lists)
      : most_long_(lists.long_bins ? Bins(job, kShift).count(job) / Lists::kBinsPerLong : 0) {}

  // The most tiles that may go first.
  uint32_t most_first() const { return most_long_ * kTilesInBin; }

  // A long list has more than kBinsPerLong times the mean length, so no more can be long than there is room for.
  __device__ uint32_t long_length(const Job& job, Bins bins, uint32_t pairs) const {
    if (most_long_ == 0 || bins.shift != kShift) return ~0u;
    return max(uint64_t(kShortestLong), uint64_t(pairs) * Lists::kBinsPerLong / bins.count(job) + 1);
  }

  __device__ uint32_t first_count(const Lists& lists) const {
    return most_long_ ? lists.header->long_count * kTilesInBin : 0;
  }

  __device__ Turn<Patch> first(const Job& job, const Lists& lists, uint32_t number) const {
    const uint32_t bin = lists.long_bins[number / kTilesInBin];
    return {Patch::in_bin(job, bin, number % kTilesInBin), {lists.starts[bin], lists.starts[bin + 1]}, true};
  }

  template <class Patch>
  __device__ Turn<Patch> other(const Job& job, const Lists& lists, uint32_t tile) const {
    const uint32_t tiles = Bins(job, kTileShift).count(job);
    const Patch patch = Patch::in_tile(job, min(tile, tiles - 1));
    const Range list = patch.list(job, lists);
    return {patch, list, tile < tiles && (most_long_ == 0 || list.end - list.begin < lists.header->long_length)};
  }

 private:
  static constexpr int kShift = Bins::kFinestShift;  // coarser bins mean large footprints, which soon fill a pixel
  static constexpr uint32_t kShortestLong = 128;

  uint32_t most_long_ = 0;
};

}  // namespace pulsar
