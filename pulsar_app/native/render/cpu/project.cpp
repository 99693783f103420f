#include <numeric>

#include "render/cpu/sphere_loop.h"

namespace pulsar {

Projected project_spheres(const Cpu& cpu, const Job& job, int skipped_area, Footprint* footprints, Memory&) {
  std::vector<Census> shares(job.views * pieces_per_view(job));
  with_blend(job, [&](const auto blend) {
    for_sphere_pieces(cpu, job, [&, job](int64_t piece, int view, uint32_t first, uint32_t end) {
      const View camera = View::of(job, view);
      Census census{};
      for (uint32_t index = first; index < end; ++index) {
        Footprint footprint = project(job, blend, camera, Sphere::of(job, view, index));
        if (footprint.box.area() > skipped_area) {
          census.add(footprint);
        } else {
          footprint.box = {};
        }
        footprints[int64_t(view) * job.spheres + index] = footprint;
      }
      shares[piece] = census;
    });
  });
  Census census = std::accumulate(shares.begin(), shares.end(), Census{});
  census.bad_lenses = has_bad_lenses(job);
  return {census, nullptr};
}

}  // namespace pulsar
