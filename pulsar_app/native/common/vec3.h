// Three-vectors. Here and throughout the core, R is float or a SIMD vector of floats.
#pragma once

#include "common/real.h"

namespace pulsar {

template <class R>
struct Vec3 {
  R x, y, z;

  PULSAR_FN friend Vec3 operator+(Vec3 a, Vec3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
  PULSAR_FN friend Vec3 operator-(Vec3 a, Vec3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
  PULSAR_FN friend Vec3 operator+(Vec3 a, R b) { return {a.x + b, a.y + b, a.z + b}; }
  PULSAR_FN friend Vec3 operator*(Vec3 a, R b) { return {a.x * b, a.y * b, a.z * b}; }
  PULSAR_FN friend Vec3 operator*(Vec3 a, Vec3 b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
  PULSAR_FN friend R dot(Vec3 a, Vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
  PULSAR_FN R total() const { return x + y + z; }
};

// A vector scaled to length 1. One that is too short to have a direction becomes zero and gets no gradient.
template <class R>
struct Unit : Vec3<R> {
  R inverse_length;

  PULSAR_FN explicit Unit(Vec3<R> vector) {
    constexpr float kLeastSquare = 1e-30f;
    const R square = dot(vector, vector);
    inverse_length = select(square > kLeastSquare, reciprocal(square_root(square)), R(0.f));
    static_cast<Vec3<R>&>(*this) = vector * inverse_length;
  }

  PULSAR_FN Vec3<R> backward(Vec3<R> d_unit) const { return (d_unit - *this * dot(*this, d_unit)) * inverse_length; }
};

// Every lane of a vector gets the same values.
template <class R = float>
PULSAR_FN Vec3<R> load_vec3(const float* from, int64_t step = 1) {
  return {from[0], from[step], from[2 * step]};
}

// A 3 by 3 matrix times a vector.
template <class R>
PULSAR_FN Vec3<R> rotate(const float* matrix, Vec3<R> v) {
  return {dot(load_vec3<R>(matrix), v), dot(load_vec3<R>(matrix + 3), v), dot(load_vec3<R>(matrix + 6), v)};
}

template <class R>
PULSAR_FN Vec3<R> rotate_back(const float* matrix, Vec3<R> v) {
  return load_vec3<R>(matrix) * v.x + load_vec3<R>(matrix + 3) * v.y + load_vec3<R>(matrix + 6) * v.z;
}

PULSAR_FN void store_vec3(float* to, Vec3<float> value) {
  to[0] = value.x;
  to[1] = value.y;
  to[2] = value.z;
}

}  // namespace pulsar
