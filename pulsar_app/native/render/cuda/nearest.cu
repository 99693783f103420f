#include "render/cuda/walk.cuh"

namespace pulsar {
namespace {

// The warp copies each row of the patch together, so that both reads and writes run along the channels.
// A pixel without a source gets `fill`.
__device__ void copy_features(const Job& job, const Patch& patch, const float* source, float fill, float* image) {
  const int row_size = min(Patch::kWidth, job.width - patch.left) * job.channels;
  for (int first = 0; first < row_size; first += kWarp) {
    const int element = first + threadIdx.x, column = element / job.channels, channel = element % job.channels;
    for (int row = 0; row < Patch::kHeight; ++row) {
      const auto address = __shfl_sync(kAllLanes, reinterpret_cast<uintptr_t>(source), row * Patch::kWidth + column);
      if (element >= row_size || patch.top + row >= job.height) continue;
      image[job.pixel(patch.view, patch.top + row, patch.left) * job.channels + element] =
          address ? __ldg(reinterpret_cast<const float*>(address) + channel) : fill;
    }
  }
}

// Lets the listed spheres improve on `best`. Returns one past the list position of the one that wins, or 0.
__device__ uint32_t find_nearest(const Job& job, const Rasterized& spheres, const Patch& patch, Range list,
                                 DepthEntry& best) {
  __shared__ Walk<Nearest>::Shared walks[kWarpsInBlock];
  const Nearest blend(job);
  const Lists& lists = spheres.lists;
  const Ray<float> ray = patch.sample<SolidSphere>(job);
  const auto may_win = [&](const SphereCandidate& sphere) {
    return sphere.bound <= ray.distance_at(job, depth_of(best));
  };
  uint32_t end = 0;
  bool live = patch.inside;
  for (Walk<Nearest> walk(job, blend, lists, patch, walks[warp_in_block()], list); walk.next(live);) {
    while (walk.covering) {
      const SphereCandidate sphere = walk.candidate(pop_highest(walk.covering));
      if (!may_win(sphere)) break;
      const SphereHit<float> hit = intersect(job, ray, sphere);
      const float depth = surface_depth(ray, sphere.ball, hit);
      if (!hit.exists || depth > depth_of(best)) continue;
      const uint32_t index =
          spheres.indices ? spheres.indices[lists.entries[sphere.position].id] : walk.index_of(sphere);
      if (depth_entry(depth, index) < best) best = depth_entry(depth, index), end = sphere.position + 1;
    }
    live = live && may_win(walk.last_candidate());
  }
  return end;
}

__global__ void __launch_bounds__(kThreadsInBlock) resolve_kernel(Job job, Rasterized spheres, Frame out) {
  const Patch patch = Patch::in_tile(job, blockIdx.x);
  DepthEntry best = spheres.depth_buffer && patch.inside ? spheres.depth_buffer[patch.pixel] : kEmptyEntry;
  const Range list = patch.list(job, spheres.lists);
  const uint32_t end = list.begin < list.end ? find_nearest(job, spheres, patch, list, best) : 0;

  const float* source =
      patch.inside ? finish_nearest(job, out, patch.view, patch.row, patch.column, best, end) : nullptr;
  const bool valid = intrinsics_of(job, patch.view).valid();
  if (!valid && patch.inside) out.alpha[patch.pixel] = out.depth[patch.pixel] = NAN;
  copy_features(job, patch, valid ? source : nullptr, valid ? 0 : NAN, out.image);
}

}  // namespace

void resolve_pixels(const Cuda& cuda, const Job& job, const Rasterized& spheres, const Frame& out) {
  launch_patches(cuda, resolve_kernel, tile_count(job), job, spheres, out);
}

}  // namespace pulsar
