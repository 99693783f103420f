#include <nanobind/stl/string.h>

#include "common/binding.h"

namespace pulsar {
void bind_fitting(nb::module_&);
void bind_lighting(nb::module_&);
void bind_render(nb::module_&);
void bind_imaging(nb::module_&);
void bind_shading(nb::module_&);
}  // namespace pulsar

NB_MODULE(_core, module) {
  using namespace pulsar;
  connect_to_torch();
  bind_fitting(module);
  bind_lighting(module);
  bind_render(module);
  bind_imaging(module);
  bind_shading(module);
  module.attr("widest_isa") = int(widest_isa());
#ifdef PULSAR_CUDA
  module.attr("has_cuda") = true;
  module.def("cuda_problem", &cuda_problem);
#else
  module.attr("has_cuda") = false;
#endif
}
