// From the sorted footprints to their pairs with bins, in the same order. A Grid runs both steps, and waits in between.
#pragma once

#include "render/cuda/bin.cuh"
#include "render/cuda/entries.cuh"

namespace pulsar {

// Consecutive elements that one thread moves at once. Arrays have room for a whole last run.
template <class T, int kCount>
struct alignas(16) Run {
  T at[kCount];

  static __device__ Run& of(T* first) { return *reinterpret_cast<Run*>(first); }
};

// The footprints in the order of their keys.
struct Ranked {
  uint32_t count;
  ListEntry* entries;  // each key gives way to where its footprint's pairs end, from the start of its block's chunk
  Box* cells;          // see EntryKeys::cells
};

// Fills in the cells and the ends of this block's chunk, and returns the number of its pairs.
__device__ inline uint32_t count_pairs(const Binning& binning, const Ranked& ranked, int shift) {
  constexpr int kEach = FootprintArrays::kRun;
  using Entries = Run<ListEntry, kEach>;
  const EntryKeys keys = EntryKeys::of(binning.lists);
  const Range chunk = Grid::own_chunk(ranked.count);
  uint32_t pairs = 0;
  for (uint32_t tile = chunk.begin; tile < chunk.end; tile += Grid::kThreads * kEach) {
    const uint32_t first = tile + threadIdx.x * kEach;
    Entries entries{};
    uint32_t own = 0, in_tile;
    if (first < chunk.end) {
      entries = Entries::of(ranked.entries + first);
      Run<Box, kEach> cells;
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        const bool exists = first + i < chunk.end;
        const Box box = load_box(binning.given.boxes() + (exists ? entries.at[i].id : entries.at[0].id));
        cells.at[i] = keys.cells(box, shift);
        entries.at[i].key = own += exists ? Bins::touched(box, shift).area() : 0;
      }
      cells.of(ranked.cells + first) = cells;
    }
    __syncthreads();
    const uint32_t before = pairs + Grid::sum_before(own, in_tile);
    for (ListEntry& entry : entries.at) entry.key += before;
    if (first < chunk.end) Entries::of(ranked.entries + first) = entries;
    pairs += in_tile;
  }
  return pairs;
}

// Steps through the pairs of the sorted footprints with the bins in their boxes, from any pair on.
class PairCursor {
 public:
  uint32_t id;
  Box cells;
  int row, column;

  // `chunk_starts` has the first pair of each block's chunk of the footprints.
  __device__ PairCursor(const Ranked& ranked, const uint32_t* chunk_starts, int edge_bits, uint32_t pair)
      : ranked_(ranked), edge_bits_(edge_bits) {
    const uint32_t chunk = first_where(0, gridDim.x, [&](uint32_t at) { return chunk_starts[at] > pair; }) - 1;
    const uint32_t length = Grid::chunk_length(ranked.count), in_chunk = pair - chunk_starts[chunk];
    rank_ = first_where(chunk * length, min((chunk + 1) * length, ranked.count),
                        [&](uint32_t at) { return ranked.entries[at].key > in_chunk; });
    load();
    const uint32_t width = last_column() - column + 1, height = last_row() - row + 1;
    const uint32_t passed = in_chunk - (ranked.entries[rank_].key - width * height);
    row += passed / width, column += passed % width;
  }

  // Past the last pair, it goes over the last footprint again.
  __device__ void advance() {
    if (++column <= last_column()) return;
    column = first_column();
    if (++row > last_row()) rank_ = min(rank_ + 1, ranked_.count - 1), load();
  }

  // See Box::has_corners.
  __device__ bool has_corners() const { return first_column() < last_column() && first_row() < last_row(); }

 private:
  __device__ int first_column() const { return cells.left >> edge_bits_; }
  __device__ int last_column() const { return cells.right >> edge_bits_; }
  __device__ int first_row() const { return cells.top >> edge_bits_; }
  __device__ int last_row() const { return cells.bottom >> edge_bits_; }

  __device__ void load() {
    cells = load_box(ranked_.cells + rank_), id = ranked_.entries[rank_].id;
    row = first_row(), column = first_column();
  }

  const Ranked& ranked_;
  uint32_t rank_;
  int edge_bits_;
};

// Whether a Gaussian's outline may hold a pixel centre of a bin. Its alpha there is highest on a side that faces it.
__device__ inline bool touches(const GaussianFootprint& gaussian, Bins bins, int row, int column) {
  const Falloff<float>& falloff = gaussian.falloff;
  const float margin = fmaf(fabsf(gaussian.x) + fabsf(gaussian.y), kRelativeOutlineMargin, 0.1f);
  const float side = float(1 << bins.shift) - 1 + 2 * margin;
  const float left = bins.centres(column).low - margin - gaussian.x, top = bins.centres(row).low - margin - gaussian.y;
  const auto across = [&](float dx) { return fminf(fmaxf(dx, left), left + side); };
  const auto down = [&](float dy) { return fminf(fmaxf(dy, top), top + side); };
  const auto is_within = [&](float dx, float dy) {
    const float u = fmaf(dy, -falloff.shear, dx) * falloff.u_scale, v = dy * falloff.v_scale;
    return !(fmaf(u, u, v * v) > falloff.limit());
  };
  const float lean = falloff.shear * falloff.u_scale;
  const float rise = lean * falloff.u_scale * reciprocal(fmaf(lean, lean, falloff.v_scale * falloff.v_scale));
  return is_within(across(down(0) * falloff.shear), down(0)) | is_within(across(0), down(across(0) * rise));
}

// Each thread emits the same number of pairs, so that a huge footprint is no one thread's burden. A pair whose bin is
// in the box but outside the outline gets no key, and the sort drops it. Returns the number of all pairs.
template <class Primitive>
__device__ uint32_t emit_pairs(const Job& job, const Binning& binning, const Ranked& ranked, Bins bins, ListEntry* out,
                               RadixSort& sort) {
  // Pairs for one search. With more, what the threads of a block are reading outgrows the cache.
  constexpr int kMostEach = Primitive::kFillsBox ? 8 : 4;
  constexpr int kAtOnce = 4;  // a whole sector, and as many footprints as there are registers to wait for
  __shared__ uint32_t chunk_starts[Grid::kMostBlocks];
  uint32_t pairs;
  chunk_starts[threadIdx.x] =
      Grid::sum_before(threadIdx.x < gridDim.x ? binning.pairs_of_blocks[threadIdx.x] : 0, pairs);
  __syncthreads();

  const EntryKeys keys = EntryKeys::of(binning.lists);
  const Range chunk = Grid::own_chunk(pairs);
  const uint32_t each =
      clamp<uint32_t>(ceil_div(Grid::chunk_length(pairs), Grid::kThreads * kAtOnce) * kAtOnce, kAtOnce, kMostEach);
  for (uint32_t begin = chunk.begin + threadIdx.x * each; begin < chunk.end; begin += Grid::kThreads * each) {
    PairCursor cursor(ranked, chunk_starts, keys.edge_bits, begin);
    for (uint32_t first = begin; first < min(begin + each, chunk.end); first += kAtOnce) {
      Run<ListEntry, kAtOnce> entries;
      ushort2 places[kAtOnce];
      bool may_miss[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, cursor.advance()) {
        const uint32_t bin = bins.at(job.views == 1 ? 0 : cursor.id / job.primitives, cursor.row, cursor.column);
        entries.at[i] = {first + i < pairs ? keys.make(bin, cursor.row, cursor.column, cursor.cells) : kNoKey,
                         cursor.id};
        places[i] = make_ushort2(cursor.column, cursor.row), may_miss[i] = cursor.has_corners();
      }
      if constexpr (!Primitive::kFillsBox) {
        typename Primitive::Footprint footprints[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {  // those that need none all read the same, which spares them a branch
          footprints[i] = load_footprint<Primitive>(binning.lists, may_miss[i] ? entries.at[i].id : 0);
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          if (may_miss[i] & !touches(footprints[i], bins, places[i].y, places[i].x)) entries.at[i].key = kNoKey;
        }
      }
#pragma unroll
      for (const ListEntry& entry : entries.at) sort.count(entry.key);
      entries.of(out + first) = entries;
    }
  }
  return pairs;
}

}  // namespace pulsar
