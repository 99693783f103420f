#include "render/cuda/patch.cuh"
#include "render/maths/hit_list.h"

namespace pulsar {
namespace {

template <class Blend>
__global__ void __launch_bounds__(Patch::kThreads)
    hits_kernel(Job job, Blend blend, Lists lists, const Trace* traces, HitLists out) {
  __shared__ Walk::Shared walks[Patch::kPerTile];
  const Patch patch = Patch::in_tile(job, blockIdx.x);
  const Ray<float> ray = patch.ray(job);
  Retracing retracing(patch, traces);
  const bool past_trace = HitList::looks_past_trace<Blend>(out);

  HitList hits;
  const Range list = patch.list(job, lists);
  Walk walk(job, lists, patch, walks[threadIdx.y], past_trace ? list : retracing.reached(list));
  const auto matters = [&](const Candidate& sphere) {
    return past_trace ? sphere.bound <= ray.distance_at(job, hits.last_depth) : retracing.reaches(sphere);
  };
  for (bool live = retracing.end > 0; walk.next(blend, live); live = live && matters(walk.last_sphere())) {
    while (walk.candidates) {
      const Candidate sphere = walk.sphere(pop_lowest(walk.candidates));
      if (!matters(sphere)) break;
      const Crossing<float> crossing = cross(job, ray, sphere);
      if (!crossing.hit) continue;
      const auto sample = blend.sample(job, ray, sphere, crossing);
      float total = 0;
      const Link<float> link =
          blend.retrace(retracing.state, sphere, sample, true, retracing.ends_at(sphere), total, total);
      hits.add<Blend>(job, out, patch.pixel, patch.view, walk.index_of(sphere), sphere.ball, link.weight, sample.depth);
    }
  }
  if (patch.inside) hits.finish(out, patch.pixel);
}

}  // namespace

void list_hits(const Cuda& cuda, const Job& job, const Lists& lists, const Trace* traces, const HitLists& out) {
  with_blend(job, [&](auto blend) {
    launch_patches(cuda, hits_kernel<decltype(blend)>, tile_count(job), job, blend, lists, traces, out);
  });
}

}  // namespace pulsar
