#include "render/cpu/walk.h"

namespace pulsar {
namespace {

struct Winners {
  Floats depth = INFINITY;
  Ints index = -1, end = 0;
};

}  // namespace

template <>
__attribute__((flatten)) void resolve_tile<kIsa>(const Job& shared_job, const Rasterized& spheres, Tile tile,
                                                 const Frame& out) {
  const Job job = shared_job;  // a copy that no store can alias
  Walk<SolidSphere> walk(job, spheres.lists, tile);
  Winners winners[kBlocks];

  walk.for_entries(Nearest(job), walk.length(), [&](SphereCandidate sphere, int32_t index, TouchedBlocks touched) {
    touched.for_each([&](int64_t block) {
      Winners& best = winners[block];
      const Ray<Floats>& ray = walk.sample(block);
      if (!any(ray.distance_at(job, best.depth) >= sphere.bound)) return walk.close(block);
      SphereHit<Floats> hit = intersect(job, ray, sphere);
      const Floats depth = surface_depth(ray, sphere.ball, hit);
      const Mask wins = hit.exists && (depth < best.depth || (depth == best.depth && index < best.index));
      best = {select(wins, depth, best.depth), select(wins, Ints(index), best.index),
              select(wins, Ints(sphere.position + 1), best.end)};
    });
  });

  for_blocks(job, tile, [&](Block block) {
    const Winners& best = winners[block.number];
    const Ints ends = walk.to_saved(best.end);
    block.for_lanes([&](int lane) {
      const int64_t pixel = block.pixel(lane);
      const uint32_t end = ends.lanes[lane];
      DepthEntry winner = end ? depth_entry(best.depth.lanes[lane], best.index.lanes[lane]) : kEmptyEntry;
      if (spheres.depth_buffer) winner = minimum(winner, spheres.depth_buffer[pixel]);
      const float* const source = finish_nearest(job, out, tile.view, block.row(lane), block.column(lane), winner, end);
      float* const image = out.image + pixel * job.channels;
      for (int channel = 0; channel < job.channels; ++channel) image[channel] = source ? source[channel] : 0;
    });
  });
}

}  // namespace pulsar
