#include "render/cuda/sphere_loop.cuh"

namespace pulsar {
namespace {

// One thread draws a whole box, and a warp waits for its largest. Past this, sorting and stopping early is quicker.
constexpr int kLargestArea = 256;
constexpr int kMostBlocks = 1 << 14;

struct Findings {
  uint32_t left_some, bad_lenses;
};

__global__ void __launch_bounds__(SphereLoop::kThreads)
    splat_kernel(Job job, SphereLoop loop, Claim* claims, Findings* findings) {
  const int view = loop.view();
  const View camera = View::of(job, view);
  const Nearest blend(job);
  bool left_some = false;
  loop.for_each(job, [&](uint32_t index) {
    const Footprint footprint = project(job, blend, camera, Sphere::of(job, view, index));
    if (footprint.box.area() > kLargestArea) {
      left_some = true;
      return;
    }
    // A plain read turns most claims away, and a stale one only costs an atomic.
    splat(job, blend, camera.lens, footprint, view, index, claims, [](Claim* at, Claim claim) {
      if (claim < __ldcg(at)) atomicMin(at, claim);
    });
  });
  if (__syncthreads_or(left_some) && threadIdx.x == 0) atomicOr(&findings->left_some, 1);
  if (!camera.lens.valid() && threadIdx.x == 0) atomicOr(&findings->bad_lenses, 1);
}

}  // namespace

Splatted splat_spheres(const Cuda& cuda, const Job& job, Memory& memory) {
  Claim* claims;
  Findings* findings;
  std::tie(claims, findings) = memory.take(Array<Claim>{job.pixels()}, Array<Findings>{1});
  check(cudaMemsetAsync(claims, 0xff, job.pixels() * sizeof(Claim), cuda.stream));
  const SphereLoop loop(job, kMostBlocks);
  const Findings found = gather_on_host(cuda, findings, [&] {
    launch(cuda, splat_kernel, loop.blocks(job), loop.kThreads, job, loop, claims, findings);
  });
  return {claims, kLargestArea, bool(found.left_some), bool(found.bad_lenses)};
}

}  // namespace pulsar
