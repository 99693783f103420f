// The spherical_harmonics operation: its arguments, and the work on one sphere that both back ends schedule.
#pragma once

#include <type_traits>

#include "common/device.h"
#include "shading/harmonics.h"

namespace pulsar::shading {

struct Harmonics {
  int64_t views, spheres, channels;
  int terms;                  // K
  const float* coefficients;  // [spheres, K, channels]
  const float* directions;    // [views, spheres, 3]
};

struct HarmonicsGradients {
  const float* values;  // [views, spheres, channels]
  float* coefficients;  // null if not wanted
  float* directions;    // null if not wanted
};

void harmonics_forward(const Cpu&, const Harmonics&, float* values);
void harmonics_forward(const Cuda&, const Harmonics&, float* values);
void harmonics_backward(const Cpu&, const Harmonics&, const HarmonicsGradients&);
void harmonics_backward(const Cuda&, const Harmonics&, const HarmonicsGradients&);

template <class Body>
void with_terms(int terms, Body body) {
  if (terms == 1) return body(std::integral_constant<int, 1>());
  if (terms == 4) return body(std::integral_constant<int, 4>());
  if (terms == 9) return body(std::integral_constant<int, 9>());
  body(std::integral_constant<int, 16>());
}

// Channels are taken a colour at a time. A sphere's `group` is [K, kGroup]: its coefficients from channel `first` on,
// padded with zeros.
constexpr int kGroup = 3;

template <int K>
PULSAR_FN void evaluate_group(const Harmonics& in, int64_t sphere, int64_t first, const float* group, float* values) {
  for (int64_t item = sphere; item < in.views * in.spheres; item += in.spheres) {
    float basis[K];
    harmonic_basis(Unit(load_vec3(in.directions + 3 * item)), basis);
    Vec3<float> sum{};
    for (int k = 0; k < K; ++k) sum = sum + load_vec3(group + kGroup * k) * basis[k];
    float* to = values + item * in.channels + first;
    to[0] = sum.x;
    if (first + 1 < in.channels) to[1] = sum.y;
    if (first + 2 < in.channels) to[2] = sum.z;
  }
}

// Replaces `group` with its gradient. It is read only for the gradient of the directions.
template <int K>
PULSAR_FN void differentiate_group(const Harmonics& in, int64_t sphere, int64_t first, float* group,
                                   const HarmonicsGradients& d) {
  Vec3<float> d_group[K] = {};
  for (int64_t item = sphere; item < in.views * in.spheres; item += in.spheres) {
    const float* from = d.values + item * in.channels + first;
    const Vec3<float> d_sum{from[0], first + 1 < in.channels ? from[1] : 0.f, first + 2 < in.channels ? from[2] : 0.f};
    const Unit unit(load_vec3(in.directions + 3 * item));
    float basis[K];
    harmonic_basis(unit, basis);
    for (int k = 0; k < K; ++k) d_group[k] = d_group[k] + d_sum * basis[k];
    if (!d.directions) continue;

    float d_basis[K];
    for (int k = 0; k < K; ++k) d_basis[k] = dot(load_vec3(group + kGroup * k), d_sum);
    const Vec3<float> earlier = first ? load_vec3(d.directions + 3 * item) : Vec3<float>{};
    store_vec3(d.directions + 3 * item, earlier + unit.backward(harmonic_basis_backward(unit, d_basis)));
  }
  for (int k = 0; k < K; ++k) store_vec3(group + kGroup * k, d_group[k]);
}

}  // namespace pulsar::shading
