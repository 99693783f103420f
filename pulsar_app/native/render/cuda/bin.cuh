// From footprints to lists, by two narrow sorts: the footprints by their keys, then their pairs, stably, by bin.
#pragma once

#include "render/cuda/footprints.cuh"
#include "render/cuda/primitive_loop.cuh"
#include "render/cuda/sort.cuh"

namespace pulsar {

// What binning must know of the footprints before it starts. All zeros stand for none.
struct Census {
  using Pairs = PairCounts<Bins::kFinestShift>;

  Pairs pairs;
  uint32_t most_key, least_key_inverted;

  __device__ void add(uint32_t key, Box box) {
    pairs.add(box), most_key = max(most_key, key), least_key_inverted = max(least_key_inverted, ~key);
  }

  __device__ Census operator+(const Census& other) const {
    return {pairs + other.pairs, max(most_key, other.most_key), max(least_key_inverted, other.least_key_inverted)};
  }

  __device__ void add_atomically(const Census& other) {
    for (int size = 0; size < Pairs::kSizes; ++size) atomicAdd(pairs.of_size + size, other.pairs.of_size[size]);
    atomicMax(&most_key, other.most_key), atomicMax(&least_key_inverted, other.least_key_inverted);
  }
};

// The arrays that are done with once the pairs have been emitted. They fit where four pairs for each id would.
struct FootprintArrays {
  static constexpr int kRun = 4;  // kernels move this many aligned elements at once

  uint32_t* memory;
  int64_t length;

  PULSAR_FN int64_t words() const { return 8 * length; }
  PULSAR_FN ListEntry* entries(int number) const { return reinterpret_cast<ListEntry*>(memory + 2 * number * length); }
  PULSAR_FN Box* boxes() const { return reinterpret_cast<Box*>(memory + 4 * length); }  // by id
  PULSAR_FN Box* cells() const { return reinterpret_cast<Box*>(memory + 6 * length); }  // in sorted order
};

// The memory for it. A kernel first gives it the footprints, through a FootprintWriter.
struct Binning {
  Lists lists;
  Census* census;
  uint32_t* id_count;
  DigitCounts by_key, by_bin;
  uint32_t* pairs_of_blocks;
  FootprintArrays given;  // the sort by bin takes their memory later
  uint32_t* keys;         // by id. Unless the job has harmonics, the sorts write over them

  Binning(const Cuda&, const Job&, const Lists&, Memory&);

  void fill_lists(const Cuda&, const Job&) const;
};

// Every thread of a block must construct it and call finish. Each id under `ids` must be written.
class FootprintWriter {
 public:
  __device__ explicit FootprintWriter(const Binning& binning) : binning_(binning) {}

  template <class Footprint>
  __device__ void write(const Job& job, uint32_t id, const Footprint& footprint) {
    binning_.keys[id] = footprint.key;
    if (footprint.key == kNoKey) return;
    store_footprint(binning_.lists, id, footprint);
    census_.add(footprint.key, binning_.given.boxes()[id] = footprint.box(job));
  }

  __device__ void finish(uint32_t ids) {
    if (thread_index() == 0) *binning_.id_count = ids;
    if (!__syncthreads_or(census_.most_key != kNoKey)) return;
    const Census of_block = block_sum(census_);
    if (threadIdx.x == 0) binning_.census->add_atomically(of_block);
  }

 private:
  const Binning& binning_;
  Census census_{};
};

// colours: [B, N, 3] from the job's harmonics, for the ids whose key is not kNoKey, or for all if `keys` is null.
// It must come straight after fill_lists, beside which it may run.
void evaluate_colours(const Cuda&, const Job&, const uint32_t* keys, float* colours);

}  // namespace pulsar
