// On the GPU a warp takes a patch of pixels, and works alone and without block barriers.
#pragma once

#include "common/cuda.cuh"
#include "render/stages.h"

namespace pulsar {

// A block has only two warps, since it holds its memory until its last warp ends.
constexpr int kWarpsInBlock = 2, kThreadsInBlock = kWarpsInBlock * kWarp;
// A tile is 8 by 8 pixels: one patch or two.
constexpr int kTileShift = 3, kTileSide = 1 << kTileShift;
constexpr int kTilesAcrossBin = 1 << (Bins::kFinestShift - kTileShift), kTilesInBin = kTilesAcrossBin * kTilesAcrossBin;

// The shuffle tells the compiler that all lanes agree, so that it keeps what follows from this once for the warp, and
// not in every lane's registers.
__device__ inline int warp_in_block() { return __shfl_sync(kAllLanes, threadIdx.y, 0); }

// Each lane has kPixelsInLane pixels side by side.
template <int kPixelsInLane>
struct PatchOf {
  static constexpr int kPixels = kPixelsInLane, kLanesAcross = kTileSide / kPixels;
  static constexpr int kWidth = kTileSide, kHeight = kWarp / kLanesAcross;
  static constexpr int kPerTile = kTileSide / kHeight;

  int view, top, left;
  int row, column;  // of this lane's first pixel
  bool inside;
  int64_t pixel;

  __device__ PatchOf(const Job& job, int view, int top, int left)
      : view(view),
        top(top),
        left(left),
        row(top + threadIdx.x / kLanesAcross),
        column(left + threadIdx.x % kLanesAcross * kPixels),
        inside(row < job.height && column < job.width),
        pixel(job.pixel(view, row, column)) {}

  // This warp's patch of a tile of the image.
  static __device__ PatchOf in_tile(const Job& job, uint32_t tile) { return in_square(job, kTileShift, tile, 0, 0); }

  // The same for a tile of one of the finest bins.
  static __device__ PatchOf in_bin(const Job& job, uint32_t bin, int tile) {
    return in_square(job, Bins::kFinestShift, bin, tile / kTilesAcrossBin * kTileSide,
                     tile % kTilesAcrossBin * kTileSide);
  }

  __device__ Range list(const Job& job, const Lists& lists) const {
    return lists.at(job, view, min(top, job.height - 1), left);
  }

  template <class Primitive>
  __device__ auto sample(const Job& job, int number = 0) const {
    return Primitive::template Sample<float>::through(job, intrinsics_of(job, view), row, column + number);
  }

  // These give a bit for each lane that has a pixel there.
  __device__ uint32_t lanes_left_of(int x) const { return first_lanes(x - left + (kPixels - 1)); }
  __device__ uint32_t lanes_from(int x) const { return ~first_lanes(x - left); }
  __device__ uint32_t lanes_above(int y) const { return (1ull << kLanesAcross * min(max(y - top, 0), +kHeight)) - 1; }

  __device__ uint32_t lanes_in(Box box) const {
    return lanes_left_of(box.right) & lanes_from(box.left) & lanes_above(box.bottom) & ~lanes_above(box.top);
  }

  template <class Primitive>
  __device__ uint32_t lanes_covered(const Job& job, const typename Primitive::Footprint& footprint) const {
    if constexpr (Primitive::kFillsBox) {
      return lanes_in(footprint.box(job));
    } else {
      // As footprint.span for each row, but in widths of the patch from its left side, and with one margin for all.
      const Falloff<float>& falloff = footprint.falloff;
      const float dy = top + 0.5f - footprint.y, step = falloff.shear * (1.f / kWidth);
      const float middle = fmaf(dy, step, (footprint.x - left) * (1.f / kWidth));
      const float scale = reciprocal(falloff.u_scale * kWidth), limit = falloff.limit();
      const float farthest = fmaf(fabsf(dy) + kHeight, fabsf(falloff.shear), fabsf(footprint.x));
      const float margin =
          fmaf(farthest, kRelativeOutlineMargin / kWidth, (kOutlineMargin + (kPixels - 1) / 2.f) / kWidth);
      uint32_t lanes = 0;
#pragma unroll
      for (int y = 0; y < kHeight; ++y) {
        // The bit of the first lane whose middle is past x. Adding 2^23 rounds a float into its own low bits.
        const auto edge = [&](float x) {
          return __funnelshift_l(0, 1u << kLanesAcross * y,
                                 __float_as_uint(fmaf(__saturatef(x), kLanesAcross, 1 << 23)));
        };
        // Past the top or the bottom, the root is NaN, which saturates to 0.
        const float v = (y ? dy + y : dy) * falloff.v_scale,
                    half = fmaf(square_root(fmaf(-v, v, limit)), scale, margin);
        const float centre = y ? fmaf(step, y, middle) : middle;
        lanes += edge(centre + half) - edge(centre - half);
      }
      return lanes;
    }
  }

 private:
  static __device__ PatchOf in_square(const Job& job, int shift, uint32_t square, int down, int across) {
    const Bins squares(job, shift);
    const uint32_t in_rows = square / squares.columns, view = job.views == 1 ? 0 : in_rows / squares.rows;
    const int row = in_rows - view * squares.rows, column = square % squares.columns;
    return PatchOf(job, view, (row << shift) + down + (kPerTile > 1 ? warp_in_block() * kHeight : 0),
                   (column << shift) + across);
  }

  // In every row, the lanes that lie wholly within its first pixels.
  static __device__ uint32_t first_lanes(int pixels) {
    constexpr uint32_t kFirstOfRows = kAllLanes / ((1u << kLanesAcross) - 1);
    return ((1u << uint32_t(min(max(pixels, 0), +kWidth)) / kPixels) - 1) * kFirstOfRows;
  }
};

using Patch = PatchOf<1>;

inline uint32_t tile_count(const Job& job) { return Bins(job, kTileShift).count(job); }

template <class Kernel, class... Arguments>
void launch_patches(const Cuda& cuda, Kernel kernel, dim3 grid, const Arguments&... arguments) {
  launch(cuda, kernel, grid, dim3(kWarp, kWarpsInBlock), arguments...);
}

}  // namespace pulsar
