#include "render/cuda/patch.cuh"

namespace pulsar {
namespace {

// The warp copies each row of the patch together, so that both reads and writes run along the channels.
__device__ void copy_features(const Job& job, const Patch& patch, const float* source, float* image) {
  const int row_size = min(Patch::kWidth, job.width - patch.left) * job.channels;
  for (int first = 0; first < row_size; first += kWarp) {
    const int element = first + threadIdx.x, column = element / job.channels, channel = element % job.channels;
    for (int row = 0; row < Patch::kHeight; ++row) {
      const auto address = __shfl_sync(kAllLanes, reinterpret_cast<uintptr_t>(source), row * Patch::kWidth + column);
      if (element >= row_size || patch.top + row >= job.height) continue;
      image[job.pixel(patch.view, patch.top + row, patch.left) * job.channels + element] =
          address ? __ldg(reinterpret_cast<const float*>(address) + channel) : 0;
    }
  }
}

__global__ void __launch_bounds__(Patch::kThreads)
    resolve_kernel(Job job, Lists lists, const Claim* claims, Picture out) {
  __shared__ Walk::Shared walks[Patch::kPerTile];
  const Nearest blend(job);
  const Patch patch = Patch::in_tile(job, blockIdx.x);
  const Ray<float> ray = patch.ray(job);

  Claim best = claims && patch.inside ? claims[patch.pixel] : kNoClaim;
  const auto may_win = [&](const Candidate& sphere) { return sphere.bound <= ray.distance_at(job, claim_depth(best)); };
  uint32_t end = 0;
  bool live = patch.inside;
  for (Walk walk(job, lists, patch, walks[threadIdx.y], patch.list(job, lists)); walk.next(blend, live);) {
    while (walk.candidates) {
      const Candidate sphere = walk.sphere(pop_lowest(walk.candidates));
      if (!may_win(sphere)) break;
      const Crossing<float> crossing = cross(job, ray, sphere);
      if (!crossing.hit) continue;
      const Claim claim = make_claim(blend.sample(job, ray, sphere, crossing).depth, walk.index_of(sphere));
      if (claim < best) best = claim, end = sphere.position + 1;
    }
    live = live && may_win(walk.last_sphere());
  }

  const float* source = patch.inside ? finish_claim(job, out, patch.view, patch.row, patch.column, best, end) : nullptr;
  copy_features(job, patch, source, out.image);
}

}  // namespace

void resolve_pixels(const Cuda& cuda, const Job& job, const Lists& lists, const Claim* claims, const Picture& out) {
  launch_patches(cuda, resolve_kernel, tile_count(job), job, lists, claims, out);
}

}  // namespace pulsar
