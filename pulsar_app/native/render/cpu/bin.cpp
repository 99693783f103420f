// Deals the footprints out to their bins in index order, then sorts each bin by key while it is in cache.
#include <numeric>
#include <utility>

#include "render/cpu/pages.h"
#include "render/cpu/primitive_loop.h"

namespace pulsar {
namespace {

constexpr float kScanCost = 0.2f;        // see PairCounts::cheapest_shift
constexpr int kIdsPerThread = 4096;      // fewer are not worth a thread
constexpr int kFewestForRadixSort = 48;  // under this, clearing the counters costs more than comparing

struct Entry {
  uint32_t key, id;
};

// Counts the pairs of some ids in `places` [bin], and calls write(place, entry) with each one's number there.
template <class Primitive, class Write>
void place_pairs(const Job& shared_job, const Lists& lists, Bins bins, int64_t first, int64_t end, uint32_t* places,
                 Write write) {
  const Job job = shared_job;  // a copy that no store can alias
  const auto* const footprints = &lists.footprint<Primitive>(0);
  for (uint32_t id = first; id < end; ++id) {
    if (id % 4096 == 4095) check_interrupt();
    const auto& footprint = footprints[id];
    if (footprint.key == kNoKey) continue;
    const Entry entry{footprint.key, id};
    const Box box = footprint.box(job);
    const uint32_t left = box.left >> bins.shift, right = (box.right - 1) >> bins.shift;  // the last, not past it
    const uint32_t top = box.top >> bins.shift, bottom = (box.bottom - 1) >> bins.shift;
    const int view = job.views == 1 ? 0 : id / job.primitives;
    if (((right - left) | (bottom - top)) <= 1) {
      // Whether these are one bin, two or four cannot be predicted. Corners in the same bin repeat the same writes.
      uint32_t *const upper = places + bins.at(view, top, 0), *const lower = places + bins.at(view, bottom, 0);
      uint32_t* const corners[] = {upper + left, upper + right, lower + left, lower + right};
      const uint32_t before[] = {*corners[0], *corners[1], *corners[2], *corners[3]};
      for (int i = 0; i < 4; ++i) write(before[i], entry), *corners[i] = before[i] + 1;
      continue;
    }
    for (uint32_t row = top; row <= bottom; ++row) {
      for (uint32_t column = left; column <= right; ++column) {
        if constexpr (!Primitive::kFillsBox) {
          if (left < right && top < bottom && !bins.touches(footprint, row, column)) continue;
        }
        write(places[bins.at(view, row, column)]++, entry);
      }
    }
  }
}

// Writes the ids in the order of their keys, ties by id. It overwrites both arrays.
void sort(Entry* entries, Entry* spare, uint32_t count, uint32_t* ids) {
  if (count < kFewestForRadixSort) {
    std::sort(entries, entries + count, [](Entry a, Entry b) { return std::tie(a.key, a.id) < std::tie(b.key, b.id); });
    std::transform(entries, entries + count, ids, [](Entry entry) { return entry.id; });
    return;
  }
  uint32_t varying_bits = 0;
  for (uint32_t i = 0; i < count; ++i) varying_bits |= entries[i].key ^ entries[0].key;
  // Each pass over a byte of the keys also counts the next.
  uint32_t places[256] = {};
  for (uint32_t i = 0; i < count; ++i) ++places[entries[i].key & 255];
  for (int shift = 0;; shift += 8) {
    check_interrupt();
    uint32_t next[256];
    std::exclusive_scan(places, places + 256, next, 0u);
    if (varying_bits >> shift < 256) {
      for (uint32_t i = 0; i < count; ++i) ids[next[entries[i].key >> shift & 255]++] = entries[i].id;
      return;
    }
    std::fill_n(places, 256, 0);
    for (uint32_t i = 0; i < count; ++i) {
      const Entry entry = entries[i];
      spare[next[entry.key >> shift & 255]++] = entry;
      ++places[entry.key >> shift >> 8 & 255];
    }
    std::swap(entries, spare);
  }
}

// Sets the lists' starts, and returns their entries, each list in the order of its ids.
template <class Primitive>
Entry* deal(const Cpu& cpu, const Job& job, const Lists& lists, Bins bins, int64_t work, Memory& memory) {
  const int64_t count = bins.count(job), threads = clamp<int64_t>(ceil_div(work, kIdsPerThread), 1, cpu.threads);
  const int64_t ids_each = maximum<int64_t>(1, ceil_div(job.ids(), threads));
  std::vector<uint32_t> next(threads * count);  // [thread, bin]
  parallel_ranges(cpu, job.ids(), ids_each, [&](int64_t begin, int64_t end) {
    place_pairs<Primitive>(job, lists, bins, begin, end, &next[begin / ids_each * count], [](uint32_t, Entry) {});
  });

  uint32_t total = 0;
  for (int64_t bin = 0; bin < count; ++bin) {
    lists.starts[bin] = total;
    for (int thread = 0; thread < threads; ++thread) total += std::exchange(next[thread * count + bin], total);
  }
  lists.starts[count] = total;

  Entry* const entries = std::get<0>(memory.take(Array<Entry>{total}));
  prefer_huge_pages(entries, total);
  parallel_ranges(cpu, job.ids(), ids_each, [&](int64_t begin, int64_t end) {
    place_pairs<Primitive>(job, lists, bins, begin, end, &next[begin / ids_each * count],
                           [entries](uint32_t place, Entry entry) { entries[place] = entry; });
  });
  return entries;
}

}  // namespace

void bin_footprints(const Cpu& cpu, const Job& job, const CpuPairCounts& pair_counts, const Lists& lists,
                    Memory& memory) {
  const Bins bins(job, pair_counts.cheapest_shift(lists.capacity, kScanCost));
  *lists.header = {uint32_t(bins.shift), 0};
  const int64_t work = maximum<int64_t>(job.ids(), pair_counts.of_size[0]);
  Entry* const entries = with_blend(
      job, [&](auto blend) { return deal<typename decltype(blend)::Primitive>(cpu, job, lists, bins, work, memory); });
  if (!entries) return;

  std::vector<std::vector<Entry>> spares(cpu.threads);
  parallel_tasks(cpu, bins.count(job), [&](int64_t bin, int worker) {
    const uint32_t start = lists.starts[bin], size = lists.starts[bin + 1] - start;
    if (spares[worker].size() < size) spares[worker].resize(size);
    sort(entries + start, spares[worker].data(), size, lists.ids + start);
  });
}

}  // namespace pulsar
