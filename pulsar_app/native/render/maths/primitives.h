// The kinds of primitive. Each is a struct with the same members, and binning, sorting, blending and the sums of
// gradients are written once over them.
//
// - Values: what the caller gives for one primitive, with `of` to load them and `store` for their gradients.
// - project, pack: from those to a Footprint, which has a `key` and a `box`. project and its adjoint also run in vector
// lanes.
// - kFillsBox: the box is outline enough. Otherwise the footprint's `span` gives the outline's part of some rows.
// - Sample: what a pixel is to this primitive, and Candidate: a footprint made ready for many of those.
// - intersect, opacity_at, and their adjoints: a sample against a candidate. These are overloaded functions.
// - kDependsOnRays: the intrinsics reach the picture through the samples too, and not only through the footprints.
// - front: the distance to the primitive's nearest point, for Pulsar's forward info.
// - FootprintGradient, project_adjoint: the sum over a footprint's hits, and from there to the values and the camera.
#pragma once

#include "render/maths/gaussian.h"
#include "render/maths/sphere.h"

namespace pulsar {

// All that the hits of one footprint add to. Gradients arrive in no order, so each extra cache line would cost as much
// as the first: the gradient of a colour rides along where it can.
template <class Primitive>
struct alignas(16) GradientRecord {
  using Geometry = typename Primitive::template FootprintGradient<float>;
  static constexpr int kColourChannels = 3, kGeometryFloats = sizeof(Geometry) / sizeof(float);
  static constexpr int kFloats = (kGeometryFloats + kColourChannels + 3) / 4 * 4;

  Geometry geometry;
  float colour[kFloats - kGeometryFloats] = {};

  PULSAR_FN bool has_geometry() const {
    struct Floats {
      float at[kGeometryFloats];
    };
    bool any = false;
    for (const float value : bit_cast<Floats>(geometry).at) any |= value != 0;
    return any;
  }
};

// Whether the features' gradient goes through the records. Each of its rows must then have one writer.
PULSAR_FN bool records_hold_colours(const Job& job, const InputGradients& out) {
  const bool one_writer = job.features.rows == uint32_t(job.views) || (out.summed && job.features.rows == 1);
  return out.features && out.of_geometry() && job.channels <= GradientRecord<Gaussian>::kColourChannels && one_writer;
}

}  // namespace pulsar
