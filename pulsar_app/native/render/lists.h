// The image is cut into square bins, and each bin lists the primitives that may touch it, in the blend's order. Each
// entry of a list is a pair of a bin and a primitive.
//
// The room for the lists follows from the job's sizes alone, so nobody has to wait to learn it. Pairs get fewer as
// bins get larger, down to one for each primitive, and each render takes the cheapest size of bin whose pairs fit.
#pragma once

#include "render/job.h"
#include "render/maths/footprint.h"

namespace pulsar {

// The bins of every view, 2^shift pixels on a side, numbered by view, row and column.
struct Bins {
  static constexpr int kFinestShift = 4, kWholeImageShift = 15;

  int shift, columns, rows;

  PULSAR_FN Bins(const Job& job, int shift)
      : shift(shift), columns(((job.width - 1) >> shift) + 1), rows(((job.height - 1) >> shift) + 1) {}

  PULSAR_FN uint32_t count(const Job& job) const { return job.views * rows * columns; }
  PULSAR_FN uint32_t at(int view, int row, int column) const { return (view * rows + row) * columns + column; }

  // The bins that a box of pixels touches.
  static PULSAR_FN Box touched(Box box, int shift) {
    return {uint16_t(box.left >> shift), uint16_t(((box.right - 1) >> shift) + 1), uint16_t(box.top >> shift),
            uint16_t(((box.bottom - 1) >> shift) + 1)};
  }

  // The image coordinates of the first and the last pixel centre in a row or a column of bins.
  PULSAR_FN Interval<float> centres(int number) const {
    return {float(number << shift) + 0.5f, float((number + 1) << shift) - 0.5f};
  }

  // Whether the footprint's outline may hold a pixel centre of this bin.
  template <class Footprint>
  PULSAR_FN bool touches(const Footprint& footprint, int row, int column) const {
    const Interval<float> span = footprint.span(centres(row)), own = centres(column);
    return span.low <= own.high && span.high >= own.low;
  }
};

struct Range {
  uint32_t begin, end;
};

// On a GPU each id comes with a key: see cuda/entries.cuh.
struct alignas(8) ListEntry {
  uint32_t key, id;
};

// Pointers into one block of memory, which Python keeps between the passes.
struct Lists {
  static constexpr int64_t kEntryBytes = sizeof(ListEntry);
  static constexpr int64_t kBytesPerPrimitive = kFootprintBytes + 4 * kEntryBytes;
  static constexpr int64_t kBytesPerPixel = kEntryBytes / 2;  // for the bins' starts, and for more entries
  static constexpr int64_t kSpareBytes = 256;
  static constexpr int kBinsPerLong = 3;  // at most one list in so many is long: see cuda/order.cuh

  struct Header {
    uint32_t shift;           // of the bins
    uint32_t segment_length;  // 0 unless the GPU cuts some list into segments
    uint32_t long_length;     // on a GPU, lists at least this long go first
    uint32_t long_count;
  };

  void* footprints;  // [B, N], by id; valid for the ids that are listed
  Header* header;
  uint32_t* starts;     // the position of each bin's first entry, and one past the last of all
  uint32_t* long_bins;  // on a GPU, those with long lists. Null for the tiniest images, which have no room
  uint32_t* ids;        // by position, on the CPU
  ListEntry* entries;   // in their place on a GPU
  uint32_t capacity;    // in entries
  int bin_bits;         // enough for the count of the finest bins

  static int64_t bytes(const Job& job) {
    return kBytesPerPrimitive * job.ids() + kBytesPerPixel * job.pixels() + kSpareBytes;
  }

  static Lists in(const Job& job, char* block) {
    constexpr int64_t kMostPairs = 2'000'000'000;  // positions are 32-bit
    constexpr int64_t kGroup = 8;                  // kernels write this many aligned entries at once
    Header* const header = reinterpret_cast<Header*>(block + kFootprintBytes * job.ids());
    uint32_t* const starts = reinterpret_cast<uint32_t*>(header) + kGroup;
    const uint32_t most_bins = Bins(job, Bins::kFinestShift).count(job);
    const uint32_t most_long = job.pixels() >= 2 * int64_t(most_bins) ? most_bins / kBinsPerLong : 0;
    uint32_t* const long_bins = most_long ? starts + most_bins + 1 : nullptr;
    uint32_t* const ids = starts + ((most_bins + most_long) / kGroup + 1) * kGroup;
    const int64_t room = (block + bytes(job) - reinterpret_cast<char*>(ids)) / kEntryBytes;
    const uint32_t capacity = minimum(room / kGroup * kGroup, kMostPairs);
    return {block,    header,
            starts,   long_bins,
            ids,      reinterpret_cast<ListEntry*>(ids),
            capacity, 32 - __builtin_clz(most_bins)};
  }

  template <class Primitive>
  PULSAR_FN typename Primitive::Footprint& footprint(uint32_t id) const {
    static_assert(sizeof(typename Primitive::Footprint) == kFootprintBytes);
    return static_cast<typename Primitive::Footprint*>(footprints)[id];
  }

  // The positions of the list that holds this pixel.
  PULSAR_FN Range at(const Job& job, int view, int row, int column) const {
    const Bins bins(job, header->shift);
    const uint32_t* start = starts + bins.at(view, row >> bins.shift, column >> bins.shift);
    return {start[0], start[1]};
  }
};

// How many pairs the primitives' boxes make with bins of 2^kFirstShift to 1024 pixels. It starts as all zeros.
template <int kFirstShift>
struct PairCounts {
  static constexpr int kSizes = 11 - kFirstShift;

  unsigned long long of_size[kSizes];

  PULSAR_FN void add(Box box) {
    const auto span = [](uint32_t first, uint32_t end, uint32_t shift) {
      return ((end - 1) >> shift) - (first >> shift) + 1;
    };
    for (int size = 0; size < kSizes; ++size) {
      of_size[size] += span(box.left, box.right, kFirstShift + size) * span(box.top, box.bottom, kFirstShift + size);
    }
  }

  PULSAR_FN PairCounts operator+(PairCounts other) const {
    for (int size = 0; size < kSizes; ++size) other.of_size[size] += of_size[size];
    return other;
  }

  // Larger bins mean fewer pairs to sort, but more entries that each reader of a list must pass over.
  // `scan_cost` is that of passing over one entry of the finest bins, in units of sorting one pair.
  PULSAR_FN int cheapest_shift(uint32_t capacity, float scan_cost) const {
    int best = Bins::kWholeImageShift;
    float least = INFINITY;
    for (int size = 0; size < kSizes; ++size, scan_cost *= 4) {
      const float cost = float(of_size[size]) * (1 + scan_cost);
      if (of_size[size] <= capacity && cost < least) best = kFirstShift + size, least = cost;
    }
    return best;
  }
};

}  // namespace pulsar
