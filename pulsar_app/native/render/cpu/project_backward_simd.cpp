// The projection's adjoint, with one primitive a lane.
#include "render/cpu/lanes.h"
#include "render/cpu/primitive_loop.h"

namespace pulsar {
namespace {

// Calls add(index, gradient) for those of the chunk's primitives that have one in its view.
template <class Primitive, class Add>
PULSAR_FN void for_gradients(const Job& job, Chunk chunk, const GradientRecord<Primitive>* records,
                             CameraGradientOf<Floats>* of_camera, Add add) {
  using Values = typename Primitive::template Values<float>;
  using Geometry = typename GradientRecord<Primitive>::Geometry;
  // Only what was drawn has a gradient, so this also keeps out the values that are not finite.
  uint32_t drawn[kChunkSize];
  int64_t count = 0;
  for (uint32_t index = chunk.first; index < chunk.end; ++index) {
    drawn[count] = index, count += records[index].has_geometry();
  }

  const Camera camera = Camera::of(job, chunk.view);
  for (int64_t first = 0; first < count; first += kGroupSize) {
    const uint32_t* const indices = drawn + first;
    const int64_t size = minimum<int64_t>(kGroupSize, count - first);
    Lanes<Values, kGroupSize> values, gradients;
    Lanes<Geometry, kGroupSize> footprints;
    for (int64_t i = 0; i < size; ++i) {
      values.set(i, Values::of(job, chunk.view, indices[i]));
      footprints.set(i, records[indices[i]].geometry);
    }
    for (int64_t spare = size; spare % kLanes; ++spare)
      values.set(spare, values.get(0)), footprints.set(spare, Geometry());
    for (int64_t i = 0; i < size; i += kLanes) {
      gradients.set(i, Primitive::project_adjoint(job, camera, values.vectors(i), footprints.vectors(i), of_camera));
    }
    for (int64_t i = 0; i < size; ++i) add(indices[i], gradients.get(i));
  }
}

// From one view's records to the features' gradient. Views that share their features add to what is there.
template <class Record>
PULSAR_FN void write_colours(const Job& job, Chunk chunk, const Record* records, float* of_features) {
  const bool adds = job.features.rows == 1 && chunk.view > 0;
  with_channels(job, [&](auto channels) {
    for (int64_t index = chunk.first; index < chunk.end; ++index) {
      float* const to = of_features + job.features.offset(chunk.view) + index * channels;
      for (int c = 0; c < channels; ++c) to[c] = adds ? to[c] + records[index].colour[c] : records[index].colour[c];
    }
  });
}

}  // namespace

template <>
__attribute__((flatten)) CameraGradient project_chunk_backward<kIsa>(const Job& shared_job, Chunk chunk,
                                                                     const void* all_records,
                                                                     const InputGradients& shared_out) {
  const Job job = shared_job;  // copies that no store can alias
  const InputGradients out = shared_out;
  CameraGradientOf<Floats> of_camera{};
  with_blend(job, [&](auto blend) {
    using Primitive = typename decltype(blend)::Primitive;
    using Values = typename Primitive::template Values<float>;
    Values sums[kChunkSize];
    for (uint32_t i = 0; i < chunk.end - chunk.first; ++i) sums[i] = {};
    for (Chunk own = chunk; own.view < (out.summed ? job.views : chunk.view + 1); ++own.view) {
      const auto* records =
          static_cast<const GradientRecord<Primitive>*>(all_records) + int64_t(own.view) * job.primitives;
      for_gradients(job, own, records, out.of_camera() ? &of_camera : nullptr, [&](uint32_t index, Values gradient) {
        sums[index - chunk.first] = sums[index - chunk.first] + gradient;
      });
      if (records_hold_colours(job, out)) write_colours(job, own, records, out.features);
    }
    for (int64_t index = chunk.first; index < chunk.end; ++index) {
      sums[index - chunk.first].store(out, int64_t(chunk.view) * job.primitives + index);
    }
  });
  return sum_lanes(of_camera);
}

}  // namespace pulsar
