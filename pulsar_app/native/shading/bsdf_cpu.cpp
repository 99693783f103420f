#include "common/threads.h"
#include "shading/bsdf_op.h"

namespace pulsar::shading {
namespace {

constexpr int64_t kPointsPerTask = 16384;

template <class Pass>
void shade_in_parallel(const Cpu& cpu, const Pass& pass) {
  with_isa(cpu.isa, [&](auto isa) {
    parallel_ranges(cpu, pass.in.points, kPointsPerTask,
                    [&](int64_t begin, int64_t end) { shade_range<decltype(isa)::value>(pass, begin, end); });
  });
}

}  // namespace

void shade_points(const Cpu& cpu, const BsdfForward& pass) { shade_in_parallel(cpu, pass); }
void shade_points(const Cpu& cpu, const BsdfBackward& pass) { shade_in_parallel(cpu, pass); }

}  // namespace pulsar::shading
