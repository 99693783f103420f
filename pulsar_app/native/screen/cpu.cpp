#include "common/threads.h"
#include "screen/passes.h"

namespace pulsar::screen {

template <class Pass>
void for_each_pixel(const Cpu& cpu, const Pass& shared) {
  constexpr int kPixelsPerTask = 1 << 13;
  parallel_ranges(cpu, shared.size.height, ceil_div(kPixelsPerTask, shared.size.width), [&](int begin, int end) {
    const Pass pass = shared;  // which the pass's own writes cannot change, so it stays in registers
    for (int row = begin; row < end; ++row) {
      for (int column = 0; column < pass.size.width; ++column) pass(row, column);
    }
  });
}

PULSAR_SCREEN_PASSES(Cpu)

}  // namespace pulsar::screen
