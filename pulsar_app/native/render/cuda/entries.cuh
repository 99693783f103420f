// The key of a list's entry. Its low bits are one more than the bin, which is all that the sort reads. The rest hold
// the part of the bin that the footprint's box covers, so that a warp can pass over an entry without fetching the
// footprint from wherever it lies. That part is rounded out to a grid of cells, 16 by 16 unless bins are very many.
#pragma once

#include "render/cuda/patch.cuh"

namespace pulsar {

struct EntryKeys {
  static constexpr int kMostEdgeBits = Bins::kFinestShift;
  enum Edge { kLeft, kRight, kTop, kBottom, kEdges };

  int bin_bits, edge_bits;

  __device__ uint32_t bin_part(uint32_t key) const { return key & ((1u << bin_bits) - 1); }
  __device__ int first_bit(int edge) const { return bin_bits + edge * edge_bits; }

  static PULSAR_FN EntryKeys of(const Lists& lists) {
    return {lists.bin_bits, minimum((32 - lists.bin_bits) / kEdges, int(kMostEdgeBits))};
  }

  // A box of pixels as its first and last cells, in the whole image.
  __device__ Box cells(Box box, int shift) const {
    const auto cell = [&](int pixel) { return uint16_t(pixel >> (shift - edge_bits)); };
    return {cell(box.left), cell(box.right - 1), cell(box.top), cell(box.bottom - 1)};
  }

  // The cells must touch the bin.
  __device__ uint32_t make(uint32_t bin, int row, int column, Box cells) const {
    const int x = column << edge_bits, y = row << edge_bits, last = (1 << edge_bits) - 1;
    return (bin + 1) | max(cells.left - x, 0) << first_bit(kLeft) | min(cells.right - x, last) << first_bit(kRight) |
           max(cells.top - y, 0) << first_bit(kTop) | uint32_t(min(cells.bottom - y, last)) << first_bit(kBottom);
  }
};

// Tells which pixels of a patch are within an entry's edges. The lanes hold a table of the answer for each edge.
class EdgeTables {
 public:
  template <class Patch>
  __device__ EdgeTables(const Lists& lists, const Patch& patch) : keys_(EntryKeys::of(lists)) {
    const int shift = lists.header->shift, cell = 1 << (shift - keys_.edge_bits);
    const int in_bin = (threadIdx.x & ((1 << keys_.edge_bits) - 1)) * cell;
    const int x = (patch.left >> shift << shift) + in_bin, y = (patch.top >> shift << shift) + in_bin;
    within_[EntryKeys::kLeft] = patch.lanes_from(x), within_[EntryKeys::kRight] = patch.lanes_left_of(x + cell);
    within_[EntryKeys::kTop] = ~patch.lanes_above(y), within_[EntryKeys::kBottom] = patch.lanes_above(y + cell);
  }

  // Every lane must call it. The tables repeat along the warp, so the bits above an edge's own do no harm.
  __device__ uint32_t lanes_within(uint32_t key) const {
    uint32_t lanes = kAllLanes;
#pragma unroll
    for (int edge = 0; edge < EntryKeys::kEdges; ++edge) {
      lanes &= __shfl_sync(kAllLanes, within_[edge], key >> keys_.first_bit(edge));
    }
    return lanes;
  }

 private:
  EntryKeys keys_;
  uint32_t within_[EntryKeys::kEdges];
};

}  // namespace pulsar
