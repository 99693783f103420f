// A parallel loop over every view's spheres.
#pragma once

#include "common/threads.h"
#include "render/stages.h"

namespace pulsar {

// Some tens of microseconds of work, which is about what starting a thread costs.
constexpr int kSpheresPerPiece = 2048;

inline int64_t pieces_per_view(const Job& job) { return ceil_div(job.spheres, kSpheresPerPiece); }

struct Piece {
  int view;
  uint32_t first, end;  // indices
};

// Calls body(number, piece).
template <class Body>
void for_sphere_pieces(const Cpu& cpu, const Job& job, Body body) {
  const int64_t per_view = pieces_per_view(job);
  parallel_tasks(cpu, job.views * per_view, [&](int64_t number, int) {
    const uint32_t first = number % per_view * kSpheresPerPiece;
    body(number, Piece{int(number / per_view), first, lesser<uint32_t>(first + kSpheresPerPiece, job.spheres)});
  });
}

// Writes the piece's footprints from out[0] on. Those of up to `skipped_area` pixels get no box.
template <Isa>
Census project_piece(const Job&, Piece, int skipped_area, Footprint* out);

// Returns whether some sphere's box had more than `largest_area` pixels and was left out.
template <Isa>
bool splat_piece(const Job&, Piece, int largest_area, Claim* claims);

}  // namespace pulsar
