#include "render/cuda/sphere_loop.cuh"

namespace pulsar {
namespace {

// Enough to fill a large GPU. Each block ends in a dozen atomics on the same few words, so more would queue there.
constexpr int kMostBlocks = 512;

__device__ void add_atomically(Census* total, const Census& part) {
  if (part.bad_lenses) atomicOr(&total->bad_lenses, 1);
  if (part.spheres == 0) return;
  for (int size = 0; size < Census::kSizes; ++size) atomicAdd(total->pairs + size, part.pairs[size]);
  atomicAdd(&total->spheres, part.spheres);
  atomicMax(&total->most_key, part.most_key);
  atomicMax(&total->most_inverted_key, part.most_inverted_key);
}

template <class Blend>
__global__ void __launch_bounds__(SphereLoop::kThreads)
    project_kernel(Job job, Blend blend, SphereLoop loop, int skipped_area, Footprint* __restrict__ footprints,
                   uint64_t* __restrict__ order, Census* total) {
  const int view = loop.view();
  const View camera = View::of(job, view);
  Census census{};
  census.bad_lenses = !camera.lens.valid();
  loop.for_each(job, [&](uint32_t index) {
    const uint32_t id = view * job.spheres + index;
    const Footprint footprint = footprint_of(job, blend, camera, view, index);
    const bool kept = footprint.box.area() > skipped_area;
    order[id] = kept ? uint64_t(id) << 32 | footprint.key : Projected::kLeftOut;
    if (kept) footprints[id] = footprint, census.add(footprint);
  });
  census = block_sum(census);
  if (threadIdx.x == 0) add_atomically(total, census);
}

}  // namespace

Projected project_spheres(const Cuda& cuda, const Job& job, int skipped_area, Footprint* footprints, Memory& memory) {
  Census* total;
  uint64_t* order;
  std::tie(total, order) = memory.take(Array<Census>{1}, Array<uint64_t>{job.ids()});
  const SphereLoop loop(job, kMostBlocks);
  const Census census = gather_on_host(cuda, total, [&] {
    with_blend(job, [&](auto blend) {
      launch(cuda, project_kernel<decltype(blend)>, loop.blocks(job), loop.kThreads, job, blend, loop, skipped_area,
             footprints, order, total);
    });
  });
  return {census, order};
}

}  // namespace pulsar
