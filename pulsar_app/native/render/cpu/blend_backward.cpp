// Tiles write down what they add to each sphere, and the shares are then summed in tile order: no atomics, and the
// same bits for any number of threads.
#include <cstring>

#include "common/threads.h"
#include "render/cpu/tiles.h"

namespace pulsar {
namespace {

// Tiles go in waves, so that the shares in flight need little memory and stay in cache.
constexpr int64_t kWaveFloats = 1 << 21;
constexpr int kLeastTilesPerThread = 8;  // so that a wave's threads finish together
constexpr int64_t kSharesPerThread = 8192;
constexpr int kOwnedRunShift = 8;  // threads own runs of 256 spheres, and so whole cache lines

// In a close-up this is a few entries of a list of millions.
uint32_t entries_reached(const Job& job, const Lists& lists, Tile tile, const Trace* traces) {
  constexpr uint32_t kShortList = 1024;  // not worth reading the traces for
  const Range list = lists.at(job, tile.view, tile.top, tile.left);
  if (list.end - list.begin < kShortList) return list.end - list.begin;
  uint32_t end = list.begin;
  for (int row = 0; row < tile.rows; ++row) {
    const Trace* const first = traces + job.pixel(tile.view, tile.top + row, tile.left);
    for (int column = 0; column < tile.columns; ++column) end = greater(end, first[column].end);
  }
  return end - list.begin;
}

struct Waves {
  std::vector<int64_t> first_tiles{0};  // and one past the last
  std::vector<int64_t> offsets;         // of each tile's shares in its wave's buffer
  int64_t most_floats = 0;

  Waves(const Cpu& cpu, const Job& job, const Lists& lists, const Trace* traces) : offsets(Tile::count(job)) {
    int64_t floats = 0;
    for (int64_t number = 0; number < Tile::count(job); ++number) {
      if (floats > kWaveFloats && number - first_tiles.back() >= kLeastTilesPerThread * cpu.threads) {
        first_tiles.push_back(number), floats = 0;
      }
      offsets[number] = floats;
      floats += entries_reached(job, lists, Tile::numbered(job, number), traces) * TileShare::floats(job);
      most_floats = greater(most_floats, floats);
    }
    first_tiles.push_back(Tile::count(job));
  }
};

void add_share(const Job& job, int view, TileShare& share, const FootprintGradients& footprints, float* features) {
  const int64_t id = int64_t(view) * job.spheres + share.index;
  if (footprints.balls) {
    Ball& ball = footprints.balls[id];
    ball.x += share.x, ball.y += share.y, ball.z += share.z, ball.radius += share.radius;
  }
  if (footprints.strengths) footprints.strengths[id] += share.strength;
  if (!features) return;
  features += job.features.offset(view) + int64_t(share.index) * job.channels;
  for (int channel = 0; channel < job.channels; ++channel) features[channel] += share.features()[channel];
}

template <class T>
T* zeroed(const Cpu& cpu, T* data, int64_t count) {
  constexpr int64_t kBytesPerPiece = 1 << 20;
  if (!data || count == 0) return nullptr;
  parallel_ranges(cpu, count, kBytesPerPiece / sizeof(T),
                  [&](int64_t begin, int64_t end) { std::memset(data + begin, 0, (end - begin) * sizeof(T)); });
  return data;
}

}  // namespace

BlendGradients blend_backward(const Cpu& cpu, const Job& job, const Lists& lists, const Backward& pass,
                              Memory& memory) {
  const Waves waves(cpu, job, lists, pass.picture.traces);
  const int64_t tiles = Tile::count(job), balls = pass.out.of_geometry() ? job.ids() : 0;
  const int64_t strengths = wants_strengths(job, pass.out) ? job.ids() : 0;
  FootprintGradients footprints;
  CameraGradient* rays;
  float *scratch, *shares;
  std::tie(footprints.balls, footprints.strengths, rays, scratch, shares) =
      memory.take(Array<Ball>{balls}, Array<float>{strengths}, Array<CameraGradient>{tiles},
                  Array<float>{cpu.threads * Tile::scratch_size(job)}, Array<float>{waves.most_floats});
  footprints = {zeroed(cpu, footprints.balls, balls), zeroed(cpu, footprints.strengths, strengths)};
  float* const features = zeroed(cpu, pass.out.features, job.features.count * job.features.size);

  std::vector<uint32_t> counts(tiles);
  for (size_t wave = 1; wave < waves.first_tiles.size(); ++wave) {
    const int64_t first = waves.first_tiles[wave - 1], end = waves.first_tiles[wave];
    std::atomic<int64_t> total{0};
    parallel_tasks(cpu, end - first, [&](int64_t task, int worker) {
      const int64_t number = first + task;
      total += counts[number] = with_isa(cpu.isa, [&](auto isa) {
        return blend_tile_backward<isa.value>(job, lists, Tile::numbered(job, number), pass,
                                              scratch + worker * Tile::scratch_size(job),
                                              shares + waves.offsets[number], rays[number]);
      });
    });

    const uint32_t owners = lesser<int64_t>(cpu.threads, ceil_div(total, kSharesPerThread));
    parallel_tasks(cpu, owners, [&](int64_t owner, int) {
      for (int64_t number = first; number < end; ++number) {
        const int view = Tile::numbered(job, number).view;
        for (uint32_t i = 0; i < counts[number]; ++i) {
          auto& share = *reinterpret_cast<TileShare*>(shares + waves.offsets[number] + i * TileShare::floats(job));
          if ((share.index >> kOwnedRunShift) % owners == owner) add_share(job, view, share, footprints, features);
        }
      }
    });
  }
  return {footprints, {rays, tiles / job.views}};
}

}  // namespace pulsar
