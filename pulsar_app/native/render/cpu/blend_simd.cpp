#include "render/cpu/blocks.h"

namespace pulsar {
namespace {

struct BlockSums {
  BlendState<Floats> state;
  Floats weights = 0.f, depths = 0.f;
  Ints end = 0;
};

template <class Blend>
__attribute__((flatten)) void sum_hits(const Job job, const Blend blend, const Lists& lists, Tile tile,
                                       const Picture& out, Floats* colours /* [block, C] */) {
  Blocks blocks(job, lists, tile);
  BlockSums sums[kBlocks];
  const int channels = job.channels;
  for (int i = 0; i < kBlocks * channels; ++i) colours[i] = 0.f;

  blocks.walk(blend, blocks.length(), [&](const Candidate sphere, uint32_t index, auto for_blocks) {
    const float* const features = job.features_of(tile.view, index);
    for_blocks([&](int block) {
      BlockSums& sum = sums[block];
      const Mask live = blocks.inside(block) && !blend.done(sum.state, sphere.bound);
      if (!any(live)) return blocks.close(block);
      const Crossing<Floats> crossing = cross(job, blocks.ray(block), sphere);
      const Mask used = live && crossing.hit;
      const auto sample = blend.sample(job, blocks.ray(block), sphere, crossing);
      const Step<Floats> step = blend.add(sum.state, sphere, sample, used);
      const auto add = [&](Floats& total, Floats value) {
        total = select(used, mul_add(step.weight, value, total * step.keep), total);
      };
      add(sum.weights, 1.f);
      add(sum.depths, sample.depth);
      for (int channel = 0; channel < channels; ++channel) add(colours[block * channels + channel], features[channel]);
      sum.end = select(used, Ints(sphere.position + 1), sum.end);
    });
  });

  blocks.for_pixels([&](Spot at) {
    const BlockSums& sum = sums[at.block];
    const Trace trace{sum.state.peak.lanes[at.lane], sum.state.denominator.lanes[at.lane],
                      blocks.to_trace(sum.end.lanes[at.lane])};
    const float rest = finish_pixel(out, at.pixel, true, sum.weights.lanes[at.lane], sum.depths.lanes[at.lane], trace);
    const float scale = 1 / trace.denominator;
    const float* const background = job.background_at(tile.view, at.row, at.column);
    for (int channel = 0; channel < channels; ++channel) {
      const float colour = colours[at.block * channels + channel].lanes[at.lane] * scale;
      out.image[at.pixel * channels + channel] = background ? colour + rest * background[channel] : colour;
    }
  });
}

}  // namespace

template <>
void blend_tile<kIsa>(const Job& job, const Lists& lists, Tile tile, const Picture& out, float* scratch) {
  with_summing_blend(job,
                     [&](auto blend) { sum_hits(job, blend, lists, tile, out, reinterpret_cast<Floats*>(scratch)); });
}

}  // namespace pulsar
