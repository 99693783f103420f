#include "render/cuda/sphere_loop.cuh"

namespace pulsar {
namespace {

constexpr int kMostBlocks = 4096;  // each leaves a share of the camera's gradient, and one block sums those

template <class Blend>
__global__ void __launch_bounds__(SphereLoop::kThreads)
    project_backward_kernel(Job job, SphereLoop loop, FootprintGradients footprints, Gradients out,
                            CameraGradient* shares) {
  const int view = loop.view();
  const View camera = View::of(job, view);
  CameraGradient share{};
  loop.for_each(job, [&](uint32_t index) { project_adjoint<Blend>(job, camera, view, index, footprints, out, share); });
  if (!out.of_camera()) return;
  share = block_sum(share);
  if (threadIdx.x == 0) shares[blockIdx.x] = share;
}

__global__ void __launch_bounds__(SphereLoop::kThreads)
    sum_camera_shares(CameraShares spheres, CameraShares rays, Gradients out) {
  const int64_t view = blockIdx.x;
  CameraGradient total{};
  const auto add = [&](CameraShares part) {
    for (int64_t i = threadIdx.x; i < part.per_view; i += blockDim.x)
      total = total + part.data[view * part.per_view + i];
  };
  add(spheres), add(rays);
  total = block_sum(total);
  if (threadIdx.x == 0) total.store(out, view);
}

}  // namespace

void project_backward(const Cuda& cuda, const Job& job, const BlendGradients& gradients, const Gradients& out,
                      Memory& memory) {
  const SphereLoop loop(job, kMostBlocks);
  CameraShares shares{nullptr, loop.blocks_per_view};
  if (out.of_camera()) std::tie(shares.data) = memory.take(Array<CameraGradient>{loop.blocks(job)});
  with_blend(job, [&](auto blend) {
    launch(cuda, project_backward_kernel<decltype(blend)>, loop.blocks(job), loop.kThreads, job, loop,
           gradients.footprints, out, shares.data);
  });
  if (out.of_camera()) launch(cuda, sum_camera_shares, job.views, loop.kThreads, shares, gradients.rays, out);
}

}  // namespace pulsar
