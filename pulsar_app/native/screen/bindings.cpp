#include <nanobind/stl/optional.h>

#include "common/binding.h"
#include "screen/passes.h"

namespace pulsar {
namespace {

using namespace screen;
using Floats = Buffer<const float>;

Planes planes_of(const Strided& tensor) {
  if (!tensor.holds<float>() || tensor.ndim < 2 || tensor.ndim > 3 || tensor.count() == 0) {
    throw nb::type_error("a picture is float32, [H, W] or [C, H, W], and not empty");
  }
  const auto step = [&](int axis) { return axis < 0 || tensor.shape[axis] == 1 ? 0 : tensor.strides[axis]; };
  const int rows = tensor.ndim - 2;
  const Size size{int(tensor.shape[rows]), int(tensor.shape[rows + 1])};
  return {tensor.address<const float>(), size, step(rows - 1), step(rows), step(rows + 1)};
}

Planes planes_of(const std::optional<Strided>& tensor) { return tensor ? planes_of(*tensor) : Planes{}; }

template <class... Passes>
void run(const Placement& placement, const Passes&... passes) {
  run_on(placement, [&](const auto& device) { (for_each_pixel(device, passes), ...); });
}

void ambient_occlusion(const Placement& placement, const Strided& depth, Floats intrinsics, bool perspective,
                       float thickness, int step, int pairs, Floats taps, float strength, Buffer<float> scratch,
                       Buffer<float> hidden) {
  const Planes planes = planes_of(depth);
  run(placement, OcclusionTaps{planes.size, {planes, intrinsics, perspective, thickness}, step, pairs, taps, scratch},
      OcclusionBlur{planes.size, scratch, strength, hidden});
}

void eye_dome(const Placement& placement, const Strided& depth, Floats intrinsics, bool perspective, float thickness,
              int step, float strength, Buffer<float> factor) {
  const Planes planes = planes_of(depth);
  run(placement, EyeDome{planes.size, {planes, intrinsics, perspective, thickness}, step, strength, factor});
}

void floor_brightness(const Placement& placement, Floats centre, Floats axes, float half_width, const Strided& shadow,
                      Floats pose, Floats intrinsics, bool perspective, int height, int width, Floats fade, bool linear,
                      const Strided& brightness) {
  const Floor floor{centre, axes, half_width, planes_of(shadow)};
  run(placement, FloorBrightness{planes_of(brightness).size, floor, pose, intrinsics, perspective, Size{height, width},
                                 fade, linear, contiguous_address<float>(brightness)});
}

void shrink(const Placement& placement, const Strided& image, const Strided& alpha, const Strided& depth, int samples,
            Buffer<float> small_image, Buffer<float> small_alpha, Buffer<float> small_depth) {
  const Planes coverage = planes_of(alpha);
  const Size size{coverage.size.height / samples, coverage.size.width / samples};
  run(placement,
      Shrink{size, samples, planes_of(image), coverage, planes_of(depth), small_image, small_alpha, small_depth});
}

void shrink_backward(const Placement& placement, const Strided& alpha, const Strided& depth, int samples,
                     const std::optional<Strided>& d_small_image, const std::optional<Strided>& d_small_alpha,
                     const std::optional<Strided>& d_small_depth, Buffer<float> d_image, Buffer<float> d_alpha,
                     Buffer<float> d_depth) {
  const Planes coverage = planes_of(alpha);
  run(placement, ShrinkBackward{coverage.size, samples, coverage, planes_of(depth), planes_of(d_small_image),
                                planes_of(d_small_alpha), planes_of(d_small_depth), d_image, d_alpha, d_depth});
}

void finish(const Placement& placement, const Strided& image, const Strided& alpha,
            const std::optional<Strided>& behind, bool clamped, Buffer<float> picture, Buffer<bool> is_free) {
  const Planes coverage = planes_of(alpha);
  run(placement, Finish{coverage.size, planes_of(image), coverage, planes_of(behind), clamped, picture, is_free});
}

void finish_backward(const Placement& placement, Floats d_picture, Buffer<const bool> is_free, const Strided& d_image) {
  run(placement, FinishBackward{planes_of(d_image).size, d_picture, is_free, contiguous_address<float>(d_image)});
}

}  // namespace

void bind_screen(nb::module_& core) {
  nb::module_ module = core.def_submodule("screen");
  module.attr("PATTERN") = kPattern;
  module.def("ambient_occlusion", &ambient_occlusion, "placement"_a, nb::kw_only(), "depth"_a, "intrinsics"_a,
             "perspective"_a, "thickness"_a, "step"_a, "pairs"_a, "taps"_a, "strength"_a, "scratch"_a, "hidden"_a);
  module.def("eye_dome", &eye_dome, "placement"_a, nb::kw_only(), "depth"_a, "intrinsics"_a, "perspective"_a,
             "thickness"_a, "step"_a, "strength"_a, "factor"_a);
  module.def("floor_brightness", &floor_brightness, "placement"_a, nb::kw_only(), "centre"_a, "axes"_a, "half_width"_a,
             "shadow"_a, "pose"_a, "intrinsics"_a, "perspective"_a, "height"_a, "width"_a, "fade"_a.none(), "linear"_a,
             "brightness"_a);
  module.def("shrink", &shrink, "placement"_a, nb::kw_only(), "image"_a, "alpha"_a, "depth"_a, "samples"_a,
             "small_image"_a, "small_alpha"_a, "small_depth"_a);
  module.def("shrink_backward", &shrink_backward, "placement"_a, nb::kw_only(), "alpha"_a, "depth"_a, "samples"_a,
             "d_small_image"_a.none(), "d_small_alpha"_a.none(), "d_small_depth"_a.none(), "d_image"_a.none(),
             "d_alpha"_a.none(), "d_depth"_a.none());
  module.def("finish", &finish, "placement"_a, nb::kw_only(), "image"_a, "alpha"_a, "behind"_a.none(), "clamped"_a,
             "picture"_a, "is_free"_a.none());
  module.def("finish_backward", &finish_backward, "placement"_a, nb::kw_only(), "d_picture"_a, "is_free"_a,
             "d_image"_a);
}

}  // namespace pulsar
