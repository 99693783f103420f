#include "render/cpu/blocks.h"

namespace pulsar {
namespace {

struct Winners {
  Floats depth = INFINITY;
  Ints index = -1, end = 0;
};

}  // namespace

template <>
__attribute__((flatten)) void resolve_tile<kIsa>(const Job& shared_job, const Lists& lists, Tile tile,
                                                 const Claim* claims, const Picture& out) {
  const Job job = shared_job;  // a copy that no store can alias
  const Nearest blend(job);
  Blocks blocks(job, lists, tile);
  Winners winners[kBlocks];

  blocks.walk(blend, blocks.length(), [&](const Candidate sphere, uint32_t index, auto for_blocks) {
    for_blocks([&](int block) {
      Winners& best = winners[block];
      const Ray<Floats>& ray = blocks.ray(block);
      if (!any(blocks.inside(block) && ray.distance_at(job, best.depth) >= sphere.bound)) return blocks.close(block);
      const Crossing<Floats> crossing = cross(job, ray, sphere);
      const Floats depth = blend.sample(job, ray, sphere, crossing).depth;
      const Mask wins = crossing.hit && (depth < best.depth || (depth == best.depth && best.index > int32_t(index)));
      best = {select(wins, depth, best.depth), select(wins, Ints(index), best.index),
              select(wins, Ints(sphere.position + 1), best.end)};
    });
  });

  blocks.for_pixels([&](Spot at) {
    const Winners& best = winners[at.block];
    const int32_t end = best.end.lanes[at.lane];
    Claim claim = end ? make_claim(best.depth.lanes[at.lane], best.index.lanes[at.lane]) : kNoClaim;
    if (claims) claim = lesser(claim, claims[at.pixel]);
    const float* const source = finish_claim(job, out, tile.view, at.row, at.column, claim, blocks.to_trace(end));
    float* const image = out.image + at.pixel * job.channels;
    for (int channel = 0; channel < job.channels; ++channel) image[channel] = source ? source[channel] : 0;
  });
}

}  // namespace pulsar
