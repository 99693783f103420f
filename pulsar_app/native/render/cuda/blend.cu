#include "render/cuda/channels.cuh"
#include "render/cuda/patch.cuh"

namespace pulsar {
namespace {

template <class Blend, int K>
__global__ void __launch_bounds__(Patch::kThreads) blend_kernel(Job job, Blend blend, Lists lists, Picture out) {
  __shared__ Walk::Shared walks[Patch::kPerTile];
  __shared__ PerLane<Channels<K>> all_features[Patch::kPerTile];
  auto& features = all_features[threadIdx.y];
  const Patch patch(job);
  const Ray<float> ray = patch.ray(job);

  BlendState<float> state;
  Channels<K> colour;
  float weights = 0, depths = 0;
  uint32_t end = 0;
  bool live = patch.inside;
  for (Walk walk(job, lists, patch, walks[threadIdx.y]); walk.next(blend, live);) {
    if (walk.holds_sphere()) features.put(Channels<K>::load(job, job.features_of(patch.view, walk.index)));
    __syncwarp();
    while (walk.candidates) {
      const int slot = pop_lowest(walk.candidates);
      const Candidate sphere = walk.sphere(slot);
      if (blend.done(state, sphere.bound)) break;
      const Crossing<float> crossing = cross(job, ray, sphere);
      if (!crossing.hit) continue;
      const auto sample = blend.sample(job, ray, sphere, crossing);
      const Step<float> step = blend.add(state, sphere, sample, true);
      weights = fmaf(weights, step.keep, step.weight);
      depths = fmaf(step.weight, sample.depth, depths * step.keep);
      colour.scale(step.keep);
      colour.add(step.weight, features[slot]);
      end = sphere.position + 1;
    }
    live = live && !blend.done(state, walk.last_sphere().bound);
  }

  if (!patch.inside) return;
  const float rest =
      finish_pixel(out, patch.pixel, blockIdx.y == 0, weights, depths, {state.peak, state.denominator, end});
  colour.scale(1 / state.denominator);
  colour.add(rest, Channels<K>::load(job, job.background_at(patch.view, patch.row, patch.column)));
  colour.store(job, out.image + patch.pixel * job.channels);
}

}  // namespace

void blend_pixels(const Cuda& cuda, const Job& job, const Lists& lists, const Picture& out, Memory&) {
  with_summing_blend(job, [&](auto blend) {
    with_channel_parts(job, [&](auto k, int parts) {
      launch_patches(cuda, blend_kernel<decltype(blend), decltype(k)::value>, parts, job, blend, lists, out);
    });
  });
}

}  // namespace pulsar
