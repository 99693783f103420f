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

// One pixel of a tile.
struct Spot {
  int block, lane, row, column;
  int64_t pixel;
};

// Positions in the lists are unsigned and lanes are signed, so a tile counts from the start of its own list.
class Blocks {
 public:
  PULSAR_FN Blocks(const Job& job, const Lists& lists, Tile tile)
      : job_(job), lists_(lists), tile_(tile), list_(lists.at(job, tile.view, tile.top, tile.left)) {
    Floats rows, columns;
    for (int lane = 0; lane < kLanes; ++lane) {
      rows.lanes[lane] = lane / kBlockWidth, columns.lanes[lane] = lane % kBlockWidth;
    }
    const Lens lens = Lens::of(job, tile.view);
    for (int block = 0; block < kBlocks && length() > 0; ++block) {
      const Floats row = rows + float(top_of(block)), column = columns + float(left_of(block));
      rays_[block] = Ray<Floats>::through(job, lens, row, column);
      inside_[block] = row < float(job.height) && column < float(job.width);
      open_count_ += open_[block] = any(inside_[block]);
    }
  }

  PULSAR_FN int32_t length() const { return list_.end - list_.begin; }
  PULSAR_FN const Ray<Floats>& ray(int block) const { return rays_[block]; }
  PULSAR_FN Mask inside(int block) const { return inside_[block]; }
  PULSAR_FN uint32_t to_trace(int32_t end) const { return end ? list_.begin + end : 0; }
  PULSAR_FN int32_t from_trace(uint32_t end) const { return end ? end - list_.begin : 0; }

  // The walk passes over a closed block, and ends once all are closed.
  PULSAR_FN void close(int block) { open_count_ -= open_[block], open_[block] = false; }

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
    for (int32_t position = 0; position < count && open_count_ > 0; ++position) {
      const uint32_t ahead = ids[lesser(position + kLookAhead, count - 1)];
      __builtin_prefetch(lists_.footprints + ahead);
      __builtin_prefetch(features + int64_t(ahead - first_id) * job_.channels);

      const Footprint& footprint = lists_.footprints[ids[position]];
      const int left = greater(footprint.box.left - tile_.left, 0), top = greater(footprint.box.top - tile_.top, 0);
      const int right = lesser(footprint.box.right - tile_.left, kTileSide);
      const int bottom = lesser(footprint.box.bottom - tile_.top, kTileSide);
      if (left >= right || top >= bottom) continue;
      visit(Candidate::of(blend, footprint, position), ids[position] - first_id, [&](auto body) {
        for (int y = unsigned(top) / kBlockHeight; y * kBlockHeight < bottom; ++y) {
          for (int x = unsigned(left) / kBlockWidth; x * kBlockWidth < right; ++x) {
            if (open_[y * kBlocksAcross + x]) body(y * kBlocksAcross + x);
          }
        }
      });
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
  bool open_[kBlocks];
  int open_count_ = 0;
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
