// Projection with one primitive a lane, and the rasterizing of small spheres with one pixel a lane.
#include "render/cpu/blocks.h"
#include "render/cpu/primitive_loop.h"

namespace pulsar {
namespace {

// Calls visit(index, footprint) for each primitive.
template <class Blend, class Visit>
PULSAR_FN void for_footprints(const Job& job, const Blend& blend, Chunk chunk, Visit visit) {
  using Primitive = typename Blend::Primitive;
  using Values = typename Primitive::template Values<float>;
  const Camera camera = Camera::of(job, chunk.view);
  for (int64_t first = chunk.first; first < chunk.end; first += kGroupSize) {
    const int64_t size = minimum<int64_t>(kGroupSize, chunk.end - first);
    Lanes<Values, kGroupSize> values;
    Lanes<decltype(Primitive::project(job, camera, Values())), kGroupSize> projected;
    for (int64_t i = 0; i < size; ++i) values.set(i, Values::of(job, chunk.view, first + i));
    for (int64_t spare = size; spare % kLanes; ++spare) values.set(spare, values.get(0));
    for (int64_t i = 0; i < size; i += kLanes) projected.set(i, Primitive::project(job, camera, values.vectors(i)));
    for (int64_t i = 0; i < size; ++i) visit(first + i, Primitive::pack(job, blend, projected.get(i)));
  }
}

PULSAR_FN void keep_least(DepthEntry* at, DepthEntry entry) {
  DepthEntry seen = __atomic_load_n(at, __ATOMIC_RELAXED);
  while (entry < seen && !__atomic_compare_exchange_n(at, &seen, entry, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

// Whether every pixel of the sphere's box already holds something nearer than any point of it.
PULSAR_FN bool is_hidden(const Job& job, const SphereFootprint& footprint, const DepthEntry* view_buffer) {
  const Box box = footprint.bounds;
  DepthEntry farthest = 0;
  for (int row = box.top; row < box.bottom; ++row) {
    const DepthEntry* const entries = view_buffer + job.pixel(0, row, 0);
    for (int column = box.left; column < box.right; ++column)
      farthest = maximum(farthest, __atomic_load_n(entries + column, __ATOMIC_RELAXED));
  }
  return farthest >> 32 < footprint.key;
}

PULSAR_FN void draw(const Job& job, const Intrinsics& lens, const SphereFootprint& footprint, uint32_t index,
                    DepthEntry* view_buffer) {
  if (!job.radial() && is_hidden(job, footprint, view_buffer)) return;  // a radial key is not a depth
  const auto sphere = SphereCandidate::of(job, Nearest(job), 0, footprint, 0);
  const Box box = footprint.bounds;
  for (int top = box.top; top < box.bottom; top += kBlockHeight) {
    for (int left = box.left; left < box.right; left += kBlockWidth) {
      const Floats row = lane_rows(top), column = lane_columns(left);
      const auto ray = Ray<Floats>::through(job, lens, row, column);
      const SphereHit<Floats> hit = intersect(job, ray, sphere);
      const Floats depth = surface_depth(ray, sphere.ball, hit);
      DepthEntry* const corner = view_buffer + job.pixel(0, top, left);
      uint32_t hits = lane_bits(hit.exists && row < float(box.bottom) && column < float(box.right));
      for (; hits; hits &= hits - 1) {
        const unsigned lane = __builtin_ctz(hits);
        keep_least(corner + lane / kBlockWidth * job.width + lane % kBlockWidth, depth_entry(depth.lanes[lane], index));
      }
    }
  }
}

}  // namespace

template <>
__attribute__((flatten)) CpuPairCounts project_chunk<kIsa>(const Job& shared_job, Chunk chunk, int skipped_area,
                                                           const Lists& lists) {
  const Job job = shared_job;  // a copy that no store can alias
  return with_blend(job, [&](const auto blend) {
    auto* const out = &lists.footprint<typename decltype(blend)::Primitive>(chunk.view * job.primitives);
    Box straddling[kChunkSize];  // most boxes lie within a tile, and make one pair with bins of any size
    int64_t listed = 0, straddlers = 0;
    for_footprints(job, blend, chunk, [&](uint32_t index, auto footprint) {
      const Box box = footprint.box(job);
      const bool is_listed = box.area() > skipped_area;
      const bool straddles = ((box.left ^ (box.right - 1)) | (box.top ^ (box.bottom - 1))) >= kTileSide;
      out[index] = footprint;
      out[index].key = is_listed ? footprint.key : kNoKey;
      straddling[straddlers] = box, straddlers += is_listed & straddles, listed += is_listed;
    });
    CpuPairCounts counts;
    for (auto& pairs : counts.of_size) pairs = listed - straddlers;
    for (int64_t i = 0; i < straddlers; ++i) counts.add(straddling[i]);
    return counts;
  });
}

template <>
__attribute__((flatten)) bool rasterize_chunk<kIsa>(const Job& shared_job, Chunk chunk, int largest_area,
                                                    DepthEntry* depth_buffer) {
  // Clouds are often in no spatial order, so each sphere waits in a ring while its pixels are fetched.
  constexpr uint32_t kRing = 16;
  const Job job = shared_job;
  const Intrinsics lens = intrinsics_of(job, chunk.view);
  DepthEntry* const view_buffer = depth_buffer + job.pixel(chunk.view, 0, 0);
  SphereFootprint waiting[kRing] = {};
  uint32_t indices[kRing] = {}, count = 0;
  bool any_large = false;

  for_footprints(job, Nearest(job), chunk, [&](uint32_t index, const SphereFootprint& footprint) {
    const Box box = footprint.bounds;
    any_large |= box.area() > largest_area;
    if (box.area() == 0 || box.area() > largest_area) return;
    for (const int row : {int(box.top), (box.top + box.bottom) / 2, box.bottom - 1}) {
      __builtin_prefetch(view_buffer + job.pixel(0, row, (box.left + box.right) / 2));
    }
    const uint32_t slot = count++ % kRing;
    draw(job, lens, waiting[slot], indices[slot], view_buffer);
    waiting[slot] = footprint, indices[slot] = index;
  });
#pragma GCC unroll 1
  for (uint32_t slot = 0; slot < kRing; ++slot) draw(job, lens, waiting[slot], indices[slot], view_buffer);
  return any_large;
}

}  // namespace pulsar
