#include "render/cpu/blocks.h"
#include "render/maths/hit_list.h"

namespace pulsar {
namespace {

template <class Blend>
void list(const Job& job, const Blend& blend, const Lists& lists, Tile tile, const Trace* traces, const HitLists& out) {
  Blocks blocks(job, lists, tile);
  Retracing retracing(blocks, traces);
  HitList hits[kBlocks][kLanes];
  const bool whole_list = HitList::looks_past_trace<Blend>(out);

  blocks.walk(
      blend, whole_list ? blocks.length() : retracing.end, [&](Candidate sphere, uint32_t index, auto for_blocks) {
        for_blocks([&](int block) {
          const Crossing<Floats> crossing = cross(job, blocks.ray(block), sphere);
          const Mask used = crossing.hit && (whole_list ? blocks.inside(block) : retracing.reaches(block, sphere));
          if (!any(used)) return;
          const auto sample = blend.sample(job, blocks.ray(block), sphere, crossing);
          Floats total = 0.f;
          const Link<Floats> link = blend.retrace(retracing.states[block], sphere, sample, used,
                                                  retracing.ends_at(block, sphere), total, total);
          for (int lane = 0; lane < kLanes; ++lane) {
            if (!used.lanes[lane]) continue;
            hits[block][lane].add<Blend>(job, out, blocks.spot(block, lane).pixel, tile.view, index, sphere.ball,
                                         link.weight.lanes[lane], sample.depth.lanes[lane]);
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
