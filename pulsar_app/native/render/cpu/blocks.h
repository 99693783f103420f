// A tile as blocks of pixels, one pixel a vector lane. For *_simd.cpp files only.
#pragma once

#include "render/cpu/lanes.h"
#include "render/cpu/tiles.h"

namespace pulsar {
inline namespace PULSAR_ISA {

// As square as the lanes allow, since footprints are mostly round.
constexpr int kBlockWidth = 4, kBlockHeight = kLanes / kBlockWidth;
constexpr int kBlocksAcross = kTileSide / kBlockWidth, kBlocksDown = kTileSide / kBlockHeight;
constexpr int kBlocks = kBlocksAcross * kBlocksDown;
static_assert(kLanes <= kMostLanes);

// Where each lane's pixel is, in a block with this corner.
PULSAR_FN Floats lane_rows(int top) { return to_float(lane_numbers().lanes / kBlockWidth + top); }
PULSAR_FN Floats lane_columns(int left) { return to_float(lane_numbers().lanes % kBlockWidth + left); }

// Lanes past the image's edge repeat the pixel at the edge. They need no mask, and are done when that one is.
struct Block {
  int number, top, left;
  int rows, columns;  // of those inside the image
  int64_t first_pixel, image_width;

  static PULSAR_FN Block in(const Job& job, Tile tile, int number) {
    const int y = number / kBlocksAcross * kBlockHeight, x = number % kBlocksAcross * kBlockWidth;
    return {number,
            tile.top + y,
            tile.left + x,
            minimum(tile.rows - y, kBlockHeight),
            minimum(tile.columns - x, kBlockWidth),
            job.pixel(tile.view, tile.top + y, tile.left + x),
            job.width};
  }

  PULSAR_FN int row(int lane) const { return top + minimum(lane / kBlockWidth, rows - 1); }
  PULSAR_FN int column(int lane) const { return left + minimum(lane % kBlockWidth, columns - 1); }
  PULSAR_FN int64_t pixel(int lane) const {
    return first_pixel + (row(lane) - top) * image_width + (column(lane) - left);
  }
  PULSAR_FN Floats row() const { return minimum(lane_rows(top), Floats(top + rows - 1)); }
  PULSAR_FN Floats column() const { return minimum(lane_columns(left), Floats(left + columns - 1)); }
  PULSAR_FN Mask inside() const {
    return lane_numbers() < rows * kBlockWidth && Ints(lane_numbers().lanes % kBlockWidth) < columns;
  }

  // Calls visit(lane) for those inside the image.
  template <class Visit>
  PULSAR_FN void for_lanes(Visit visit) const {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lane / kBlockWidth < rows && lane % kBlockWidth < columns) visit(lane);
    }
  }

  PULSAR_FN bool is_whole() const { return rows == kBlockHeight && columns == kBlockWidth; }

  // Between an array [B, H, W, depth] of the frame and `depth` vectors.
  PULSAR_FN void load(const float* array, int depth, Floats* to) const {
    if (is_whole() && depth == 3) {
      const Vec3<Floats> triples = load_triples(array + 3 * first_pixel, 3 * image_width);
      to[0] = triples.x, to[1] = triples.y, to[2] = triples.z;
      return;
    }
    for (int i = 0; i < depth; ++i) to[i] = from_lanes([&](int lane) { return array[pixel(lane) * depth + i]; });
  }

  PULSAR_FN void store(float* array, int depth, const Floats* from) const {
    if (is_whole() && depth == 1) return store_quads(array + first_pixel, image_width, *from);
    if (is_whole() && depth == 3)
      return store_triples(array + 3 * first_pixel, 3 * image_width, {from[0], from[1], from[2]});
    for_lanes([&](int lane) {
      for (int i = 0; i < depth; ++i) array[pixel(lane) * depth + i] = from[i].lanes[lane];
    });
  }
};

// A block's SavedPixels. The ends travel as the bits of floats.
struct SavedBlock {
  static constexpr int kWords = 3;
  static_assert(sizeof(SavedPixel) == kWords * sizeof(float));

  Floats peak, denominator;
  Ints end;

  static PULSAR_FN SavedBlock load(const Block& block, const SavedPixel* saved) {
    Floats words[kWords];
    block.load(reinterpret_cast<const float*>(saved), kWords, words);
    return {words[0], words[1], (RawInts)words[2].lanes};
  }

  PULSAR_FN void store(const Block& block, SavedPixel* saved) const {
    const Floats words[kWords] = {peak, denominator, (RawFloats)end.lanes};
    block.store(reinterpret_cast<float*>(saved), kWords, words);
  }
};

// One channel of the background behind a block.
PULSAR_FN Floats background_of(const Job& job, int view, const Block& block, int channel) {
  if (!job.background.data) return 0.f;
  if (job.background_height == 1 && job.background_width == 1) return job.background.of(view)[channel];
  return from_lanes([&](int lane) { return job.background_at(view, block.row(lane), block.column(lane))[channel]; });
}

// Calls visit(block) for those that hold a pixel of the image.
template <class Visit>
PULSAR_FN void for_blocks(const Job& job, Tile tile, Visit visit) {
  for (int number = 0; number < kBlocks; ++number) {
    const Block block = Block::in(job, tile, number);
    if (block.rows > 0 && block.columns > 0) visit(block);
  }
}

}  // namespace PULSAR_ISA
}  // namespace pulsar
