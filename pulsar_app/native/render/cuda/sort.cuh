// A stable radix sort for a Grid to run. Unlike CUB's, it learns on the device how many items there are and which bits
// of their keys differ. It also drops the items whose key is kNoKey.
//
// In a pass, each block counts the digits in its chunk, waits for the others' counts, and moves its items.
#pragma once

#include "render/cuda/grid.cuh"

namespace pulsar {

struct SortItems {
  ListEntry* entries;
  uint32_t count;
  const uint32_t* keys = nullptr;  // in place of entries, whose ids are then their places
};

// The sort's order is that of key - least, in as many low bits as most - least has. Each pass takes a digit of those.
struct Digits {
  static constexpr int kMostBits = 9, kMost = 1 << kMostBits, kMostPasses = 4;

  uint32_t least;
  int passes, bits_left, shift = 0, bits;
  uint32_t mask;

  __device__ Digits(uint32_t least, uint32_t most) : least(least) {
    bits_left = 32 - __clz((most - least) | 1);
    passes = (bits_left + kMostBits - 1) / kMostBits;
    take_bits();
  }

  __device__ uint32_t of(uint32_t key) const { return (key - least) >> shift & mask; }

  // On to the next pass. False if there is none.
  __device__ bool next() {
    if (--passes == 0) return false;
    shift += bits, bits_left -= bits;
    take_bits();
    return true;
  }

 private:
  __device__ void take_bits() { bits = bits_left / passes, mask = (1u << bits) - 1; }
};

// How many items have each digit, in each block's chunk and in each group of blocks.
struct DigitCounts {
  static constexpr int kGroup = 16;

  using OfGroups = uint32_t[Digits::kMostPasses][Grid::kMostBlocks / kGroup][Digits::kMost];
  using OfBlocks = uint32_t[Grid::kMostBlocks][Digits::kMost];

  OfGroups* of_groups;  // starts as zeros
  OfBlocks* of_blocks;
};

class RadixSort {
  static constexpr int kThreads = Grid::kThreads, kMostItems = 8;  // for each thread, in one tile of a chunk
  static_assert(kThreads == Digits::kMost);                        // each digit has a thread of its own

 public:
  struct alignas(16) Shared {
    union {
      uint16_t places[Grid::kWarps][Digits::kMost];  // how many of a digit a warp has, then where in `items` they go
      ListEntry items[kThreads * kMostItems];        // the tile's, in sorted order
    };
    uint32_t of_digit[Digits::kMost];  // the chunk's count, then the step from a place in `items` to the output's
  };

  __device__ RadixSort(Digits digits, DigitCounts counts, Shared& shared)
      : digits_(digits), counts_(counts), shared_(shared) {
    clear_counts();
  }

  // Each block must count the keys of its own chunk, as it makes them or by count_chunk, before `run`.
  __device__ void count(uint32_t key) {
    if (key != kNoKey) atomicAdd(shared_.of_digit + digits_.of(key), 1u);
  }

  __device__ void count_chunk(SortItems items) {
    const Range chunk = Grid::own_chunk(items.count);
    for (uint32_t first = chunk.begin; first < chunk.end; first += kThreads * kMostItems) {
      ListEntry own[kMostItems];
      load<kThreads>(items, first + threadIdx.x, chunk.end, own);
#pragma unroll
      for (const ListEntry& entry : own) count(entry.key);
    }
  }

  // The passes write to `out` and `other` in turn. The second may be where the items start.
  __device__ SortItems run(SortItems items, ListEntry* out, ListEntry* other) {
    while (items.count > 0) {
      const Range chunk = Grid::own_chunk(items.count);
      uint32_t next_place = share_counts(items.count);
      for (uint32_t first = chunk.begin; first < chunk.end; first += kThreads * kMostItems) {
        move_tile({first, min(first + kThreads * kMostItems, chunk.end)}, items, out, next_place);
      }
      items = {out, items.count}, out = other, other = items.entries;
      Grid::wait();
      if (!digits_.next()) break;
      clear_counts(), count_chunk(items);
    }
    return items;
  }

 private:
  // Those at `end` or past it get no key.
  template <int kStride>
  static __device__ void load(SortItems items, uint32_t first, uint32_t end, ListEntry (&own)[kMostItems]) {
    const int left = int(end - first);
    if (items.keys) {
#pragma unroll
      for (int i = 0; i < kMostItems; ++i)
        own[i] = {i * kStride < left ? (items.keys + first)[i * kStride] : kNoKey, first + i * kStride};
    } else {
#pragma unroll
      for (int i = 0; i < kMostItems; ++i)
        own[i] = i * kStride < left ? (items.entries + first)[i * kStride] : ListEntry{kNoKey};
    }
  }

  __device__ void clear_counts() {
    shared_.of_digit[threadIdx.x] = 0;
    __syncthreads();
  }

  // Returns where in the output this chunk's items of this thread's digit begin. `count` becomes that of all kept.
  __device__ uint32_t share_counts(uint32_t& count) {
    constexpr int kGroup = DigitCounts::kGroup;
    auto& of_groups = (*counts_.of_groups)[digits_.passes - 1];
    auto& of_blocks = *counts_.of_blocks;
    const uint32_t digit = threadIdx.x, own_group = blockIdx.x / kGroup;
    const uint32_t last_block = (count - 1) / Grid::chunk_length(count);
    const bool has_digit = digit <= digits_.mask, has_chunk = blockIdx.x <= last_block;
    __syncthreads();
    if (has_digit && has_chunk) {
      const uint32_t own = of_blocks[blockIdx.x][digit] = shared_.of_digit[digit];
      if (own) atomicAdd(&of_groups[own_group][digit], own);
    }
    Grid::wait();

    uint32_t in_all = 0, in_earlier_chunks = 0;
    if (has_digit) {
#pragma unroll
      for (uint32_t group = 0; group < Grid::kMostBlocks / kGroup; ++group) {
        const uint32_t of_group = group <= last_block / kGroup ? of_groups[group][digit] : 0;
        in_all += of_group, in_earlier_chunks += group < own_group ? of_group : 0;
      }
#pragma unroll
      for (uint32_t i = 0; i < kGroup - 1; ++i) {
        in_earlier_chunks += has_chunk && i < blockIdx.x % kGroup ? of_blocks[own_group * kGroup + i][digit] : 0;
      }
    }
    return Grid::sum_before(in_all, count) + in_earlier_chunks;
  }

  // The lanes that agree with this one in a bit.
  static __device__ uint32_t lanes_alike(uint32_t digit, int bit) {
    const int32_t set = int32_t(digit << (31 - bit)) >> 31;  // all ones or none
    return ~(__ballot_sync(kAllLanes, set) ^ set);
  }

  // For each item, how many with its digit the warp has had before it. `counts` are the warp's own.
  template <int kBits>
  __device__ void rank_in_warp(const ListEntry (&own)[kMostItems], int rounds, uint16_t* counts,
                               uint32_t (&ranks)[kMostItems]) const {
    const uint32_t earlier_lanes = (1u << threadIdx.x % kWarp) - 1;
#pragma unroll
    for (int i = 0; i < kMostItems; ++i) {
      if (i == rounds) break;
      const uint32_t digit = digits_.of(own[i].key), in_earlier_rounds = counts[digit];
      const bool kept = own[i].key != kNoKey;
      uint32_t alike = __ballot_sync(kAllLanes, kept);
#pragma unroll
      for (int bit = 0; bit < kBits; ++bit) alike &= lanes_alike(digit, bit);
      ranks[i] = in_earlier_rounds + __popc(alike & earlier_lanes);
      __syncwarp();
      if (kept && alike >> 1 <= earlier_lanes) counts[digit] = ranks[i] + 1;  // the last of them
      __syncwarp();
    }
  }

  // `next_place` is where in the output the next item with this thread's digit goes.
  __device__ void move_tile(Range tile, SortItems in, ListEntry* out, uint32_t& next_place) {
    constexpr int kUsualBits = 7;
    const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
    const int rounds = (tile.end - tile.begin + kThreads - 1) / kThreads;
    const uint32_t first = tile.begin + warp * kWarp * rounds;
    ListEntry own[kMostItems];
    load<kWarp>(in, first + lane, min(first + kWarp * rounds, tile.end), own);
    __syncthreads();
    uint16_t* const places = shared_.places[warp];
#pragma unroll
    for (int i = 0; i < Digits::kMost / 8; i += kWarp) reinterpret_cast<uint4*>(places)[i + lane] = {};
    __syncwarp();
    uint32_t ranks[kMostItems] = {};
    if (digits_.bits <= kUsualBits) {
      rank_in_warp<kUsualBits>(own, rounds, places, ranks);
    } else {
      rank_in_warp<Digits::kMostBits>(own, rounds, places, ranks);
    }
    __syncthreads();

    const uint32_t digit = threadIdx.x;
    const bool has_digit = digit <= digits_.mask;
    uint32_t of_digit = 0, in_tile;
    if (has_digit) {
      for (int other = 0; other < Grid::kWarps; ++other) of_digit += shared_.places[other][digit];
    }
    uint32_t place = Grid::sum_before(of_digit, in_tile);
    if (has_digit) {
      shared_.of_digit[digit] = next_place - place, next_place += of_digit;
      for (int other = 0; other < Grid::kWarps; ++other) {
        const uint32_t of_warp = shared_.places[other][digit];
        shared_.places[other][digit] = place, place += of_warp;
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kMostItems; ++i) {
      ranks[i] += places[digits_.of(own[i].key)];
    }
    __syncthreads();

    // Going through shared memory turns the writes into runs.
#pragma unroll
    for (int i = 0; i < kMostItems; ++i) {
      if (own[i].key != kNoKey) shared_.items[ranks[i]] = own[i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kMostItems; ++i) {
      const uint32_t from = i * kThreads + threadIdx.x;
      const ListEntry item = shared_.items[from];
      const uint32_t to = shared_.of_digit[digits_.of(item.key)] + from;
      if (from < in_tile) out[to] = item;
    }
  }

  Digits digits_;
  const DigitCounts counts_;
  Shared& shared_;
};

}  // namespace pulsar
