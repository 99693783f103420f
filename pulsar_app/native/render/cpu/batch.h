// A walk's hits in batches. For *_simd.cpp files only.
//
// A visit is one entry of a list at one block. Its arithmetic is a long chain of dependent steps, and a footprint makes
// only a few visits, so a core that took them one by one would mostly wait. A batch holds the visits of many entries,
// without those that hit nothing. A pass goes over it in several short loops, in which the core overlaps the visits.
#pragma once

#include "render/cpu/walk.h"

namespace pulsar {
inline namespace PULSAR_ISA {

constexpr int kEnoughVisits = 32;  // for a batch: few enough that its notes stay in the first cache
constexpr int kMostVisits = kEnoughVisits + kBlocks;

// Room for what a pass notes of each visit. It skips T's initialisers, which would cost as much as a small batch.
template <class T>
struct PerVisit {
  union {
    T at[kMostVisits];
  };

  PULSAR_FN PerVisit() {}
  PULSAR_FN T& operator[](int64_t number) { return at[number]; }
};

// The visits are in the list's order.
template <class Primitive>
struct Batch {
  using Candidate = typename Primitive::Candidate;
  using Hit = decltype(intersect(Job(), typename Primitive::template Sample<Floats>(), Candidate()));

  struct Entry : Candidate {
    const float* features;
    uint32_t index;
    int32_t end;  // of its visits
  };

  struct Visit {
    const Entry* entry;
    int64_t block;
  };

  int64_t count;
  Entry entries[kEnoughVisits];
  Visit visits[kMostVisits];
  Hit hits[kMostVisits];

  // Calls body(number, block, entry) for each visit.
  template <class Body>
  PULSAR_FN void for_each(Body body) const {
    for (int64_t i = 0, end = count; i < end; ++i) body(i, visits[i].block, *visits[i].entry);
  }

  // Sets notes[number] to what the body returns.
  template <class T, class Body>
  PULSAR_FN void note(PerVisit<T>& notes, Body body) const {
    for_each([&](int64_t i, int64_t block, const Entry& entry) { notes[i] = body(i, block, entry); });
  }

  template <class Blend>
  PULSAR_FN void note_fragments(const Job& job, const Blend& blend, const Walk<Primitive>& walk,
                                PerVisit<typename Blend::template Fragment<Floats>>& fragments) const {
    note(fragments, [&](int64_t i, int64_t block, const Entry& entry) {
      return blend.fragment(job, walk.sample(block), entry, hits[i]);
    });
  }
};

// Calls pass(batch) for the visits of the first `count` entries. Only the lanes of wanted(block, candidate) count as
// hit, and a block with none is closed.
template <class Blend, class Wanted, class Pass>
PULSAR_FN void for_batches(const Job& job, const Blend& blend, Walk<typename Blend::Primitive>& walk, int32_t count,
                           Wanted wanted, Pass pass) {
  Batch<typename Blend::Primitive> batch;
  int64_t visits = 0;
  auto* entry = batch.entries;
  const auto flush = [&] {
    batch.count = visits;
    pass(batch);
    visits = 0, entry = batch.entries;
  };
  walk.for_entries(blend, count, [&](auto candidate, uint32_t index, TouchedBlocks touched) {
    const int64_t before = visits;
    touched.for_each([&](int64_t block) {
      const Mask lanes = wanted(block, candidate);
      if (!any(lanes)) return walk.close(block);
      auto hit = intersect(job, walk.sample(block), candidate);
      hit.exists = hit.exists && lanes;
      batch.visits[visits] = {entry, block}, batch.hits[visits] = hit;
      visits += any(hit.exists);  // a branch here could not be predicted
    });
    candidate.position = walk.settle(candidate.position, index, visits > before);
    *entry = {candidate, walk.features_of(index), index, int32_t(visits)};
    entry += visits > before;
    if (visits >= kEnoughVisits) flush();
  });
  flush();
}

}  // namespace PULSAR_ISA
}  // namespace pulsar
