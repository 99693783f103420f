// A render from top to bottom, the same on both devices.
#pragma once

#include "render/stages.h"

namespace pulsar {

// The kernels check the intrinsics, since Python could not without waiting for the device.
inline void refuse_if(bool bad_lenses) {
  if (bad_lenses) throw std::invalid_argument("camera.intrinsics must be finite, with fx and fy above 0");
}

template <class Device>
Lists make_lists(const Device& device, const Job& job, Footprint* footprints, int skipped_area, Memory& memory) {
  if (!footprints) std::tie(footprints) = memory.take(Array<Footprint>{job.ids()});
  const Projected projected = project_spheres(device, job, skipped_area, footprints, memory);
  refuse_if(projected.census.bad_lenses);
  if (projected.census.spheres == 0) return {};
  return bin_spheres(device, job, footprints, projected, memory);
}

// `footprints` is where to keep them, or null.
template <class Device>
void render_forward(const Device& device, const Job& job, Footprint* footprints, const Picture& out, Memory& memory) {
  if (job.blend != BlendKind::nearest) {
    return blend_pixels(device, job, make_lists(device, job, footprints, 0, memory), out, memory);
  }
  // A pass that retraces the picture needs every sphere in the lists.
  if (out.traces) return resolve_pixels(device, job, make_lists(device, job, footprints, 0, memory), nullptr, out);

  const Splatted small = splat_spheres(device, job, memory);
  refuse_if(small.bad_lenses);
  const Lists large = small.left_some ? make_lists(device, job, footprints, small.largest_area, memory) : Lists{};
  resolve_pixels(device, job, large, small.claims, out);
}

// The forward pass's lists if they were kept. Made again they are the same, so the traces still fit them.
template <class Device>
Lists kept_or_remade(const Device& device, const Job& job, const Lists& kept, Memory& memory) {
  return kept.words ? kept : make_lists(device, job, nullptr, 0, memory);
}

template <class Device>
void render_hits(const Device& device, const Job& job, const Lists& kept, const Trace* traces, const HitLists& out,
                 Memory& memory) {
  list_hits(device, job, kept_or_remade(device, job, kept, memory), traces, out);
}

template <class Device>
void render_backward(const Device& device, const Job& job, const Lists& kept, const Backward& backward,
                     Memory& memory) {
  const Lists lists = kept_or_remade(device, job, kept, memory);
  const BlendGradients gradients = blend_backward(device, job, lists, backward, memory);
  if (backward.out.of_geometry()) project_backward(device, job, gradients, backward.out, memory);
}

}  // namespace pulsar
