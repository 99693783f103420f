#include "render/cuda/sphere_loop.cuh"

namespace pulsar {
namespace {

// One thread draws a whole box, and a warp waits for its largest. Past this, sorting and stopping early is quicker.
constexpr int kLargestArea = 256;
constexpr int kMostBlocks = 1 << 14;

struct Findings {
  uint32_t left_some, bad_lenses;
};

__device__ void splat(const Job& job, const Lens& lens, const Candidate& sphere, Box box, int view, uint32_t index,
                      Claim* claims) {
  // One loop over the box, so that lanes with boxes of different shapes stay together.
  for (int row = box.top, column = box.left; row < box.bottom;) {
    const auto ray = Ray<float>::through(job, lens, row, column);
    const Crossing<float> crossing = cross(job, ray, sphere);
    if (crossing.hit) {
      Claim* const at = claims + job.pixel(view, row, column);
      const Claim claim = make_claim(surface_depth(ray, sphere.ball, crossing), index);
      if (claim < __ldcg(at))
        atomicMin(at, claim);  // a plain read turns most away, and a stale one costs only the atomic
    }
    if (++column == box.right) column = box.left, ++row;
  }
}

__global__ void __launch_bounds__(SphereLoop::kThreads)
    splat_kernel(Job job, SphereLoop loop, Claim* claims, Findings* findings) {
  const int view = loop.view();
  const View camera = View::of(job, view);
  const Nearest blend(job);
  bool left_some = false;
  loop.for_each(job, [&](uint32_t index) {
    const Footprint footprint = footprint_of(job, blend, camera, view, index);
    const int area = footprint.box.area();
    left_some |= area > kLargestArea;
    if (area > 0 && area <= kLargestArea)
      splat(job, camera.lens, Candidate::of(blend, footprint, 0), footprint.box, view, index, claims);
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
