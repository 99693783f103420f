#include "render/cuda/bin.cuh"

namespace pulsar {
namespace {

// Enough to fill a large GPU. Each block ends in atomics on the same few words, so more would queue there.
constexpr int kMostBlocks = 512;

template <class Blend>
__global__ void __launch_bounds__(PrimitiveLoop::kThreads, 4)
    project_kernel(Job job, Blend blend, PrimitiveLoop loop, Binning binning) {
  const int view = loop.view();
  const Camera camera = Camera::of(job, view);
  FootprintWriter writer(binning);
  loop.for_each([&](uint32_t index) {
    writer.write(job, view * job.primitives + index, footprint_of(job, blend, camera, view, index));
  });
  writer.finish(job.ids());
}

}  // namespace

void list_primitives(const Cuda& cuda, const Job& job, const Lists& lists, float* colours, Memory& memory) {
  const Binning binning(cuda, job, lists, memory);
  const PrimitiveLoop loop(job.views, job.primitives, kMostBlocks);
  with_blend(job, [&](auto blend) {
    launch(cuda, project_kernel<decltype(blend)>, loop.blocks(), loop.kThreads, job, blend, loop, binning);
  });
  binning.fill_lists(cuda, job);
  if (colours) evaluate_colours(cuda, job, binning.keys, colours);
}

}  // namespace pulsar
