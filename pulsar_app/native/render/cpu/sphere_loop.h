// A parallel loop over every view's spheres.
#pragma once

#include "common/threads.h"
#include "render/stages.h"

namespace pulsar {

// Some tens of microseconds of work, which is about what starting a thread costs.
constexpr int kSpheresPerPiece = 2048;

inline int64_t pieces_per_view(const Job& job) { return ceil_div(job.spheres, kSpheresPerPiece); }

// Calls body(piece, view, first index, end index).
template <class Body>
void for_sphere_pieces(const Cpu& cpu, const Job& job, Body body) {
  const int64_t per_view = pieces_per_view(job);
  parallel_tasks(cpu, job.views * per_view, [&](int64_t piece, int) {
    const int64_t first = piece % per_view * kSpheresPerPiece;
    body(piece, int(piece / per_view), uint32_t(first),
         uint32_t(lesser<int64_t>(first + kSpheresPerPiece, job.spheres)));
  });
}

inline bool has_bad_lenses(const Job& job) {
  for (int view = 0; view < job.views; ++view) {
    if (!Lens::of(job, view).valid()) return true;
  }
  return false;
}

}  // namespace pulsar
