#include <nanobind/stl/array.h>

#include "common/binding.h"
#include "imaging/rotate.h"
#include "imaging/warp.h"

namespace pulsar {
namespace {

using namespace imaging;
using Axes = std::array<int64_t, 4>;                // images, rows, columns, channels
using Strided = std::tuple<uintptr_t, Axes, Axes>;  // a tensor's address, shape and strides

template <class T>
Images<T> images_of(const Strided& tensor) {
  const auto& [address, shape, strides] = tensor;
  return {reinterpret_cast<T*>(address), int(shape[1]), int(shape[2]), strides[0], strides[1], strides[2], strides[3]};
}

template <class T>
Warp<T> warp_of(const Strided& in, const Strided& out, const float* matrices, bool shared, int border, float value) {
  const auto [images, height, width, channels] = std::get<1>(out);
  const Tiles tiles{images, int(height), int(width)};
  return {tiles, channels, images_of<const T>(in), matrices, shared ? 0 : kMatrix, Border(border), value};
}

template <class T>
void warp(const Placement& placement, const Strided& in, const Strided& out, Buffer<const float> matrices, bool shared,
          int border, float border_value) {
  const Warp<T> warp = warp_of<T>(in, out, matrices, shared, border, border_value);
  run_on(placement, [&](const auto& device) { warp_forward(device, warp, images_of<T>(out)); });
}

void warp_gradients(const Placement& placement, const Strided& in, const Strided& d_out, Buffer<const float> matrices,
                    bool shared, int border, float border_value, Buffer<float> d_in, int64_t d_in_count,
                    Buffer<int64_t> fixed, Buffer<float> d_matrices) {
  const Warp<float> warp = warp_of<float>(in, d_out, matrices, shared, border, border_value);
  const WarpGradients d{images_of<const float>(d_out), d_in, d_in_count, fixed, d_matrices};
  run_on(placement, [&](const auto& device) { warp_backward(device, warp, d); });
}

// Height and width are the input's.
void rotate90(const Placement& placement, int64_t images, int height, int width, int64_t pixel_bytes, bool clockwise,
              Buffer<const void> in, Buffer<void> out) {
  const auto in_words_of = [&](auto word) {
    using Word = decltype(word);
    const Rotation<Word> turn{{images, width, height},
                              pixel_bytes / int64_t(sizeof(Word)),
                              clockwise,
                              static_cast<const Word*>(in.data),
                              static_cast<Word*>(out.data)};
    run_on(placement, [&](const auto& device) { rotate(device, turn); });
  };
  const uintptr_t alignment = pixel_bytes | uintptr_t(in.data) | uintptr_t(out.data);
  if (alignment % 4 == 0) return in_words_of(uint32_t());
  if (alignment % 2 == 0) return in_words_of(uint16_t());
  in_words_of(uint8_t());
}

}  // namespace

// An empty tensor has a null address, and so stands for one that is not wanted.
void bind_imaging(nb::module_& module) {
  module.attr("image_tile") = kTile;
  module.def("warp_floats", &warp<float>);
  module.def("warp_bytes", &warp<uint8_t>);
  module.def("warp_gradients", &warp_gradients);
  module.def("rotate90", &rotate90);
}

}  // namespace pulsar
