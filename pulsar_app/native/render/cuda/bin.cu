#include "render/cuda/bin.cuh"

#include "render/cuda/pairs.cuh"
#include "render/cuda/segments.cuh"

namespace pulsar {
namespace {

constexpr float kScanCost = 0.5f;  // see PairCounts::cheapest_shift
// The kernel takes no more registers than if its blocks were this large. Where the kernel of the colours can run
// beside it, that leaves it room.
#if __CUDA_ARCH__ >= 900
constexpr int kThreadsWithRoom = Grid::kThreads + 2 * kWarp;
#else
constexpr int kThreadsWithRoom = Grid::kThreads;
#endif

// A few lanes search for each start together. It also notes the long lists, and whether any is to be cut.
__device__ void find_starts(const Job& job, const Lists& lists, Bins bins, uint32_t pairs, const Segments& segments,
                            const TileOrder& order) {
  constexpr int kLanes = 8;
  const EntryKeys keys = EntryKeys::of(lists);
  const uint32_t lane = threadIdx.x % kLanes, team = ((1u << kLanes) - 1) << (threadIdx.x % kWarp - lane);
  const uint32_t segment_length = segments.length_for(pairs, bins.shift),
                 long_length = order.long_length(job, bins, pairs);
  if (thread_index() == 0) lists.header->long_length = long_length;
  for (uint32_t bin = thread_index() / kLanes; bin <= bins.count(job); bin += gridDim.x * (Grid::kThreads / kLanes)) {
    uint32_t start = 0;
    for (uint32_t end = pairs; start < end;) {
      const uint32_t step = (end - start) / (kLanes + 1) + 1, probe = start + (lane + 1) * step - 1;
      const int earlier =
          __popc(__ballot_sync(team, probe < end && keys.bin_part(lists.entries[probe].key) <= bin) & team);
      start += earlier * step, end = min(end, start + step - 1);
    }
    if (lane > 0) continue;
    lists.starts[bin] = start;
    const auto has = [&](int64_t length) {
      return start + length <= pairs && keys.bin_part(lists.entries[start + length - 1].key) == bin + 1;
    };
    if (has(long_length)) lists.long_bins[atomicAdd(&lists.header->long_count, 1)] = bin;
    if (segment_length > 0 && has(int64_t(Segments::kFewestInList) * segment_length))
      lists.header->segment_length = segment_length;
  }
}

template <class Primitive>
__global__ void __launch_bounds__(kThreadsWithRoom, Grid::kBlocksPerMultiprocessor)
    bin_kernel(Job job, Binning binning, Segments segments, TileOrder order) {
  __shared__ RadixSort::Shared shared;
  let_next_kernel_start();
  const Lists& lists = binning.lists;
  const Census& census = *binning.census;
  const Bins bins(job, census.pairs.cheapest_shift(lists.capacity, kScanCost));
  if (thread_index() == 0) *lists.header = {uint32_t(bins.shift)};
  if (census.most_key == kNoKey) return find_starts(job, lists, bins, 0, segments, order);

  // The last pass of the sort by bin must fill the lists. That decides where the pairs are emitted, and the footprints
  // are sorted in the other place.
  const Digits bin_digits(1, bins.count(job));
  const bool odd = bin_digits.passes % 2;
  const FootprintArrays arrays{odd ? reinterpret_cast<uint32_t*>(lists.entries) : binning.given.memory,
                               binning.given.length};

  RadixSort by_key(Digits(~census.least_key_inverted, census.most_key), binning.by_key, shared);
  const SortItems given{nullptr, *binning.id_count, binning.keys};
  by_key.count_chunk(given);
  const SortItems sorted = by_key.run(given, arrays.entries(1), arrays.entries(0));

  const Ranked ranked{sorted.count, sorted.entries, arrays.cells()};
  const uint32_t own_pairs = count_pairs(binning, ranked, bins.shift);
  if (threadIdx.x == 0) binning.pairs_of_blocks[blockIdx.x] = own_pairs;
  Grid::wait();

  RadixSort by_bin(bin_digits, binning.by_bin, shared);
  ListEntry *const spare = binning.given.entries(0), *const pairs = odd ? spare : lists.entries;
  const uint32_t emitted = emit_pairs<Primitive>(job, binning, ranked, bins, pairs, by_bin);
  const uint32_t kept = by_bin.run({pairs, emitted}, odd ? lists.entries : spare, pairs).count;
  find_starts(job, lists, bins, kept, segments, order);
}

}  // namespace

Binning::Binning(const Cuda& cuda, const Job& job, const Lists& lists, Memory& memory) : lists(lists) {
  using Words = Array<uint32_t>;
  const Array<DigitCounts::OfGroups> of_groups{1};
  given.length = ceil_div(job.ids(), FootprintArrays::kRun) * FootprintArrays::kRun;
  std::tie(census, by_key.of_groups, by_bin.of_groups, id_count, by_key.of_blocks, pairs_of_blocks, given.memory,
           keys) = memory.take(Array<Census>{1}, of_groups, of_groups, Words{1}, Array<DigitCounts::OfBlocks>{1},
                               Words{Grid::kMostBlocks}, Words{maximum(2 * int64_t(lists.capacity), given.words())},
                               Words{job.harmonic_terms ? job.ids() : 0});
  if (!keys) keys = given.memory;
  by_bin.of_blocks = by_key.of_blocks;

  // All that comes before the count of the ids starts as zeros.
  check(cudaMemsetAsync(census, 0, reinterpret_cast<char*>(id_count) - reinterpret_cast<char*>(census), cuda.stream));
}

void Binning::fill_lists(const Cuda& cuda, const Job& job) const {
  with_blend(job, [&](auto blend) {
    Grid::launch(cuda, bin_kernel<typename decltype(blend)::Primitive>, job, *this, Segments(job),
                 TileOrder(job, lists));
  });
}

}  // namespace pulsar
