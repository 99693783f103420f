#include <numeric>

#include "render/cpu/primitive_loop.h"

namespace pulsar {

void project_backward(const Cpu& cpu, const Job& job, const BlendGradients& gradients, const InputGradients& out,
                      Memory&) {
  const int64_t per_view = chunks_per_view(job);
  std::vector<CameraGradient> partials(job.views * per_view);
  for_chunks(cpu, job, out.summed ? 1 : job.views, [&](int64_t number, Chunk chunk) {
    partials[number] = with_isa(
        cpu.isa, [&](auto isa) { return project_chunk_backward<isa.value>(job, chunk, gradients.records, out); });
  });

  for (int view = 0; view < job.views && out.of_camera(); ++view) {
    CameraGradient total{};
    for (const CameraPartials& part : {CameraPartials{partials.data(), per_view}, gradients.rays}) {
      total = std::accumulate(part.data + view * part.per_view, part.data + (view + 1) * part.per_view, total);
    }
    total.store(out, view);
  }
}

}  // namespace pulsar
