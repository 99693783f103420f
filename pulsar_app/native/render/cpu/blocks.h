// A tile as blocks of pixels, one pixel a vector lane, and the walk along its list. For *_simd.cpp files only.
#pragma once

#include "common/simd.h"
#include "render/cpu/tiles.h"

namespace pulsar {
inline namespace PULSAR_ISA {

// As square as the lanes allow, since spheres are round.
constexpr int kBlockWidth = 4, kBlockHeight = kLanes / kBlockWidth;
constexpr int kBlocksAcross = kTileSide / kBlockWidth, kBlocks = kTilePixels / kLanes;
static_assert(kLanes <= kMostLanes);

// Where each lane's pixel is, in a block with this corner.
PULSAR_FN Floats lane_rows(int top) {
  Floats rows = 0.f;
  for (int lane = 0; lane < kLanes; ++lane) rows.lanes[lane] = lane / kBlockWidth;
  return rows + float(top);
}

PULSAR_FN Floats lane_columns(int left) {
  Floats columns = 0.f;
  for (int lane = 0; lane < kLanes; ++lane) columns.lanes[lane] = lane % kBlockWidth;
  return columns + float(left);
}

// One pixel of a tile.
struct Spot {
  int block, lane, row, column;
  int64_t pixel;
};

// A bit for each block, a byte a row. One loop over bits mispredicts far less than loops over rows and columns.
struct BlockSet {
  static constexpr int kWords = kBlocks / 64, kRowsPerWord = 8;
  static_assert(kBlocksAcross == 8);
  uint64_t words[kWords];

  // Those that touch these pixels of the tile.
  PULSAR_FN BlockSet within(unsigned left, unsigned right, unsigned top, unsigned bottom) const {
    const uint64_t columns = ((2u << (right - 1) / kBlockWidth) - (1u << left / kBlockWidth)) * 0x0101010101010101u;
    const uint64_t rows = (uint64_t(2) << (bottom - 1) / kBlockHeight) - (uint64_t(1) << top / kBlockHeight);
    BlockSet result;
    for (int i = 0; i < kWords; ++i) {
      // Spreads the word's eight row bits over its bytes.
      const uint64_t own = ((rows >> kRowsPerWord * i) & 0xff) * 0x0101010101010101u & 0x8040201008040201u;
      result.words[i] = words[i] & columns & ((own + 0x7f7f7f7f7f7f7f7fu) >> 7 & 0x0101010101010101u) * 0xff;
    }
    return result;
  }

  PULSAR_FN bool any() const {
    uint64_t merged = 0;
    for (const uint64_t word : words) merged |= word;
    return merged;
  }

  template <class Body>
  PULSAR_FN void for_each(Body body) const {
    for (int i = 0; i < kWords; ++i) {
      for (uint64_t bits = words[i]; bits; bits &= bits - 1) body(64 * i + __builtin_ctzll(bits));
    }
  }
};

// Positions in the lists are unsigned and lanes are signed, so a tile counts from the start of its own list.
class Blocks {
 public:
  PULSAR_FN Blocks(const Job& job, const Lists& lists, Tile tile)
      : job_(job), lists_(lists), tile_(tile), list_(lists.at(job, tile.view, tile.top, tile.left)) {
    const Lens lens = Lens::of(job, tile.view);
    for (int block = 0; block < kBlocks && length() > 0; ++block) {
      const Floats row = lane_rows(top_of(block)), column = lane_columns(left_of(block));
      rays_[block] = Ray<Floats>::through(job, lens, row, column);
      inside_[block] = row < float(job.height) && column < float(job.width);
      open_.words[block / 64] |= uint64_t(any(inside_[block])) << block % 64;
    }
  }

  PULSAR_FN int32_t length() const { return list_.end - list_.begin; }
  PULSAR_FN const Ray<Floats>& ray(int block) const { return rays_[block]; }
  PULSAR_FN Mask inside(int block) const { return inside_[block]; }
  PULSAR_FN uint32_t to_trace(int32_t end) const { return end ? list_.begin + end : 0; }
  PULSAR_FN int32_t from_trace(uint32_t end) const { return end ? end - list_.begin : 0; }

  // The walk passes over a closed block, and ends once all are closed.
  PULSAR_FN void close(int block) { open_.words[block / 64] &= ~(uint64_t(1) << block % 64); }

  PULSAR_FN Spot spot(int block, int lane) const {
    const int row = top_of(block) + lane / kBlockWidth, column = left_of(block) + lane % kBlockWidth;
    return {block, lane, row, column, job_.pixel(tile_.view, row, column)};
  }

  template <class Visit>
  PULSAR_FN void for_pixels(Visit visit) const {
    for (int y = 0; y < tile_.rows; ++y) {
      const int64_t first = job_.pixel(tile_.view, tile_.top + y, tile_.left);
      const int block = y / kBlockHeight * kBlocksAcross, lane = y % kBlockHeight * kBlockWidth;
      for (unsigned x = 0; x < unsigned(tile_.columns); ++x) {
        visit(Spot{block + int(x / kBlockWidth), lane + int(x % kBlockWidth), tile_.top + y, tile_.left + int(x),
                   first + x});
      }
    }
  }

  // Calls visit(sphere, index, for_blocks) for each of the first `count` entries that touches the tile.
  // for_blocks(body) calls body(block) for each open block that the sphere's box touches.
  template <class Blend, class Visit>
  PULSAR_FN void walk(const Blend& blend, int32_t count, Visit visit) {
    constexpr int kLookAhead = 12;  // entries: about a cache miss's worth of work
    const uint32_t* const ids = lists_.words + list_.begin;
    const uint32_t first_id = tile_.view * job_.spheres;
    const float* const features = job_.features.of(tile_.view);
    for (int32_t position = 0; position < count && open_.any(); ++position) {
      const uint32_t ahead = ids[lesser(position + kLookAhead, count - 1)];
      __builtin_prefetch(lists_.footprints + ahead);
      __builtin_prefetch(features + int64_t(ahead - first_id) * job_.channels);

      const Footprint& footprint = lists_.footprints[ids[position]];
      const int left = greater(footprint.box.left - tile_.left, 0), top = greater(footprint.box.top - tile_.top, 0);
      const int right = lesser(footprint.box.right - tile_.left, kTileSide);
      const int bottom = lesser(footprint.box.bottom - tile_.top, kTileSide);
      if (left >= right || top >= bottom) continue;
      const BlockSet blocks = open_.within(left, right, top, bottom);
      if (!blocks.any()) continue;
      visit(Candidate::of(blend, footprint, position), ids[position] - first_id,
            [&](auto body) { blocks.for_each(body); });
    }
  }

 private:
  PULSAR_FN int top_of(int block) const { return tile_.top + block / kBlocksAcross * kBlockHeight; }
  PULSAR_FN int left_of(int block) const { return tile_.left + block % kBlocksAcross * kBlockWidth; }

  const Job& job_;
  const Lists lists_;
  const Tile tile_;
  const Range list_;
  Ray<Floats> rays_[kBlocks];
  Mask inside_[kBlocks];
  BlockSet open_{};
};

// A tile's traces, for the passes that go over the forward pass's hits again.
struct Retracing {
  BlendState<Floats> states[kBlocks];
  Ints ends[kBlocks];
  int32_t block_ends[kBlocks] = {}, end = 0;

  PULSAR_FN Retracing(const Blocks& blocks, const Trace* traces) {
    for (Ints& lanes : ends) lanes = 0;
    blocks.for_pixels([&](Spot at) {
      const Trace& trace = traces[at.pixel];
      const int32_t its_end = blocks.from_trace(trace.end);
      states[at.block].peak.lanes[at.lane] = trace.peak;
      states[at.block].denominator.lanes[at.lane] = trace.denominator;
      ends[at.block].lanes[at.lane] = its_end;
      block_ends[at.block] = greater(block_ends[at.block], its_end);
      end = greater(end, its_end);
    });
  }

  PULSAR_FN Mask reaches(int block, const Candidate& sphere) const { return ends[block] > int32_t(sphere.position); }
  PULSAR_FN Mask ends_at(int block, const Candidate& sphere) const {
    return ends[block] == int32_t(sphere.position + 1);
  }
};

}  // namespace PULSAR_ISA
}  // namespace pulsar
