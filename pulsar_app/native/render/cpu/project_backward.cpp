#include <numeric>

#include "render/cpu/sphere_loop.h"

namespace pulsar {

void project_backward(const Cpu& cpu, const Job& job, const BlendGradients& gradients, const Gradients& out, Memory&) {
  const int64_t per_view = pieces_per_view(job);
  std::vector<CameraGradient> shares(job.views * per_view);
  with_blend(job, [&](auto blend) {
    for_sphere_pieces(cpu, job, [&, job](int64_t number, Piece piece) {
      const auto [view, first, end] = piece;
      const View camera = View::of(job, view);
      CameraGradient share{};
      for (uint32_t index = first; index < end; ++index) {
        project_adjoint<decltype(blend)>(job, camera, view, index, gradients.footprints, out, share);
      }
      shares[number] = share;
    });
  });

  for (int view = 0; view < job.views && out.of_camera(); ++view) {
    CameraGradient total{};
    for (const CameraShares& part : {CameraShares{shares.data(), per_view}, gradients.rays}) {
      total = std::accumulate(part.data + view * part.per_view, part.data + (view + 1) * part.per_view, total);
    }
    total.store(out, view);
  }
}

}  // namespace pulsar
