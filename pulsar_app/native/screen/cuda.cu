// A thread owns a pixel.
#include "common/cuda.cuh"
#include "screen/passes.h"

namespace pulsar::screen {
namespace {

constexpr int kRowsPerBlock = 8;

template <class Pass>
__global__ void __launch_bounds__(kWarp* kRowsPerBlock) each_pixel(const __grid_constant__ Pass pass) {
  const int row = blockIdx.y * kRowsPerBlock + threadIdx.y, column = blockIdx.x * kWarp + threadIdx.x;
  if (pass.size.holds(row, column)) pass(row, column);
}

}  // namespace

template <class Pass>
void for_each_pixel(const Cuda& cuda, const Pass& pass) {
  const dim3 grid(ceil_div(pass.size.width, kWarp), ceil_div(pass.size.height, kRowsPerBlock));
  launch(cuda, each_pixel<Pass>, grid, dim3(kWarp, kRowsPerBlock), pass);
}

PULSAR_SCREEN_PASSES(Cuda)

}  // namespace pulsar::screen
