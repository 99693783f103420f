#include <nanobind/stl/string.h>

#include "common/binding.h"
#include "common/interrupt.h"

namespace pulsar {
void bind_checksum(nb::module_&);
void bind_discs(nb::module_&);
void bind_fitting(nb::module_&);
void bind_lighting(nb::module_&);
void bind_neighbours(nb::module_&);
void bind_render(nb::module_&);
void bind_screen(nb::module_&);
void bind_imaging(nb::module_&);
void bind_shading(nb::module_&);

extern const char kSourceDigest[];  // in a file that the build writes with source_digest.py

static void bind_placement(nb::module_& module) {
  nb::enum_<Isa>(module, "Isa").value("baseline", Isa::baseline).value("avx2", Isa::avx2).value("avx512", Isa::avx512);
  module.attr("widest_isa") = widest_isa();
  const auto on_cpu = [](int threads, Isa isa) { return Placement{{threads, isa}, {-1, nullptr}}; };
  const auto on_gpu = [](int index, uintptr_t stream) {
    return Placement{{}, {index, reinterpret_cast<CUstream_st*>(stream)}};
  };
  nb::class_<Placement>(module, "Placement")
      .def_static("on_cpu", on_cpu, "threads"_a, "isa"_a)
      .def_static("on_gpu", on_gpu, "index"_a, "stream"_a);
}

}  // namespace pulsar

NB_MODULE(_core, module) {
  using namespace pulsar;
  nb::set_leak_warnings(false);  // Python keeps some bound structs as constants until it exits
  connect_to_torch();
  find_main_thread();
  bind_placement(module);
  bind_checksum(module);
  bind_discs(module);
  bind_fitting(module);
  bind_lighting(module);
  bind_neighbours(module);
  bind_render(module);
  bind_screen(module);
  bind_imaging(module);
  bind_shading(module);
  module.attr("source_digest") = nb::str(kSourceDigest);
#ifdef PULSAR_CUDA
  module.attr("has_cuda") = true;
  module.def("cuda_problem", &cuda_problem);
#else
  module.attr("has_cuda") = false;
#endif
}
