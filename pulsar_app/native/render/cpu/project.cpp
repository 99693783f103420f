// The stages that hand pieces of the spheres to threads.
#include <numeric>

#include "render/cpu/sphere_loop.h"

namespace pulsar {
namespace {

// A splat works out its own rays and cannot stop early, so past a vector of pixels the lists are quicker.
constexpr int kLargestSplat = 16;

bool has_bad_lenses(const Job& job) {
  for (int view = 0; view < job.views; ++view) {
    if (!Lens::of(job, view).valid()) return true;
  }
  return false;
}

}  // namespace

Projected project_spheres(const Cpu& cpu, const Job& job, int skipped_area, Footprint* footprints, Memory&) {
  std::vector<Census> shares(job.views * pieces_per_view(job));
  for_sphere_pieces(cpu, job, [&](int64_t number, Piece piece) {
    Footprint* const out = footprints + int64_t(piece.view) * job.spheres + piece.first;
    shares[number] =
        with_isa(cpu.isa, [&](auto isa) { return project_piece<isa.value>(job, piece, skipped_area, out); });
  });
  Census census = std::accumulate(shares.begin(), shares.end(), Census{});
  census.bad_lenses = has_bad_lenses(job);
  return {census, nullptr};
}

Splatted splat_spheres(const Cpu& cpu, const Job& job, Memory& memory) {
  Claim* const claims = std::get<0>(memory.take(Array<Claim>{job.pixels()}));
  std::fill_n(claims, job.pixels(), kNoClaim);
  std::atomic<bool> left_some{false};
  for_sphere_pieces(cpu, job, [&](int64_t, Piece piece) {
    if (with_isa(cpu.isa, [&](auto isa) { return splat_piece<isa.value>(job, piece, kLargestSplat, claims); })) {
      left_some = true;
    }
  });
  return {claims, kLargestSplat, left_some, has_bad_lenses(job)};
}

}  // namespace pulsar
