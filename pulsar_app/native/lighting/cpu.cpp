#include <algorithm>

#include "common/threads.h"
#include "lighting/job.h"

namespace pulsar::lighting {
namespace {

void clear_row(float* rows, int64_t row, int64_t length) {
  if (rows) std::fill_n(rows + row * length, length, 0.f);
}

}  // namespace

void light_pixels(const Cpu& cpu, const Job& job, const Outputs& out, Light*) {
  constexpr int kRowsPerTask = 8;
  with_isa(cpu.isa, [&](auto isa) {
    parallel_ranges(cpu, job.height, kRowsPerTask,
                    [&](int64_t begin, int64_t end) { light_rows<decltype(isa)::value>(job, out, begin, end); });
  });
}

// The shares take rows in turn, so each sum's order does not depend on which thread is quicker.
void light_pixels_backward(const Cpu& cpu, const Job& job, const Gradients& gradients, Light*) {
  with_isa(cpu.isa, [&](auto isa) {
    parallel_tasks(cpu, gradients.shares, [&](int64_t share, int) {
      clear_row(gradients.sums, share, gradients.sum_count);
      for (int row = share; row < job.height; row += gradients.shares) {
        check_interrupt();
        clear_row(gradients.features, row, int64_t(job.width) * job.channels);
        clear_row(gradients.alpha, row, job.width), clear_row(gradients.depth, row, job.width);
        light_row_backward<decltype(isa)::value>(job, gradients, gradients.sums + share * gradients.sum_count, row);
      }
    });
  });
}

}  // namespace pulsar::lighting
