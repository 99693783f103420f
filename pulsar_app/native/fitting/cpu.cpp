#include "common/threads.h"
#include "fitting/loss.h"
#include "fitting/table.h"
#include "fitting/targets.h"

namespace pulsar::fitting {
namespace {

constexpr int kStripRows = 32;
constexpr int64_t kTaskSize = 4096;

template <class Pass>
void blur(const Cpu& cpu, const Pass& pass) {
  const int64_t strips = ceil_div(pass.rows(), kStripRows);
  parallel_tasks(cpu, pass.views * strips, [&](int64_t task, int) {
    const int begin = task % strips * kStripRows, end = std::min(begin + kStripRows, pass.rows());
    with_isa(cpu.isa, [&](auto isa) { blur_rows<isa()>(pass, task / strips, begin, end); });
  });
}

template <class Work>
void each_sphere(const Cpu& cpu, const Work& work) {
  parallel_ranges(cpu, work.table.count, kTaskSize, [&](int64_t begin, int64_t end) {
    with_isa(cpu.isa, [&](auto isa) { run_spheres<isa()>(work, begin, end); });
  });
}

}  // namespace

void photometric_loss(const Cpu& cpu, const Loss& loss) {
  blur(cpu, SimilarityPass{loss});
  blur(cpu, GradientPass{loss});
}

void composite_targets(const Cpu& cpu, const Targets& targets) {
  parallel_tasks(cpu, targets.views, [&](int view, int) {
    const Targets local = targets;
    for (int64_t pixel = 0; pixel < local.pixels; ++pixel) local.composite(view, pixel);
  });
}

void decode(const Cpu& cpu, const Decode& work) { each_sphere(cpu, work); }
void descend(const Cpu& cpu, const Descend& work) { each_sphere(cpu, work); }

}  // namespace pulsar::fitting
