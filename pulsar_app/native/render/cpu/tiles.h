// On the CPU a thread takes a square tile of one view at a time. These are the vectorised passes over one tile.
#pragma once

#include "render/stages.h"

namespace pulsar {

// Large enough that few spheres straddle tiles, and small enough that a tile's state stays near the core.
constexpr int kTileShift = 5, kTileSide = 1 << kTileShift, kTilePixels = kTileSide * kTileSide;
constexpr int kMostLanes = 16;

struct Tile {
  int view, top, left, rows, columns;

  static PULSAR_FN int64_t count(const Job& job) { return Bins(job, kTileShift).count(job); }

  static PULSAR_FN Tile numbered(const Job& job, int64_t number) {
    const Bins tiles(job, kTileShift);
    const int top = number / tiles.columns % tiles.rows * kTileSide, left = number % tiles.columns * kTileSide;
    return {int(number / tiles.columns / tiles.rows), top, left, lesser(kTileSide, job.height - top),
            lesser(kTileSide, job.width - left)};
  }

  // The floats that one thread needs for a tile's channels, and for one sphere's.
  static PULSAR_FN int64_t scratch_size(const Job& job) { return int64_t(job.channels) * (kTilePixels + kMostLanes); }
};

// What one tile adds to one sphere's gradient. The gradients of its C features follow.
struct TileShare {
  uint32_t index;
  float x, y, z, radius, strength;

  static PULSAR_FN int64_t floats(const Job& job) { return sizeof(TileShare) / sizeof(float) + job.channels; }
  PULSAR_FN float* features() { return reinterpret_cast<float*>(this + 1); }
};

template <Isa>
void blend_tile(const Job&, const Lists&, Tile, const Picture&, float* scratch);

template <Isa>
void resolve_tile(const Job&, const Lists&, Tile, const Claim* claims, const Picture&);

template <Isa>
void list_tile_hits(const Job&, const Lists&, Tile, const Trace* traces, const HitLists&);

// Writes at most one TileShare for each entry of the list that the tile's traces reach, and returns how many.
template <Isa>
uint32_t blend_tile_backward(const Job&, const Lists&, Tile, const Backward&, float* scratch, float* shares,
                             CameraGradient& of_rays);

}  // namespace pulsar
