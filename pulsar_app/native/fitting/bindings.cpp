#include <nanobind/stl/array.h>

#include "common/binding.h"
#include "fitting/loss.h"
#include "fitting/table.h"
#include "fitting/targets.h"

namespace pulsar {

void bind_fitting(nb::module_& parent) {
  using namespace fitting;
  using In = Buffer<const float>;
  using Out = Buffer<float>;
  nb::module_ module = parent.def_submodule("fitting");

  module.def("composite_targets", [](Placement placement, Buffer<const uint8_t> photographs,
                                     Buffer<const int64_t> chosen, In backgrounds, Out out, int views, int64_t pixels) {
    run_on(placement, [&](auto device) {
      composite_targets(device, Targets{photographs, chosen, backgrounds, out, views, pixels});
    });
  });

  module.def("photometric_loss", [](Placement placement, In images, In targets, Out similarity, Out slopes,
                                    Out gradient, int views, int height, int width, float l1_scale, float ssim_scale) {
    const Loss loss{images, targets, similarity, slopes, gradient, views, height, width, l1_scale, ssim_scale};
    run_on(placement, [&](auto device) { photometric_loss(device, loss); });
  });

  module.def("decode", [](Placement placement, Out values, In eyes, int64_t count, int views, int terms, Out positions,
                          Out radii, Out opacities, Out colors) {
    const Decode work{{values, eyes, count, views, terms}, {positions, radii, opacities, colors}};
    run_on(placement, [&](auto device) { decode(device, work); });
  });

  module.def("descend", [](Placement placement, Out values, In eyes, int64_t count, int views, int terms, Out means,
                           Out squares, In colors, In to_positions, In to_radii, In to_opacities, In to_colors,
                           std::array<float, sizeof(Rates) / sizeof(float)> rates) {
    const SphereArrays<const float> gradients{to_positions, to_radii, to_opacities, to_colors};
    const Descend work{{values, eyes, count, views, terms}, means, squares, colors, gradients, bit_cast<Rates>(rates)};
    run_on(placement, [&](auto device) { descend(device, work); });
  });
}

}  // namespace pulsar
