// Tiles write down what they add to each primitive, and that is then summed in tile order: no atomics, and the same
// bits for any number of threads.
#include <cstring>

#include "common/threads.h"
#include "render/cpu/pages.h"
#include "render/cpu/tiles.h"

namespace pulsar {
namespace {

// Tiles go in rounds, so that their gradients need little memory and stay in cache.
constexpr int64_t kRoundFloats = 1 << 21;
constexpr int kLeastTilesPerThread = 8;  // so that a round's threads finish together
constexpr int64_t kGradientsPerThread = 4096;
constexpr int kOwnedRunShift = 8;  // threads own runs of 256 primitives, and so whole cache lines

// In a close-up this is a few entries of a list of millions.
uint32_t entries_reached(const Job& job, const Lists& lists, Tile tile, const SavedPixel* saved) {
  constexpr uint32_t kShortList = 1024;  // not worth reading the pixels for
  const Range list = lists.at(job, tile.view, tile.top, tile.left);
  if (list.end - list.begin < kShortList) return list.end - list.begin;
  uint32_t end = list.begin;
  for (int row = 0; row < tile.rows; ++row) {
    const SavedPixel* const first = saved + job.pixel(tile.view, tile.top + row, tile.left);
    for (int column = 0; column < tile.columns; ++column) end = maximum(end, first[column].end);
  }
  return end - list.begin;
}

struct Rounds {
  std::vector<int64_t> first_tiles{0};  // and one past the last
  std::vector<int64_t> offsets;         // of each tile's gradients in its round's buffer
  int64_t most_floats = 0;

  Rounds(const Cpu& cpu, const Job& job, const Lists& lists, const SavedPixel* saved, int64_t floats_per_entry)
      : offsets(Tile::count(job)) {
    int64_t floats = 0;
    for (int64_t number = 0; number < Tile::count(job); ++number) {
      if (floats > kRoundFloats && number - first_tiles.back() >= kLeastTilesPerThread * cpu.threads) {
        first_tiles.push_back(number), floats = 0;
      }
      offsets[number] = floats;
      floats += entries_reached(job, lists, Tile::numbered(job, number), saved) * floats_per_entry;
      most_floats = maximum(most_floats, floats);
    }
    first_tiles.push_back(Tile::count(job));
  }
};

template <class Primitive>
struct Totals {
  using Record = GradientRecord<Primitive>;

  Record* records;  // or null
  float* features;  // or null
  bool colours_in_records;

  // Adds those of a tile's gradients whose primitives belong to this owner.
  void add(const Job& job, int view, float* gradients, uint32_t count, uint32_t owner, uint32_t owners) const {
    constexpr uint32_t kRun = 64;
    const auto at = [&](uint32_t i) {
      return reinterpret_cast<TileGradient<Primitive>*>(gradients + i * TileGradient<Primitive>::floats(job));
    };
    const auto is_own = [&](uint32_t index) {
      return ((index >> kOwnedRunShift) * 0x9e3779b1u * uint64_t(owners)) >> 32 == owner;
    };
    Record* const view_records = records ? records + int64_t(view) * job.primitives : nullptr;
    float* const view_features = features ? features + job.features.offset(view) : nullptr;
    for (uint32_t first = 0; first < count; first += kRun) {
      // Picked out first, since who owns the next one cannot be predicted.
      TileGradient<Primitive>* own[kRun];
      uint32_t found = 0;
      for (uint32_t i = first; i < minimum(first + kRun, count); ++i) own[found] = at(i), found += is_own(at(i)->index);
      for (uint32_t i = 0; i < found && records; ++i) __builtin_prefetch(view_records + own[i]->index);
      with_channels(job, [&](auto channels) {
        for (uint32_t i = 0; i < found; ++i) {
          const int64_t index = own[i]->index;
          if (records) add_floats(&view_records[index].geometry, &own[i]->geometry, Record::kGeometryFloats);
          if (colours_in_records) add_floats(view_records[index].colour, own[i]->features(), channels);
          if (features) add_floats(view_features + index * channels, own[i]->features(), channels);
        }
      });
    }
  }

  static void add_floats(void* __restrict to, const void* __restrict from, int count) {
    for (int i = 0; i < count; ++i) static_cast<float*>(to)[i] += static_cast<const float*>(from)[i];
  }
};

template <class T>
T* zeroed(const Cpu& cpu, T* data, int64_t count) {
  constexpr int64_t kBytesPerTask = 1 << 20;
  if (!data || count == 0) return nullptr;
  parallel_ranges(cpu, count, kBytesPerTask / sizeof(T), [&](int64_t begin, int64_t end) {
    std::memset(static_cast<void*>(data + begin), 0, (end - begin) * sizeof(T));
  });
  return data;
}

template <class Primitive>
BlendGradients run(const Cpu& cpu, const Job& job, const Lists& lists, const Backward& pass, Memory& memory) {
  const Rounds rounds(cpu, job, lists, pass.frame.saved, TileGradient<Primitive>::floats(job));
  const int64_t tiles = Tile::count(job), records = pass.out.of_geometry() ? job.ids() : 0;
  Totals<Primitive> totals{nullptr, nullptr, records_hold_colours(job, pass.out)};
  CameraGradient* rays;
  float *scratch, *gradients;
  std::tie(totals.records, rays, scratch, gradients) =
      memory.take(Array<GradientRecord<Primitive>>{records}, Array<CameraGradient>{tiles},
                  Array<float>{cpu.threads * Tile::scratch_size(job)}, Array<float>{rounds.most_floats});
  prefer_huge_pages(totals.records, records);
  prefer_huge_pages(gradients, rounds.most_floats);
  zeroed(cpu, totals.records, records);
  if (!totals.colours_in_records)
    totals.features = zeroed(cpu, pass.out.features, job.features.rows * job.features.row_size);

  std::vector<uint32_t> counts(tiles);
  for (size_t round = 1; round < rounds.first_tiles.size(); ++round) {
    const int64_t first = rounds.first_tiles[round - 1], end = rounds.first_tiles[round];
    std::atomic<int64_t> total{0};
    parallel_tasks(cpu, end - first, [&](int64_t task, int worker) {
      const int64_t number = first + task;
      total += counts[number] = with_isa(cpu.isa, [&](auto isa) {
        return blend_tile_backward<isa.value>(job, lists, Tile::numbered(job, number), pass,
                                              scratch + worker * Tile::scratch_size(job),
                                              gradients + rounds.offsets[number], rays[number]);
      });
    });

    const uint32_t owners = minimum<int64_t>(cpu.threads, ceil_div(total, kGradientsPerThread));
    parallel_tasks(cpu, owners, [&](int64_t owner, int) {
      for (int64_t number = first; number < end; ++number) {
        totals.add(job, Tile::numbered(job, number).view, gradients + rounds.offsets[number], counts[number], owner,
                   owners);
      }
    });
  }
  return {totals.records, {rays, tiles / job.views}};
}

}  // namespace

BlendGradients blend_backward(const Cpu& cpu, const Job& job, const Lists& lists, const Backward& pass,
                              Memory& memory) {
  return with_blend(
      job, [&](auto blend) { return run<typename decltype(blend)::Primitive>(cpu, job, lists, pass, memory); });
}

}  // namespace pulsar
