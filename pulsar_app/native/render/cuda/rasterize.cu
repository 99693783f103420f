#include "render/cuda/bin.cuh"

namespace pulsar {
namespace {

// One thread draws a whole box, and a warp waits for its largest. Past this, sorting and stopping early is quicker.
constexpr int kLargestArea = 7 * 7;
// Of the larger spheres, in each view. A huge cloud seldom has many, so it is not given the memory to list them all.
constexpr int kMostListed = 1 << 21;
constexpr int kMostRasterizingBlocks = 1 << 14, kMostProjectingBlocks = 512;

struct Listed {
  int per_view;
  uint32_t* lasts;    // [B]: the last place given out, even if past the end. They start at -1, as the depth buffer does
  uint32_t* indices;  // [B, per_view]

  __device__ uint32_t count(int view) const { return min(lasts[view] + 1, uint32_t(per_view)); }
};

__device__ void draw(const Job& job, const Intrinsics& lens, const SphereFootprint& footprint, int view, uint32_t index,
                     DepthEntry* depth_buffer) {
  const auto sphere = SphereCandidate::of(job, Nearest(job), view, footprint, 0);
  const Box box = footprint.bounds;
  // One loop over the box, so that lanes with boxes of different shapes stay together.
  for (int row = box.top, column = box.left; row < box.bottom;) {
    const auto ray = Ray<float>::through(job, lens, row, column);
    const SphereHit<float> hit = intersect(job, ray, sphere);
    if (hit.exists) {
      DepthEntry* const at = depth_buffer + job.pixel(view, row, column);
      const DepthEntry entry = depth_entry(surface_depth(ray, sphere.ball, hit), index);
      // A plain read turns most away, and a stale one costs only the atomic.
      if (entry < __ldca(at)) atomicMin(at, entry);
    }
    if (++column == box.right) column = box.left, ++row;
  }
}

__global__ void __launch_bounds__(PrimitiveLoop::kThreads)
    rasterize_kernel(Job job, PrimitiveLoop loop, DepthEntry* depth_buffer, Listed listed) {
  const int view = loop.view();
  const Camera camera = Camera::of(job, view);
  if (!camera.valid()) return;
  loop.for_each([&](uint32_t index) {
    const auto sphere = SolidSphere::project(job, camera, SphereValues<float>::of(job, view, index));
    const SphereFootprint footprint = SolidSphere::pack(job, Nearest(job), sphere);
    if (footprint.bounds.area() == 0) return;
    const uint32_t place = footprint.bounds.area() > kLargestArea ? atomicAdd(listed.lasts + view, 1u) + 1 : ~0u;
    if (place >= uint32_t(listed.per_view)) return draw(job, camera, footprint, view, index, depth_buffer);
    listed.indices[view * listed.per_view + place] = index;
  });
}

// A kernel of its own, so that the one above needs few registers.
__global__ void __launch_bounds__(PrimitiveLoop::kThreads)
    project_listed_kernel(Job job, PrimitiveLoop loop, Listed listed, Binning binning) {
  const int view = loop.view(), last_view = job.views - 1;
  const uint32_t count = listed.count(view);
  if (view == last_view) loop.primitives = count;  // the sort does not read past these
  const Camera camera = Camera::of(job, view);
  FootprintWriter writer(binning);
  loop.for_each([&](uint32_t place) {
    const uint32_t id = view * listed.per_view + place;
    writer.write(job, id,
                 place < count ? footprint_of(job, Nearest(job), camera, view, listed.indices[id]) : SphereFootprint{});
  });
  writer.finish(last_view * listed.per_view + listed.count(last_view));
}

}  // namespace

Rasterized rasterize_small_spheres(const Cuda& cuda, const Job& job, float* colours, Memory& memory) {
  Job large = job;
  large.primitives = minimum(job.primitives, kMostListed);
  Listed listed{large.primitives};
  DepthEntry* depth_buffer;
  std::tie(depth_buffer, listed.lasts, listed.indices) =
      memory.take(Array<DepthEntry>{job.pixels()}, Array<uint32_t>{job.views}, Array<uint32_t>{large.ids()});
  static_assert(kEmptyEntry == ~DepthEntry(0));
  const size_t bytes = reinterpret_cast<char*>(listed.lasts + job.views) - reinterpret_cast<char*>(depth_buffer);
  check(cudaMemsetAsync(depth_buffer, 0xff, bytes, cuda.stream));
  const PrimitiveLoop all(job.views, job.primitives, kMostRasterizingBlocks);
  launch(cuda, rasterize_kernel, all.blocks(), all.kThreads, job, all, depth_buffer, listed);

  const Binning binning(cuda, large, temporary_lists(large, memory), memory);
  const PrimitiveLoop places(job.views, large.primitives, kMostProjectingBlocks);
  launch(cuda, project_listed_kernel, places.blocks(), places.kThreads, job, places, listed, binning);
  binning.fill_lists(cuda, large);
  if (colours) evaluate_colours(cuda, job, nullptr, colours);
  return {depth_buffer, binning.lists, listed.indices};
}

}  // namespace pulsar
