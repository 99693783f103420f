// Vectors as wide as the instruction set being compiled, with the operations of real.h. For *_simd.cpp files only.
#pragma once

#include <utility>

#include "common/isa.h"
#include "common/real.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

#ifndef PULSAR_ISA
#define PULSAR_ISA baseline
#endif

namespace pulsar {
inline namespace PULSAR_ISA {

constexpr Isa kIsa = Isa::PULSAR_ISA;
constexpr int kLanes = kIsa == Isa::avx512 ? 16 : kIsa == Isa::avx2 ? 8 : 4;

using RawFloats = float __attribute__((vector_size(4 * kLanes)));
using RawInts = int32_t __attribute__((vector_size(4 * kLanes)));
using RawBits = uint32_t __attribute__((vector_size(4 * kLanes)));

struct Mask {
  RawInts lanes;  // all ones or all zeros

  PULSAR_FN friend Mask operator&&(Mask a, Mask b) { return {a.lanes & b.lanes}; }
  PULSAR_FN friend Mask operator||(Mask a, Mask b) { return {a.lanes | b.lanes}; }
  PULSAR_FN Mask operator!() const { return {~lanes}; }
};

// As in real.h, NaN included. Where one side is a constant, GCC would compare and then select.
template <class Raw>
PULSAR_FN Raw raw_minimum(Raw a, Raw b) {
#if defined(__AVX2__) && !defined(__AVX512DQ__)
  if constexpr (std::is_same_v<Raw, RawFloats>) return _mm256_min_ps(b, a);
#endif
  return b < a ? b : a;
}

template <class Raw>
PULSAR_FN Raw raw_maximum(Raw a, Raw b) {
#if defined(__AVX2__) && !defined(__AVX512DQ__)
  if constexpr (std::is_same_v<Raw, RawFloats>) return _mm256_max_ps(b, a);
#endif
  return a < b ? b : a;
}

template <class Scalar, class Raw>
struct Vector {
  Raw lanes;

  Vector() = default;
  PULSAR_FN Vector(Raw raw) : lanes(raw) {}
  PULSAR_FN Vector(Scalar x) : lanes(x - Raw{}) {}

  PULSAR_FN friend Vector operator+(Vector a, Vector b) { return a.lanes + b.lanes; }
  PULSAR_FN friend Vector operator-(Vector a, Vector b) { return a.lanes - b.lanes; }
  PULSAR_FN friend Vector operator*(Vector a, Vector b) { return a.lanes * b.lanes; }
  PULSAR_FN friend Vector operator/(Vector a, Vector b) { return a.lanes / b.lanes; }
  PULSAR_FN Vector operator-() const { return -lanes; }
  PULSAR_FN void operator+=(Vector b) { lanes += b.lanes; }
  PULSAR_FN void operator-=(Vector b) { lanes -= b.lanes; }
  PULSAR_FN friend Mask operator<(Vector a, Vector b) { return {a.lanes < b.lanes}; }
  PULSAR_FN friend Mask operator>(Vector a, Vector b) { return {a.lanes > b.lanes}; }
  PULSAR_FN friend Mask operator<=(Vector a, Vector b) { return {a.lanes <= b.lanes}; }
  PULSAR_FN friend Mask operator>=(Vector a, Vector b) { return {a.lanes >= b.lanes}; }
  PULSAR_FN friend Mask operator==(Vector a, Vector b) { return {a.lanes == b.lanes}; }
  PULSAR_FN friend Vector select(Mask mask, Vector yes, Vector no) { return mask.lanes < 0 ? yes.lanes : no.lanes; }
  PULSAR_FN friend Vector minimum(Vector a, Vector b) { return raw_minimum(a.lanes, b.lanes); }
  PULSAR_FN friend Vector maximum(Vector a, Vector b) { return raw_maximum(a.lanes, b.lanes); }
};

using Floats = Vector<float, RawFloats>;
using Ints = Vector<int32_t, RawInts>;

// A bit for each lane.
PULSAR_FN uint32_t lane_bits(Mask mask) {
#if defined(__AVX512DQ__)
  return _mm512_movepi32_mask((__m512i)mask.lanes);
#elif defined(__AVX2__)
  return _mm256_movemask_ps((__m256)mask.lanes);
#else
  uint32_t bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= mask.lanes[lane] & 1 << lane;
  return bits;
#endif
}

PULSAR_FN bool any(Mask mask) { return lane_bits(mask); }

// 0 in the other lanes.
PULSAR_FN Floats where(Mask mask, Floats x) { return (RawFloats)(mask.lanes & (RawInts)x.lanes); }

PULSAR_FN Floats mul_add(Floats a, Floats b, Floats c) {
#if defined(__AVX512DQ__)
  return RawFloats(_mm512_fmadd_ps(a.lanes, b.lanes, c.lanes));
#elif defined(__AVX2__) && defined(__FMA__)
  return RawFloats(_mm256_fmadd_ps(a.lanes, b.lanes, c.lanes));
#else
  return a * b + c;
#endif
}

PULSAR_FN Floats square_root(Floats x) {
#if defined(__AVX512DQ__)
  return RawFloats(_mm512_maskz_sqrt_ps(0xffff, x.lanes));
#elif defined(__AVX2__)
  return RawFloats(_mm256_sqrt_ps(x.lanes));
#else
  for (int lane = 0; lane < kLanes; ++lane) x.lanes[lane] = sqrtf(x.lanes[lane]);
  return x;
#endif
}

PULSAR_FN Floats reciprocal(Floats x) { return 1.f / x; }
PULSAR_FN Floats absolute(Floats x) { return (RawFloats)((RawInts)x.lanes & 0x7fffffff); }

PULSAR_FN Ints truncated(Floats x) { return __builtin_convertvector(x.lanes, RawInts); }
PULSAR_FN Floats to_float(Ints x) { return __builtin_convertvector(x.lanes, RawFloats); }

template <int... Lane>
PULSAR_FN Floats gather(const float* from, Ints index, std::integer_sequence<int, Lane...>) {
  return RawFloats{from[index.lanes[Lane]]...};
}

PULSAR_FN Floats gather(const float* from, Ints index) {
  return gather(from, index, std::make_integer_sequence<int, kLanes>());
}

// Over the lanes.
PULSAR_FN float sum(Floats x) {
  using Float4 = float __attribute__((vector_size(16)));
  Float4 parts[kLanes / 4];
  __builtin_memcpy(parts, &x, sizeof(x));
  for (int i = 1; i < kLanes / 4; ++i) parts[0] += parts[i];
  return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

// Good to three units in the last place. Results under 2^-80 are 0, which keeps slow denormals out of later products.
PULSAR_FN Floats power_of_two(Floats x) {
  // Adding 1.5 * 2^23 leaves the nearest integer in the low bits, here with the exponent's bias.
  constexpr float kRounder = 12582912.f + 127;
  const Floats shifted = minimum(x, Floats(127.f)) + kRounder, y = x - (shifted - kRounder);
  // A minimax polynomial, in pairs of terms to shorten the chain of dependent instructions.
  const Floats high = mul_add(y, 0.00132647274f, 0.00967151297f), low = mul_add(y, 0.0555073375f, 0.240222421f);
  const Floats fraction = mul_add(mul_add(mul_add(high, y * y, low), y, 0.693146978f), y, 1.f);
  const Floats whole = (RawFloats)((RawBits)shifted.lanes << 23);
  return select(x < -80.f, Floats(0.f), fraction * whole);
}

// At least 2^x, and within float's range at most 7% more: a float's bits run straight from one power to the next.
PULSAR_FN Floats power_of_two_or_more(Floats x) {
  constexpr float kOne = 1 << 23, kBias = 127.001f;  // with a margin for rounding
  return (RawFloats)truncated(mul_add(minimum(maximum(x, Floats(-126.f)), Floats(127.f)), kOne, kBias * kOne)).lanes;
}

// For positive normal numbers.
PULSAR_FN Floats log_two(Floats x) {
  constexpr int32_t kSqrtOfHalf =
      0x3f3504f3;  // the bits of sqrt(1/2); the mantissa is brought between that and sqrt(2)
  const RawInts exponent = ((RawInts)x.lanes - kSqrtOfHalf) >> 23;
  const Floats mantissa = (RawFloats)((RawInts)x.lanes - exponent * (1 << 23));
  const Floats t = (mantissa - 1.f) / (mantissa + 1.f), t2 = t * t;  // the logarithm is 2 atanh(t)
  const Floats series = mul_add(mul_add(mul_add(t2, 1.f / 7, 1.f / 5), t2, 1.f / 3), t2, 1.f);
  return mul_add(series * t, 2.88539008f, to_float(exponent));
}

}  // namespace PULSAR_ISA
}  // namespace pulsar
