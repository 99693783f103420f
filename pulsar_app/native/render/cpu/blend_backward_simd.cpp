#include "render/cpu/batch.h"

namespace pulsar {
namespace {

// Also fills `of_colours` [C]. `colours` [C] is scratch.
PULSAR_FN PixelGradient<Floats> load_upstream(const Job& job, int view, Block block, const Backward& pass,
                                              Floats* of_colours, Floats* colours) {
  PixelGradient<Floats> gradient;
  if (pass.upstream.alpha || pass.upstream.depth) {
    Lanes<PixelGradient<float>> lanes;
#pragma GCC unroll 1
    for (int lane = 0; lane < kLanes; ++lane)
      lanes.set(lane, coverage_gradient(pass.frame, pass.upstream, block.pixel(lane)));
    gradient = lanes.vectors(0);
  }
  if (!pass.upstream.image) {
    for (int channel = 0; channel < job.channels; ++channel) of_colours[channel] = 0.f;
    return gradient;
  }
  block.load(pass.upstream.image, job.channels, of_colours);
  block.load(pass.frame.image, job.channels, colours);
  for (int channel = 0; channel < job.channels; ++channel) {
    add_channel_gradient(gradient, of_colours[channel], colours[channel], background_of(job, view, block, channel));
  }
  return gradient;
}

template <class Blend>
__attribute__((flatten)) uint32_t differentiate(const Job job, const Blend blend, const Lists& lists, Tile tile,
                                                const Backward& pass, Floats* __restrict of_colours /* [block, C] */,
                                                float* __restrict gradients, CameraGradient& of_camera) {
  using Primitive = typename Blend::Primitive;
  of_camera = {};
  Walk<Primitive> walk(job, lists, tile);
  if (walk.length() == 0) return 0;
  Replay replay(job, tile, walk, pass.frame.saved);
  PixelGradient<Floats> pixels[kBlocks];
  Floats* const spare = of_colours + kBlocks * job.channels;  // [C]
  for_blocks(job, tile, [&](Block block) {
    if (!any(replay.reaches(block.number, 0))) return walk.close(block.number);
    pixels[block.number] = load_upstream(job, tile.view, block, pass, of_colours + block.number * job.channels, spare);
  });
  const bool with_geometry = pass.out.of_geometry(), with_rays = pass.out.intrinsics;
  RayGradient<Floats> of_rays;
  uint32_t count = 0;

  const auto differentiate_batch = [&](const Batch<Primitive>& batch, auto channels) {
    PerVisit<typename Blend::template Fragment<Floats>> fragments;
    batch.note_fragments(job, blend, walk, fragments);

    PerVisit<BlendedHit<Floats>> blended;
    batch.note(blended, [&](int64_t i, int64_t block, const auto& entry) {
      Floats colour = 0.f;
      for (int c = 0; c < channels; ++c) colour = mul_add(of_colours[block * channels + c], entry.features[c], colour);
      PixelGradient<Floats>& pixel = pixels[block];
      return blend.replay(replay.states[block], entry, fragments[i], batch.hits[i].exists,
                          replay.ends_at(block, entry.position), pixel.value(colour, fragments[i].depth), pixel.total);
    });
    // A hidden primitive must not catch a NaN from upstream.
    const auto where_it_weighs = [&](int64_t i, Floats upstream) { return where(blended[i].weight > 0.f, upstream); };

    const auto adjoint = [&](int64_t i, int64_t block, const auto& entry) {
      const Floats of_depth = blended[i].weight * where_it_weighs(i, pixels[block].of_hit_depth);
      return blend.adjoint(job, walk.sample(block), entry, batch.hits[i], blended[i], of_depth);
    };
    PerVisit<decltype(adjoint(0, 0, batch.entries[0]))> of_hits;
    if (with_geometry) batch.note(of_hits, adjoint);

    int64_t i = 0;
    for (const auto* entry = batch.entries; i < batch.count; ++entry) {
      typename Primitive::template FootprintGradient<Floats> footprint;
      Floats in_registers[kUsualChannels];
      Floats* const of_features = std::is_same_v<decltype(channels), int> ? spare : in_registers;
      for (int c = 0; c < channels; ++c) of_features[c] = 0.f;
      do {
        const int64_t block = batch.visits[i].block;
        if (with_geometry)
          intersect_adjoint(job, walk.sample(block), *entry, batch.hits[i], of_hits[i], footprint, with_rays, of_rays);
        for (int c = 0; c < channels; ++c) {
          of_features[c] =
              mul_add(blended[i].weight, where_it_weighs(i, of_colours[block * channels + c]), of_features[c]);
        }
      } while (++i < entry->end);
      auto& out =
          *reinterpret_cast<TileGradient<Primitive>*>(gradients + count++ * TileGradient<Primitive>::floats(job));
      out = {entry->index, sum_lanes(footprint)};
      sum_each(of_features, channels, out.features());
    }
  };
  const auto reaches = [&](int64_t block, const auto& entry) { return replay.reaches(block, entry.position); };
  for_batches(job, blend, walk, replay.end, reaches, [&](const Batch<Primitive>& batch) {
    with_channels(job, [&](auto channels) { differentiate_batch(batch, channels); });
  });
  of_camera = of_rays.to_camera(intrinsics_of(job, tile.view), [](Floats lanes) { return sum(lanes); });
  return count;
}

}  // namespace

template <>
uint32_t blend_tile_backward<kIsa>(const Job& job, const Lists& lists, Tile tile, const Backward& pass, float* scratch,
                                   float* gradients, CameraGradient& of_rays) {
  return with_blend(job, [&](auto blend) {
    return differentiate(job, blend, lists, tile, pass, reinterpret_cast<Floats*>(scratch), gradients, of_rays);
  });
}

}  // namespace pulsar
