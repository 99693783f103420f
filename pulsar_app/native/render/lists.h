// The image is cut into square bins, and each bin lists the spheres that may touch it, in the blend's order.
// The bins' size is chosen for each render, so that huge spheres do not make huge lists.
#pragma once

#include <stdexcept>

#include "render/maths/footprint.h"

namespace pulsar {

// The bins of every view, 2^shift pixels on a side, numbered by view, row and column.
struct Bins {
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
};

struct Range {
  uint32_t begin, end;
};

struct Lists {
  static constexpr int kHeaderWords = 2;

  const Footprint* footprints;  // [B, N], by id; valid for the ids that are listed
  const uint32_t* words;        // the bins' shift; where in here each bin's list starts, and the last ends; the ids
  int64_t length;               // of the words

  static PULSAR_FN int64_t first_position(uint32_t bins) { return int64_t(bins) + kHeaderWords; }

  // The positions of the list that holds this pixel.
  PULSAR_FN Range at(const Job& job, int view, int row, int column) const {
    if (!words) return {0, 0};
    const Bins bins(job, words[0]);
    const uint32_t* start = words + 1 + bins.at(view, row >> bins.shift, column >> bins.shift);
    return {start[0], start[1]};
  }
};

// What projection learns about the spheres it keeps. All zeros is the empty census.
struct Census {
  static constexpr int kFinestShift = 3, kSizes = 8;  // bins of 8 to 1024 pixels

  unsigned long long pairs[kSizes];  // of a sphere and a bin that it touches, for each size of bin
  uint32_t spheres;
  uint32_t most_key, most_inverted_key;  // the range of keys, both ends as maxima
  uint32_t bad_lenses;

  PULSAR_FN void add(const Footprint& footprint) {
    const Box box = footprint.box;
    const auto span = [](uint32_t first, uint32_t end, uint32_t shift) {
      return ((end - 1) >> shift) - (first >> shift) + 1;
    };
    for (int size = 0; size < kSizes; ++size) {
      pairs[size] += span(box.left, box.right, kFinestShift + size) * span(box.top, box.bottom, kFinestShift + size);
    }
    spheres += 1;
    most_key = greater(most_key, footprint.key);
    most_inverted_key = greater(most_inverted_key, ~footprint.key);
  }

  PULSAR_FN Census operator+(Census other) const {
    for (int size = 0; size < kSizes; ++size) other.pairs[size] += pairs[size];
    other.spheres += spheres;
    other.most_key = greater(other.most_key, most_key);
    other.most_inverted_key = greater(other.most_inverted_key, most_inverted_key);
    other.bad_lenses |= bad_lenses;
    return other;
  }

  int64_t pairs_at(int shift) const { return pairs[shift - kFinestShift]; }

  // Keys differ only in this many low bits, and a sort can leave the others alone.
  int key_bits() const { return 32 - __builtin_clz((most_key ^ ~most_inverted_key) | 1); }

  // Larger bins mean fewer pairs to sort, but more entries that each reader of a list must pass over.
  // `scan_cost` is that of passing over one entry for 2^finest_shift pixels squared, in units of sorting one pair.
  Bins cheapest_bins(const Job& job, int finest_shift, double scan_cost) const {
    constexpr int64_t kMostPairs = 2'000'000'000;  // positions, header included, are 32-bit
    int best = 0;
    double least = INFINITY;
    for (int shift = finest_shift; shift < kFinestShift + kSizes; ++shift, scan_cost *= 4) {
      const double cost = pairs_at(shift) * (1 + scan_cost);
      if (pairs_at(shift) <= kMostPairs && cost < least) best = shift, least = cost;
    }
    if (best) return Bins(job, best);
    throw std::length_error(
        "the spheres make more than 2,000,000,000 pairs with the image's tiles; render fewer views, fewer or smaller "
        "spheres, or a smaller image");
  }
};

}  // namespace pulsar
