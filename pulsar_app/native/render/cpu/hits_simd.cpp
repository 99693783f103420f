#include "render/cpu/walk.h"
#include "render/maths/hit_list.h"

namespace pulsar {
namespace {

template <class Blend>
void list(const Job& job, const Blend& blend, const Lists& lists, Tile tile, const SavedPixel* saved,
          const HitLists& out) {
  Walk<typename Blend::Primitive> walk(job, lists, tile);
  Replay replay(job, tile, walk, saved);
  HitList hits[kBlocks][kLanes];
  Floats last_depths[kBlocks];
  for (Floats& lanes : last_depths) lanes = INFINITY;
  const bool past_winner = HitList::looks_past_winner<Blend>(out);

  const int32_t count = past_winner ? walk.length() : replay.end;
  walk.for_entries(blend, count, [&](auto candidate, uint32_t index, TouchedBlocks touched) {
    touched.for_each([&](int64_t block) {
      const auto& sample = walk.sample(block);
      Mask live = replay.reaches(block, candidate.position);
      if constexpr (Blend::kOneWinner) {
        if (past_winner)
          live = replay.ends[block] > 0 && sample.distance_at(job, last_depths[block]) >= candidate.bound;
      }
      if (!any(live)) return walk.close(block);
      const auto hit = intersect(job, sample, candidate);
      const Mask used = live && hit.exists;
      const auto fragment = blend.fragment(job, sample, candidate, hit);
      const Mask is_last = replay.ends_at(block, candidate.position);
      Floats total = 0.f;
      const Floats weight = blend.replay(replay.states[block], candidate, fragment, used, is_last, total, total).weight;
      const Block pixels = Block::in(job, tile, block);
      for (uint32_t lanes = lane_bits(used); lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        hits[block][lane].template add<Blend>(job, out, pixels.pixel(lane), tile.view, index, candidate,
                                              weight.lanes[lane], fragment.depth.lanes[lane]);
        last_depths[block].lanes[lane] = hits[block][lane].last_depth;
      }
    });
  });
  for_blocks(job, tile, [&](Block block) {
    block.for_lanes([&](int lane) { hits[block.number][lane].finish(out, block.pixel(lane)); });
  });
}

}  // namespace

template <>
void list_tile_hits<kIsa>(const Job& job, const Lists& lists, Tile tile, const SavedPixel* saved, const HitLists& out) {
  with_blend(job, [&](auto blend) { list(job, blend, lists, tile, saved, out); });
}

}  // namespace pulsar
