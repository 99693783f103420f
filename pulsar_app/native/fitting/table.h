// The table of parameters that a fit learns: decoding it into spheres, and Adam's step from their gradients.
//
// It has a column for each sphere. Its rows are x, y, z, the log of the radius, the logit of the opacity, and then red,
// green and blue for each spherical harmonic. `run<R>` works on as many spheres as R has lanes.
#pragma once

#include "common/device.h"
#include "fitting/lanes.h"
#include "shading/harmonics.h"

namespace pulsar::fitting {

constexpr int kRadiusRow = 3, kOpacityRow = 4, kColorRow = 5;
constexpr int kMaxTerms = 16;

// What the renderer takes, or the gradients of the same.
template <class Float>
struct SphereArrays {
  Float* positions;  // [count, 3]
  Float* radii;      // [count]
  Float* opacities;  // [count]
  Float* colors;     // [views, count, 3]
};

struct Table {
  float* values;      // [rows, count]
  const float* eyes;  // [views, 3]
  int64_t count;
  int views;
  int terms;  // how many harmonics are in use
};

// The first five rows of a column, decoded.
template <class R>
struct Shape {
  R position[3], radius, opacity;

  PULSAR_FN Shape(const Table& table, int64_t sphere) {
    const float* column = table.values + sphere;
    for (int axis = 0; axis < 3; ++axis) position[axis] = load<R>(column + axis * table.count);
    radius = power_of_two(kLog2E * load<R>(column + kRadiusRow * table.count));
    opacity = reciprocal(1.f + power_of_two(-kLog2E * load<R>(column + kOpacityRow * table.count)));
  }

  PULSAR_FN void basis_from(const float* eye, R (&basis)[kMaxTerms]) const {
    const R x = position[0] - eye[0], y = position[1] - eye[1], z = position[2] - eye[2];
    const R scale = reciprocal(greater(root(x * x + y * y + z * z), R(1e-12f)));
    shading::harmonic_basis(shading::Vec3<R>{x * scale, y * scale, z * scale}, basis);
  }
};

struct Decode {
  Table table;
  SphereArrays<float> spheres;

  template <class R>
  PULSAR_FN void run(int64_t sphere) const {
    const Shape<R> shape(table, sphere);
    R harmonics[3 * kMaxTerms];
    for (int i = 0; i < 3 * kMaxTerms; ++i) {
      harmonics[i] = i < 3 * table.terms ? load<R>(table.values + (kColorRow + i) * table.count + sphere) : R(0.f);
    }
    for (int axis = 0; axis < 3; ++axis) store<3>(spheres.positions + 3 * sphere + axis, shape.position[axis]);
    store(spheres.radii + sphere, shape.radius);
    store(spheres.opacities + sphere, shape.opacity);
    for (int view = 0; view < table.views; ++view) {
      R basis[kMaxTerms];
      shape.basis_from(table.eyes + 3 * view, basis);
      for (int channel = 0; channel < 3; ++channel) {
        R color = 0.5f;
        for (int term = 0; term < kMaxTerms; ++term) color = mul_add(basis[term], harmonics[3 * term + channel], color);
        store<3>(spheres.colors + 3 * (view * table.count + sphere) + channel, greater(color, R(0.f)));
      }
    }
  }
};

// As pulsar_app.model.rates.Rates describes them.
struct Rates {
  float position, radius, opacity, color, sheen;
  float sheen_decay, opacity_penalty;
  float mean_rate, square_rate;
};

struct Descend {
  Table table;
  float* means;         // [rows, count], Adam's running mean of each gradient
  float* squares;       // [rows, count], and of its square
  const float* colors;  // [views, count, 3], as decoded
  SphereArrays<const float> gradients;
  Rates rates;

  template <class R>
  PULSAR_FN void run(int64_t sphere) const {
    // A sphere that no view drew has no gradient at all. It keeps its values and its running means.
    const R to_opacity = load<R>(gradients.opacities + sphere);
    const MaskOf<R> drawn = !(to_opacity == R(0.f));
    if constexpr (std::is_same_v<R, float>) {
      if (!drawn) return;
    } else {
      if (!any(drawn)) return;
    }
    const Shape<R> shape(table, sphere);
    R to_harmonics[kMaxTerms][3];
    harmonic_gradients(sphere, shape, to_harmonics);

    // Positions move in units of the sphere's radius, which suits near and far spheres in a scene of any scale.
    const float* to_position = gradients.positions + 3 * sphere;
    const R stride = rates.position * shape.radius;
    const R slopes[] = {load<R, 3>(to_position), load<R, 3>(to_position + 1), load<R, 3>(to_position + 2),
                        load<R>(gradients.radii + sphere) * shape.radius,
                        (to_opacity + rates.opacity_penalty) * shape.opacity * (1.f - shape.opacity)};
    adam<R>(0, sphere, drawn, slopes, {stride, stride, stride, rates.radius, rates.opacity}, 1);
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
    for (int term = 0; term < kMaxTerms; ++term) {
      if (term >= table.terms) break;
      const float rate = term ? rates.sheen : rates.color, kept = term ? 1 - rates.sheen * rates.sheen_decay : 1;
      adam<R>(kColorRow + 3 * term, sphere, drawn, to_harmonics[term], {rate, rate, rate}, kept);
    }
  }

  // The direction that a colour is seen from counts as a constant.
  template <class R>
  PULSAR_FN void harmonic_gradients(int64_t sphere, const Shape<R>& shape, R (&sums)[kMaxTerms][3]) const {
    for (auto& sum : sums) sum[0] = sum[1] = sum[2] = 0.f;
    for (int view = 0; view < table.views; ++view) {
      R basis[kMaxTerms];
      shape.basis_from(table.eyes + 3 * view, basis);
      for (int channel = 0; channel < 3; ++channel) {
        const int64_t at = 3 * (view * table.count + sphere) + channel;
        // A colour that is clamped at black may brighten again, but not sink further.
        const R given = load<R, 3>(gradients.colors + at);
        const R slope = select(load<R, 3>(colors + at) > R(0.f), given, lesser(given, R(0.f)));
        for (int term = 0; term < kMaxTerms; ++term) sums[term][channel] += basis[term] * slope;
      }
    }
  }

  // Steps a few rows. All are read before any is written, so that their loads are in flight together.
  template <class R, int kRows>
  PULSAR_FN void adam(int first_row, int64_t sphere, MaskOf<R> drawn, const R (&slopes)[kRows], const R (&rate)[kRows],
                      float kept) const {
    R value[kRows], mean[kRows], square[kRows];
    for (int i = 0; i < kRows; ++i) {
      const int64_t at = (first_row + i) * table.count + sphere;
      value[i] = load<R>(table.values + at), mean[i] = load<R>(means + at), square[i] = load<R>(squares + at);
    }
    for (int i = 0; i < kRows; ++i) {
      const int64_t at = (first_row + i) * table.count + sphere;
      const R new_mean = mean[i] + rates.mean_rate * (slopes[i] - mean[i]);
      const R new_square = square[i] + rates.square_rate * (slopes[i] * slopes[i] + 1e-30f - square[i]);
      const R new_value = value[i] * kept - rate[i] * new_mean * reciprocal(root(new_square));
      store(table.values + at, select(drawn, new_value, value[i]));
      store(means + at, select(drawn, new_mean, mean[i]));
      store(squares + at, select(drawn, new_square, square[i]));
    }
  }
};

// Runs a Decode or a Descend on spheres [begin, end).
template <Isa, class Work>
void run_spheres(const Work& work, int64_t begin, int64_t end);

void decode(const Cpu& cpu, const Decode& work);
void decode(const Cuda& cuda, const Decode& work);
void descend(const Cpu& cpu, const Descend& work);
void descend(const Cuda& cuda, const Descend& work);

}  // namespace pulsar::fitting
