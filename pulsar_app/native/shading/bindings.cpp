#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include "common/binding.h"
#include "shading/bsdf_op.h"
#include "shading/harmonics_op.h"

namespace pulsar {
namespace {

using namespace shading;
using Sizes = std::vector<int64_t>;
using Strided = std::tuple<uintptr_t, Sizes, Sizes>;  // a float32 tensor's address, shape and strides

// Merges neighbouring axes wherever every tensor allows, so that most calls index along one.
template <int N>
Broadcast<N> broadcast(const Sizes& leading, const std::array<Strided, N>& tensors) {
  if (leading.size() > kMostAxes) throw std::invalid_argument("too many dimensions");
  Broadcast<N> result{1, 0, {1}};
  for (int i = 0; i < N; ++i) {
    result.data[i] = reinterpret_cast<const float*>(std::get<0>(tensors[i]));
    result.component_strides[i] = std::get<2>(tensors[i]).back();
  }
  for (int from_end = 1; from_end <= int(leading.size()); ++from_end) {
    const int64_t size = leading.end()[-from_end];
    if (size == 1) continue;
    const int axis = result.axes;
    bool merges = axis > 0;
    for (int i = 0; i < N; ++i) {
      const auto& [address, shape, strides] = tensors[i];
      const int own = int(shape.size()) - 1 - from_end;
      result.strides[axis][i] = own < 0 || shape[own] == 1 ? 0 : strides[own];
      merges = merges && result.strides[axis][i] == result.strides[axis - 1][i] * result.sizes[axis - 1];
    }
    if (merges) {
      result.sizes[axis - 1] *= size;
    } else {
      result.sizes[result.axes++] = size;
    }
    result.points *= size;
  }
  result.axes = greater(result.axes, 1);
  return result;
}

void bsdf(const Placement& placement, const Sizes& leading, const std::array<Strided, kInputs>& inputs,
          float min_roughness, bool frostbite, Buffer<float> values) {
  const BsdfForward pass{broadcast<kInputs>(leading, inputs), {min_roughness, frostbite}, values};
  run_on(placement, [&](const auto& device) { shade_points(device, pass); });
}

void bsdf_gradients(const Placement& placement, const Sizes& leading, const std::array<Strided, kInputs + 1>& inputs,
                    float min_roughness, bool frostbite, const std::array<Buffer<float>, kInputs>& gradients) {
  BsdfBackward pass{broadcast<kInputs + 1>(leading, inputs), {min_roughness, frostbite}};
  for (int i = 0; i < kInputs; ++i) pass.gradients[i] = gradients[i];
  run_on(placement, [&](const auto& device) { shade_points(device, pass); });
}

void harmonics(const Placement& placement, int64_t views, int64_t spheres, int terms, int64_t channels,
               Buffer<const float> coefficients, Buffer<const float> directions, Buffer<float> values) {
  const Harmonics in{views, spheres, channels, terms, coefficients, directions};
  run_on(placement, [&](const auto& device) { harmonics_forward(device, in, values); });
}

void harmonics_gradients(const Placement& placement, int64_t views, int64_t spheres, int terms, int64_t channels,
                         Buffer<const float> coefficients, Buffer<const float> directions, Buffer<const float> d_values,
                         Buffer<float> d_coefficients, Buffer<float> d_directions) {
  const Harmonics in{views, spheres, channels, terms, coefficients, directions};
  const HarmonicsGradients d{d_values, d_coefficients, d_directions};
  run_on(placement, [&](const auto& device) { harmonics_backward(device, in, d); });
}

}  // namespace

// An empty tensor has a null address, and so stands for a gradient that is not wanted.
void bind_shading(nb::module_& module) {
  module.attr("bsdf_most_axes") = kMostAxes;
  module.def("bsdf", &bsdf);
  module.def("bsdf_gradients", &bsdf_gradients);
  module.def("harmonics", &harmonics);
  module.def("harmonics_gradients", &harmonics_gradients);
}

}  // namespace pulsar
