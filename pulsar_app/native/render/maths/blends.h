// The list of blends. Each is a class with the same members, which the kernels of both devices are templates over.
//
// - kOneWinner: one hit takes the whole pixel.
// - kOrdered: a hit's weight depends on those before it. Otherwise retrace leaves the pixel as it is.
// - shape, shape_adjoint: a sphere's drawn radius and strength; kStrengthFollowsRadius if they are coupled.
// - key, bound: the order in which spheres are taken, and what a key promises about those from there on.
// - sample: what the blend reads off one hit.
// - done, add, append (unless there is one winner): whether a pixel may stop, and the step of one hit or of many.
// - retrace: backward, in the same order, a hit's final weight and slope.
// - adjoint: from those to the gradient of the crossing.
#pragma once

#include "render/maths/alpha.h"
#include "render/maths/nearest.h"
#include "render/maths/softmax.h"

namespace pulsar {

// For a blend that sums its hits.
template <class Body>
auto with_summing_blend(const Job& job, Body body) {
  return job.blend == BlendKind::alpha ? body(Alpha(job)) : body(Softmax(job));
}

template <class Body>
auto with_blend(const Job& job, Body body) {
  return job.blend == BlendKind::nearest ? body(Nearest(job)) : with_summing_blend(job, body);
}

}  // namespace pulsar
