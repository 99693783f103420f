// Sets of a tile's blocks. For *_simd.cpp files only.
#pragma once

#include "render/cpu/blocks.h"

namespace pulsar {
inline namespace PULSAR_ISA {

// A bit for each block, a byte a row. The spare rows let eight be read from any row.
struct BlockSet {
  static_assert(kBlocksAcross == 8 && kBlocks <= 256);
  uint8_t rows[kBlocksDown + 8] = {};

  PULSAR_FN void add(unsigned block) { rows[block / 8] |= 1 << block % 8; }
  PULSAR_FN void remove(unsigned block) { rows[block / 8] &= ~(1 << block % 8); }

  PULSAR_FN uint64_t eight_rows(int first) const {
    uint64_t bits;
    __builtin_memcpy(&bits, rows + first, sizeof(bits));
    return bits;
  }

  // Keeps those that the footprint's outline touches. A lane takes a row of blocks.
  template <class Footprint>
  PULSAR_FN void trim(const Footprint& footprint, Tile tile) {
    for (int first = 0; first < kBlocksDown; first += kLanes) {
      const Floats top = to_float((lane_numbers() + first) * kBlockHeight + tile.top);
      const Interval<Floats> span = footprint.span(Interval<Floats>{top + 0.5f, top + (kBlockHeight - 0.5f)});
      const auto edge = [&](Floats x, int rounding) {
        const Floats pixel = minimum(maximum(x + (0.5f - tile.left), Floats(0.f)), Floats(kTileSide));
        return 1 << (truncated(pixel).lanes + rounding) / kBlockWidth;
      };
      using Bytes = uint8_t __attribute__((vector_size(kLanes)));
      Bytes bytes;
      __builtin_memcpy(&bytes, rows + first, kLanes);
      bytes &= __builtin_convertvector(edge(span.high, kBlockWidth - 1) - edge(span.low, 0), Bytes);
      __builtin_memcpy(rows + first, &bytes, kLanes);
    }
  }
};

// Those of a set's blocks that touch some pixels of the tile.
class TouchedBlocks {
 public:
  PULSAR_FN TouchedBlocks(const BlockSet& blocks, unsigned left, unsigned right, unsigned top, unsigned bottom)
      : blocks_(&blocks),
        columns_(((2u << (right - 1) / kBlockWidth) - (1u << left / kBlockWidth)) * 0x0101010101010101u),
        first_row_(top / kBlockHeight),
        last_row_((bottom - 1) / kBlockHeight) {}

  PULSAR_FN void look_in(const BlockSet& blocks) { blocks_ = &blocks; }

  PULSAR_FN bool any() const {
    uint64_t merged = from_row(first_row_);
    for (int64_t row = first_row_ + 8; row <= last_row_; row += 8) merged |= from_row(row);
    return merged;
  }

  // One loop over bits mispredicts far less than loops over rows and columns.
  template <class Body>
  PULSAR_FN void for_each(Body body) const {
    int64_t row = first_row_;
    do {
      for (uint64_t bits = from_row(row); bits; bits &= bits - 1) body(row * kBlocksAcross + __builtin_ctzll(bits));
    } while ((row += 8) <= last_row_);
  }

 private:
  PULSAR_FN uint64_t from_row(int64_t row) const {
    return blocks_->eight_rows(row) & columns_ >> 8 * maximum<int64_t>(row + 7 - last_row_, 0);
  }

  const BlockSet* blocks_;
  uint64_t columns_;
  int64_t first_row_, last_row_;
};

}  // namespace PULSAR_ISA
}  // namespace pulsar
