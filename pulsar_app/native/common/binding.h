// What every bindings.cpp needs: tensors as pointers, and the choice of back end.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/tuple.h>

#include <stdexcept>
#include <tuple>

#include "common/device.h"
#include "common/team.h"

namespace pulsar {

namespace nb = nanobind;

// A contiguous torch tensor's memory, or null for None. Nothing is ever converted or copied: a tensor of another
// layout or element size is refused. Python has already checked shapes, dtypes and devices.
template <class T>
struct Buffer {
  T* data;
  operator T*() const { return data; }
};

// (GPU index or -1, stream, threads, instruction set), as pulsar_app.native.placement makes it.
using Placement = std::tuple<int, uintptr_t, int, int>;

// Calls body(Cpu) or body(Cuda) without the GIL.
template <class Body>
auto run_on(const Placement& placement, Body body) {
  [[maybe_unused]] const auto [index, stream, threads, isa] = placement;
  const nb::gil_scoped_release unlocked;
  if (index < 0) {
    Team team;
    return body(Cpu{threads, Isa(isa), &team});
  }
#ifdef PULSAR_CUDA
  const Cuda cuda{index, reinterpret_cast<CUstream_st*>(stream)};
  const CudaScope scope(cuda);
  return body(cuda);
#else
  throw std::logic_error("this build has no CUDA kernels");
#endif
}

}  // namespace pulsar

// An argument that may be None needs nb::arg("name").none().
template <class T>
struct nanobind::detail::type_caster<pulsar::Buffer<T>> {
  NB_TYPE_CASTER(pulsar::Buffer<T>, const_name("torch.Tensor"))

  bool from_python(handle tensor, uint8_t, cleanup_list*) noexcept {
    value.data = nullptr;
    if (tensor.is_none()) return true;
    // Interned once, since a call looks these up dozens of times.
    static const handle is_contiguous = PyUnicode_InternFromString("is_contiguous");
    static const handle itemsize = PyUnicode_InternFromString("itemsize");
    static const handle data_ptr = PyUnicode_InternFromString("data_ptr");
    try {
      if (!nanobind::cast<bool>(tensor.attr(is_contiguous)())) return false;
      if constexpr (std::is_arithmetic_v<T>) {
        if (nanobind::cast<size_t>(tensor.attr(itemsize)) != sizeof(T)) return false;
      }
      value.data = reinterpret_cast<T*>(nanobind::cast<uintptr_t>(tensor.attr(data_ptr)()));
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }
};
