// The list of blends. Each is a class with the same members, which the kernels of both devices are templates over.
//
// - Primitive: what it draws.
// - kOneWinner: one hit takes the whole pixel.
// - kOrdered: a hit's weight depends on those before it. Otherwise replay leaves the pixel as it is.
// - key, bound: the order in which footprints are taken, and what a key promises about those from there on.
// - fragment: what the blend reads off one hit.
// - done, add, append (unless there is one winner): whether a pixel may stop, and the step of one hit or of many.
// - stop (if ordered): ends a pixel at its depth limit.
// - replay: for the backward pass, in the same order, a hit's final weight and slope.
// - adjoint: from those to the gradient of the hit.
#pragma once

#include "render/maths/alpha.h"
#include "render/maths/nearest.h"
#include "render/maths/softmax.h"

namespace pulsar {

// For a blend that sums its hits.
template <class Body>
auto with_summing_blend(const Job& job, Body body) {
  if (job.primitive == PrimitiveKind::gaussian) return body(Alpha<Gaussian>(job));
  return job.blend == BlendKind::alpha ? body(Alpha<SoftSphere>(job)) : body(Softmax(job));
}

template <class Body>
auto with_blend(const Job& job, Body body) {
  return job.blend == BlendKind::nearest ? body(Nearest(job)) : with_summing_blend(job, body);
}

}  // namespace pulsar
