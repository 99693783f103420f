#include "render/cpu/batch.h"

namespace pulsar {
namespace {

struct BlockSums {
  BlendState<Floats> state;
  Floats weights = 0.f, depths = 0.f;
  Ints end = 0;
};

// It finishes `colours` [C] in place.
template <class Primitive>
PULSAR_FN void store_block(const Job& job, const Walk<Primitive>& walk, int view, Block block, const BlockSums& sum,
                           Floats* colours, const Frame& out) {
  Coverage coverage(sum.weights, sum.depths, sum.state.denominator);
  block.store(out.alpha, 1, &coverage.alpha);
  block.store(out.depth, 1, &coverage.depth);
  if (out.saved) SavedBlock{sum.state.peak, sum.state.denominator, walk.to_saved(sum.end)}.store(block, out.saved);
  const Floats scale = reciprocal(sum.state.denominator), rest = 1.f - coverage.alpha;
  for (int channel = 0; channel < job.channels; ++channel) {
    colours[channel] = colours[channel] * scale;
    if (job.background.data) colours[channel] += rest * background_of(job, view, block, channel);
  }
  block.store(out.image, job.channels, colours);
}

template <class Blend>
__attribute__((flatten)) void sum_hits(const Job job, const Blend blend, const Lists& lists, Tile tile, const Frame out,
                                       Floats* __restrict colours /* [block, C] */) {
  Walk<typename Blend::Primitive> walk(job, lists, tile);
  BlockSums sums[kBlocks];
  for (int i = 0; i < kBlocks * job.channels; ++i) colours[i] = 0.f;
  Floats depth_limits[kBlocks];
  if (job.depth_limit.data) {
    for_blocks(job, tile, [&](Block block) {
      depth_limits[block.number] =
          from_lanes([&](int lane) { return job.depth_limit_at(tile.view, block.row(lane), block.column(lane)); });
    });
  }

  const auto add_hits = [&](int64_t block, const auto& candidate, const auto& fragment, Mask used,
                            const float* features, auto channels) {
    BlockSums& sum = sums[block];
    Step<Floats> step = blend.add(sum.state, candidate, fragment, used);
    const auto add = [&](Floats& total, Floats value) {
      total = mul_add(step.weight, where(used, value), total * step.keep);
    };
    sum.weights = sum.weights * step.keep + step.weight;
    add(sum.depths, fragment.depth);
    sum.end = maximum(sum.end, Ints(used.lanes & int32_t(candidate.position + 1)));
    for (int channel = 0; channel < channels; ++channel) add(colours[block * channels + channel], features[channel]);
  };

  with_channels(job, [&](auto channels) {
    if constexpr (Blend::kOrdered) {  // its steps are too short to gain from batches
      walk.for_entries(blend, walk.length(), [&](auto candidate, uint32_t index, TouchedBlocks touched) {
        touched.for_each([&](int64_t block) {
          BlendState<Floats>& state = sums[block].state;
          auto hit = intersect(job, walk.sample(block), candidate);
          if (job.depth_limit.data) blend.stop(state, hit.exists && depth_limits[block] < candidate.centre_depth());
          const Mask live = !blend.done(state, candidate.bound);
          if (!any(live)) return walk.close(block);
          add_hits(block, candidate, blend.fragment(job, walk.sample(block), candidate, hit), live && hit.exists,
                   walk.features_of(index), channels);
        });
      });
    } else {
      if (out.saved) walk.compact_list();
      const auto may_be_live = [&](int64_t block, const auto& entry) {
        return !blend.clearly_done(sums[block].state, entry.bound);
      };
      for_batches(job, blend, walk, walk.length(), may_be_live, [&](const auto& batch) {
        PerVisit<typename Blend::template Fragment<Floats>> fragments;
        batch.note_fragments(job, blend, walk, fragments);
        batch.for_each([&](int64_t i, int64_t block, const auto& entry) {
          const Mask used = batch.hits[i].exists && !blend.done(sums[block].state, entry.bound);
          add_hits(block, entry, fragments[i], used, entry.features, channels);
        });
      });
    }
  });

  for_blocks(job, tile, [&](Block block) {
    store_block(job, walk, tile.view, block, sums[block.number], colours + block.number * job.channels, out);
  });
}

}  // namespace

template <>
void blend_tile<kIsa>(const Job& job, const Lists& lists, Tile tile, const Frame& out, float* scratch) {
  with_summing_blend(job,
                     [&](auto blend) { sum_hits(job, blend, lists, tile, out, reinterpret_cast<Floats*>(scratch)); });
}

}  // namespace pulsar
