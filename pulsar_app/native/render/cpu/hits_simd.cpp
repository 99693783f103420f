#include "render/cpu/blocks.h"
#include "render/maths/hit_list.h"

namespace pulsar {
namespace {

template <class Blend>
void list(const Job& job, const Blend& blend, const Lists& lists, Tile tile, const Trace* traces, const HitLists& out) {
  Blocks blocks(job, lists, tile);
  Retracing retracing(blocks, traces);
  HitList hits[kBlocks][kLanes];
  Floats last_depths[kBlocks];
  for (Floats& lanes : last_depths) lanes = INFINITY;
  const bool past_trace = HitList::looks_past_trace<Blend>(out);
  const int32_t count = past_trace ? blocks.length() : retracing.end;

  blocks.walk(blend, count, [&](Candidate sphere, uint32_t index, auto for_blocks) {
    for_blocks([&](int block) {
      const Ray<Floats>& ray = blocks.ray(block);
      const Mask live = past_trace
                            ? retracing.ends[block] > 0 && ray.distance_at(job, last_depths[block]) >= sphere.bound
                            : retracing.reaches(block, sphere);
      if (!any(live)) return blocks.close(block);
      const Crossing<Floats> crossing = cross(job, ray, sphere);
      const Mask used = live && crossing.hit;
      const auto sample = blend.sample(job, ray, sphere, crossing);
      Floats total = 0.f;
      const Link<Floats> link =
          blend.retrace(retracing.states[block], sphere, sample, used, retracing.ends_at(block, sphere), total, total);
      for (uint32_t lanes = bits_of(used); lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        hits[block][lane].add<Blend>(job, out, blocks.spot(block, lane).pixel, tile.view, index, sphere.ball,
                                     link.weight.lanes[lane], sample.depth.lanes[lane]);
        last_depths[block].lanes[lane] = hits[block][lane].last_depth;
      }
    });
  });
  blocks.for_pixels([&](Spot at) { hits[at.block][at.lane].finish(out, at.pixel); });
}

}  // namespace

template <>
void list_tile_hits<kIsa>(const Job& job, const Lists& lists, Tile tile, const Trace* traces, const HitLists& out) {
  with_blend(job, [&](auto blend) { list(job, blend, lists, tile, traces, out); });
}

}  // namespace pulsar
