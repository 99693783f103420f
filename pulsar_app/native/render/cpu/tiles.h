// On the CPU a thread takes a square tile of one view at a time. These are the vectorised passes over one tile.
#pragma once

#include "render/stages.h"

namespace pulsar {

// Large enough that few footprints straddle tiles, and small enough that a tile's state stays near the core.
constexpr int kTileShift = 5, kTileSide = 1 << kTileShift, kTilePixels = kTileSide * kTileSide;
constexpr int kMostLanes = 16;

struct Tile {
  int view, top, left, rows, columns;

  static PULSAR_FN int64_t count(const Job& job) { return Bins(job, kTileShift).count(job); }

  static PULSAR_FN Tile numbered(const Job& job, int64_t number) {
    const Bins tiles(job, kTileShift);
    const int top = number / tiles.columns % tiles.rows * kTileSide, left = number % tiles.columns * kTileSide;
    return {int(number / tiles.columns / tiles.rows), top, left, minimum(kTileSide, job.height - top),
            minimum(kTileSide, job.width - left)};
  }

  // The floats that one thread needs for a tile's channels, and for one primitive's.
  static PULSAR_FN int64_t scratch_size(const Job& job) { return int64_t(job.channels) * (kTilePixels + kMostLanes); }
};

constexpr int kUsualChannels = 3;

// Calls body(channels), which is compiled apart for the usual number.
template <class Body>
PULSAR_FN void with_channels(const Job& job, Body body) {
  job.channels == kUsualChannels ? body(std::integral_constant<int, kUsualChannels>()) : body(job.channels);
}

// What one tile adds to one primitive's gradient. The gradients of its C features follow.
template <class Primitive>
struct TileGradient {
  uint32_t index;
  typename GradientRecord<Primitive>::Geometry geometry;

  static PULSAR_FN int64_t floats(const Job& job) { return sizeof(TileGradient) / sizeof(float) + job.channels; }
  PULSAR_FN float* features() { return reinterpret_cast<float*>(this + 1); }
};

template <Isa>
void blend_tile(const Job&, const Lists&, Tile, const Frame&, float* scratch);

template <Isa>
void resolve_tile(const Job&, const Rasterized&, Tile, const Frame&);

template <Isa>
void list_tile_hits(const Job&, const Lists&, Tile, const SavedPixel* saved, const HitLists&);

// Writes at most one TileGradient for each entry of the list that the tile's pixels reached, and returns how many.
template <Isa>
uint32_t blend_tile_backward(const Job&, const Lists&, Tile, const Backward&, float* scratch, float* gradients,
                             CameraGradient& of_rays);

}  // namespace pulsar
