// A checksum of bytes, by which a scene tells whether a tensor has changed. It is the NH hash of Black et al. (UMAC,
// 1999) with keys made from each word's place: a product for every eight bytes, summed in any order.
#pragma once

#include "common/device.h"
#include "common/real.h"

namespace pulsar::checksum {

struct Bytes {
  const uint8_t* data;  // aligned to 8
  int64_t count;

  PULSAR_FN int64_t whole_words() const { return count / 8; }

  // The bytes after the whole words, padded with zeros.
  PULSAR_FN uint64_t last_word() const {
    uint64_t word = 0;
    for (int64_t at = count; at > 8 * whole_words(); --at) word = word << 8 | data[at - 1];
    return word;
  }
};

constexpr uint64_t kSeedStep = 0x1e3779b97f4a7c15;

PULSAR_FN uint64_t seed_at(int64_t place) { return uint64_t(place + 1) * kSeedStep; }
PULSAR_FN uint64_t product_of_halves(uint64_t word) { return uint64_t(uint32_t(word)) * uint32_t(word >> 32); }

// The key is scrambled. Were it in step with the place, the labels 1 0 0 1 and 0 1 1 0 would have the same sum.
PULSAR_FN uint64_t term(uint64_t word, int64_t place) {
  const uint64_t seed = seed_at(place), key = product_of_halves(seed) ^ seed;
  return product_of_halves(word + key);
}

template <Isa>
uint64_t sum_words(const Bytes& bytes, int64_t begin, int64_t end);

// A total for each of `count` parts, which are listed in the host's memory.
void sum(const Cpu&, const Bytes* parts, int count, uint64_t* totals);
void sum(const Cuda&, const Bytes* parts, int count, uint64_t* totals);

}  // namespace pulsar::checksum
