#include <nanobind/stl/array.h>

#include "common/binding.h"
#include "imaging/rotate.h"
#include "imaging/warp.h"

namespace pulsar {
namespace {

using namespace imaging;

// A batch or one image, as images, rows, columns and channels.
struct Axes {
  int64_t sizes[4] = {1}, strides[4] = {0};

  Axes(const Strided& tensor, bool planar) {
    const int from_end[] = {4, planar ? 2 : 3, planar ? 1 : 2, planar ? 3 : 1};
    for (int axis = tensor.ndim < 4; axis < 4; ++axis) {
      const int own = tensor.ndim - from_end[axis];
      sizes[axis] = tensor.shape[own], strides[axis] = tensor.strides[own];
    }
  }
};

template <class T>
Images<T> images_of(const Strided& tensor, bool planar) {
  const auto [sizes, strides] = Axes(tensor, planar);
  return {tensor.address<T>(), int(sizes[1]), int(sizes[2]), strides[0], strides[1], strides[2], strides[3]};
}

template <class T>
Warp<T> warp_of(const Strided& in, const Strided& out, bool planar, const float* matrices, bool shared, int border,
                float value) {
  const auto [images, height, width, channels] = Axes(out, planar).sizes;
  const Tiles tiles{images, int(height), int(width)};
  return {tiles, channels, images_of<const T>(in, planar), matrices, shared ? 0 : kMatrix, Border(border), value};
}

template <class T>
void warp(const Placement& placement, const Strided& in, const Strided& out, bool planar, Buffer<const float> matrices,
          bool shared, int border, float border_value) {
  const Warp<T> warp = warp_of<T>(in, out, planar, matrices, shared, border, border_value);
  const Images<T> warped = images_of<T>(out, planar);
  run_on(placement, [&](const auto& device) { warp_forward(device, warp, warped); });
}

void warp_gradients(const Placement& placement, const Strided& in, const Strided& d_out, bool planar,
                    Buffer<const float> matrices, bool shared, int border, float border_value, Buffer<float> d_in,
                    int64_t d_in_count, Buffer<int64_t> fixed, Buffer<float> d_matrices) {
  const Warp<float> warp = warp_of<float>(in, d_out, planar, matrices, shared, border, border_value);
  const WarpGradients d{images_of<const float>(d_out, planar), d_in, d_in_count, fixed, d_matrices};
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
