#include "render/cpu/sphere_loop.h"

namespace pulsar {
namespace {

// Splatting goes pixel by pixel, so from about a vector's worth of them the lists are quicker.
constexpr int kLargestArea = 12;

void keep_least(Claim* at, Claim claim) {
  Claim seen = __atomic_load_n(at, __ATOMIC_RELAXED);
  while (claim < seen && !__atomic_compare_exchange_n(at, &seen, claim, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

}  // namespace

Splatted splat_spheres(const Cpu& cpu, const Job& job, Memory& memory) {
  Claim* const claims = std::get<0>(memory.take(Array<Claim>{job.pixels()}));
  std::fill_n(claims, job.pixels(), kNoClaim);
  std::atomic<bool> left_some{false};
  for_sphere_pieces(cpu, job, [&, job](int64_t, int view, uint32_t first, uint32_t end) {
    const View camera = View::of(job, view);
    const Nearest blend(job);
    bool too_large = false;
    for (uint32_t index = first; index < end; ++index) {
      const Footprint footprint = project(job, blend, camera, Sphere::of(job, view, index));
      if (footprint.box.area() > kLargestArea) {
        too_large = true;
      } else if (!footprint.box.empty()) {
        splat(job, blend, camera.lens, footprint, view, index, claims, keep_least);
      }
    }
    if (too_large) left_some = true;
  });
  return {claims, kLargestArea, left_some, has_bad_lenses(job)};
}

}  // namespace pulsar
