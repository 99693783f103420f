// Deals the spheres out to their bins in index order, then sorts each bin by key while it is in cache.
#include <numeric>
#include <utility>

#include "common/threads.h"
#include "render/cpu/tiles.h"

namespace pulsar {
namespace {

constexpr double kScanCost = 0.2;        // see Census::cheapest_bins
constexpr int kIdsPerThread = 8192;      // fewer are not worth a thread
constexpr int kFewestForRadixSort = 48;  // under this, clearing the counters costs more than comparing

struct Entry {
  uint32_t key, id;
};

template <class Visit>
void for_pairs(const Job& job, const Bins& bins, const Footprint* footprints, int64_t first, int64_t end, Visit visit) {
  for (uint32_t id = first; id < end; ++id) {
    const Footprint& footprint = footprints[id];
    if (footprint.box.area() == 0) continue;
    const Box touched = Bins::touched(footprint.box, bins.shift);
    const int view = job.views == 1 ? 0 : id / job.spheres;
    for (int row = touched.top; row < touched.bottom; ++row) {
      for (int column = touched.left; column < touched.right; ++column) {
        visit(bins.at(view, row, column), Entry{footprint.key, id});
      }
    }
  }
}

// By key, ties by id. Returns whichever of the two arrays holds the result.
const Entry* sort(Entry* entries, Entry* spare, uint32_t count, int key_bits) {
  if (count < kFewestForRadixSort) {
    std::sort(entries, entries + count, [](Entry a, Entry b) { return std::tie(a.key, a.id) < std::tie(b.key, b.id); });
    return entries;
  }
  for (int shift = 0; shift < key_bits; shift += 8) {
    uint32_t next[256] = {};
    for (uint32_t i = 0; i < count; ++i) ++next[entries[i].key >> shift & 255];
    std::exclusive_scan(next, next + 256, next, 0u);
    for (uint32_t i = 0; i < count; ++i) spare[next[entries[i].key >> shift & 255]++] = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}

}  // namespace

Lists bin_spheres(const Cpu& cpu, const Job& job, const Footprint* footprints, const Projected& projected,
                  Memory& memory) {
  const Census& census = projected.census;
  const Bins bins = census.cheapest_bins(job, kTileShift, kScanCost);
  const int64_t count = bins.count(job), pairs = census.pairs_at(bins.shift), first = Lists::first_position(count);
  const int shares = lesser<int64_t>(cpu.threads, ceil_div(greater(job.ids(), pairs), kIdsPerThread));
  const int64_t share = ceil_div(job.ids(), shares);
  uint32_t* const words = memory.result(first + pairs);
  Entry* const entries = std::get<0>(memory.take(Array<Entry>{pairs}));

  std::vector<uint32_t> next(shares * count);  // [share, bin]
  parallel_ranges(cpu, job.ids(), share, [&](int64_t begin, int64_t end) {
    uint32_t* const counts = &next[begin / share * count];
    for_pairs(job, bins, footprints, begin, end, [&](uint32_t bin, Entry) { ++counts[bin]; });
  });

  uint32_t* const starts = words + 1;
  uint32_t total = 0;
  for (int64_t bin = 0; bin < count; ++bin) {
    starts[bin] = first + total;
    for (int thread = 0; thread < shares; ++thread) total += std::exchange(next[thread * count + bin], total);
  }
  words[0] = bins.shift, starts[count] = first + total;

  parallel_ranges(cpu, job.ids(), share, [&](int64_t begin, int64_t end) {
    uint32_t* const places = &next[begin / share * count];
    for_pairs(job, bins, footprints, begin, end, [&](uint32_t bin, Entry entry) { entries[places[bin]++] = entry; });
  });

  std::vector<std::vector<Entry>> spares(cpu.threads);
  parallel_tasks(cpu, count, [&](int64_t bin, int worker) {
    const uint32_t size = starts[bin + 1] - starts[bin];
    if (spares[worker].size() < size) spares[worker].resize(size);
    const Entry* sorted = sort(entries + (starts[bin] - first), spares[worker].data(), size, census.key_bits());
    std::transform(sorted, sorted + size, words + starts[bin], [](Entry entry) { return entry.id; });
  });
  return {footprints, words, first + pairs};
}

}  // namespace pulsar
