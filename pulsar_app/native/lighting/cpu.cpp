#include "common/threads.h"
#include "lighting/job.h"

namespace pulsar::lighting {

void light_pixels(const Cpu& cpu, const Job& job, Light*) {
  constexpr int kRowsPerTask = 8;
  with_isa(cpu.isa, [&](auto isa) {
    parallel_ranges(cpu, job.height, kRowsPerTask,
                    [&](int64_t begin, int64_t end) { light_rows<decltype(isa)::value>(job, begin, end); });
  });
}

}  // namespace pulsar::lighting
