// Moves and sums by quads: the runs of four lanes within which every instruction set shuffles quickly. For *_simd.cpp
// files only.
#pragma once

#include "common/simd.h"
#include "common/vec3.h"

namespace pulsar {
inline namespace PULSAR_ISA {

constexpr int kQuads = kLanes / 4;
using Quad = float __attribute__((vector_size(16), aligned(4), may_alias));

// In each quad, two lanes of `a` and then two of `b`.
template <int kA0, int kA1, int kB0, int kB1>
PULSAR_FN Floats shuffle(Floats a, Floats b) {
#if defined(__AVX512DQ__)
  return RawFloats(_mm512_maskz_shuffle_ps(0xffff, a.lanes, b.lanes, _MM_SHUFFLE(kB1, kB0, kA1, kA0)));
#elif defined(__AVX2__)
  return RawFloats(_mm256_shuffle_ps(a.lanes, b.lanes, _MM_SHUFFLE(kB1, kB0, kA1, kA0)));
#else
  return RawFloats{a.lanes[kA0], a.lanes[kA1], b.lanes[kB0], b.lanes[kB1]};
#endif
}

// The quads are `step` floats apart.
PULSAR_FN Floats load_quads(const float* from, int64_t step) {
  const auto quad = [&](int i) -> Quad { return *reinterpret_cast<const Quad*>(from + i * step); };
#if defined(__AVX512DQ__)
  return RawFloats(_mm512_insertf32x8(_mm512_castps256_ps512(_mm256_set_m128(quad(1), quad(0))),
                                      _mm256_set_m128(quad(3), quad(2)), 1));
#elif defined(__AVX2__)
  return RawFloats(_mm256_set_m128(quad(1), quad(0)));
#else
  return RawFloats(quad(0));
#endif
}

PULSAR_FN void store_quads(float* to, int64_t step, Floats values) {
  const auto store = [&](int i, Quad quad) { *reinterpret_cast<Quad*>(to + i * step) = quad; };
#if defined(__AVX512DQ__)
  store(0, _mm512_maskz_extractf32x4_ps(15, values.lanes, 0)),
      store(1, _mm512_maskz_extractf32x4_ps(15, values.lanes, 1));
  store(2, _mm512_maskz_extractf32x4_ps(15, values.lanes, 2)),
      store(3, _mm512_maskz_extractf32x4_ps(15, values.lanes, 3));
#elif defined(__AVX2__)
  store(0, _mm256_castps256_ps128(values.lanes)), store(1, _mm256_extractf128_ps(values.lanes, 1));
#else
  store(0, values.lanes);
#endif
}

// Each quad's four triples lie side by side in memory, and `step` floats from the next quad's.
PULSAR_FN Vec3<Floats> load_triples(const float* from, int64_t step) {
  const Floats a = load_quads(from, step), b = load_quads(from + 4, step), c = load_quads(from + 8, step);
  const Floats xy = shuffle<2, 3, 1, 2>(b, c), yz = shuffle<1, 2, 0, 1>(a, b);
  return {shuffle<0, 3, 0, 2>(a, xy), shuffle<0, 2, 1, 3>(yz, xy), shuffle<1, 3, 0, 3>(yz, c)};
}

PULSAR_FN void store_triples(float* to, int64_t step, Vec3<Floats> v) {
  const Floats xy = shuffle<0, 2, 0, 2>(v.x, v.y), yz = shuffle<1, 3, 1, 3>(v.y, v.z),
               zx = shuffle<0, 2, 1, 3>(v.z, v.x);
  store_quads(to, step, shuffle<0, 2, 0, 2>(xy, zx));
  store_quads(to + 4, step, shuffle<0, 2, 1, 3>(yz, xy));
  store_quads(to + 8, step, shuffle<1, 3, 1, 3>(zx, yz));
}

// The sum over the lanes of each of four vectors, for less than twice the price of one.
PULSAR_FN Quad sums_of(Floats a, Floats b, Floats c, Floats d) {
  const auto pairs = [](Floats a, Floats b) { return shuffle<0, 1, 0, 1>(a, b) + shuffle<2, 3, 2, 3>(a, b); };
  const Floats ab = pairs(a, b), cd = pairs(c, d);
  Quad quads[kQuads];
  store_quads(reinterpret_cast<float*>(quads), 4, shuffle<0, 2, 0, 2>(ab, cd) + shuffle<1, 3, 1, 3>(ab, cd));
  for (int i = 1; i < kQuads; ++i) quads[0] += quads[i];
  return quads[0];
}

// Writes the sum over the lanes of each of `count` vectors.
PULSAR_FN void sum_each(const Floats* vectors, int count, float* sums) {
  int i = 0;
  for (; i + 4 <= count; i += 4)
    *reinterpret_cast<Quad*>(sums + i) = sums_of(vectors[i], vectors[i + 1], vectors[i + 2], vectors[i + 3]);
  for (; i < count; ++i) sums[i] = sum(vectors[i]);
}

}  // namespace PULSAR_ISA
}  // namespace pulsar
