// What every bindings.cpp needs: tensors as pointers, and the choice of back end.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/tuple.h>

#include <stdexcept>
#include <tuple>

#include "common/device.h"
#include "common/tensor.h"

namespace pulsar {

// (GPU index or -1, stream, threads, instruction set), as pulsar_app.native.placement makes it.
using Placement = std::tuple<int, uintptr_t, int, int>;

// Calls body(Cpu) or body(Cuda) without the GIL.
template <class Body>
auto run_on(const Placement& placement, Body body) {
  [[maybe_unused]] const auto [index, stream, threads, isa] = placement;
  const nb::gil_scoped_release unlocked;
  if (index < 0) return body(Cpu{threads, Isa(isa)});
#ifdef PULSAR_CUDA
  const Cuda cuda{index, reinterpret_cast<CUstream_st*>(stream)};
  const CudaScope scope(cuda);
  return body(cuda);
#else
  throw std::logic_error("this build has no CUDA kernels");
#endif
}

}  // namespace pulsar
