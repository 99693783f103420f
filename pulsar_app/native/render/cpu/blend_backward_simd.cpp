#include "render/cpu/blocks.h"

namespace pulsar {
namespace {

PULSAR_FN void load_upstream(const Job& job, const Blocks& blocks, int view, const Backward& pass,
                             PixelGradient<Floats>* pixels, Floats* of_colours) {
  const int channels = job.channels;
  for (int i = 0; i < kBlocks * channels; ++i) of_colours[i] = 0.f;
  blocks.for_pixels([&](Spot at) {
    PixelGradient<float> pixel = coverage_gradient(pass.picture, pass.upstream, at.pixel);
    const float* const background = job.background_at(view, at.row, at.column);
    for (int channel = 0; channel < channels && pass.upstream.image; ++channel) {
      const int64_t element = at.pixel * channels + channel;
      const float upstream = pass.upstream.image[element];
      of_colours[at.block * channels + channel].lanes[at.lane] = upstream;
      add_channel_gradient(pixel, upstream, pass.picture.image[element], background ? background[channel] : 0);
    }
    PixelGradient<Floats>& block = pixels[at.block];
    block.of_weight.lanes[at.lane] = pixel.of_weight, block.of_hit_depth.lanes[at.lane] = pixel.of_hit_depth;
    block.depth.lanes[at.lane] = pixel.depth, block.total.lanes[at.lane] = pixel.total;
  });
}

template <class Blend>
__attribute__((flatten)) uint32_t retrace(const Job job, const Blend blend, const Lists& lists, Tile tile,
                                          const Backward& pass, Floats* scratch, float* shares,
                                          CameraGradient& of_camera) {
  of_camera = {};
  Blocks blocks(job, lists, tile);
  if (blocks.length() == 0) return 0;
  const int channels = job.channels;
  Floats* const of_colours = scratch;                        // [block, C]
  Floats* const of_features = scratch + kBlocks * channels;  // [C], for the sphere in hand
  Retracing retracing(blocks, pass.picture.traces);
  PixelGradient<Floats> pixels[kBlocks];
  load_upstream(job, blocks, tile.view, pass, pixels, of_colours);
  for (int channel = 0; channel < channels; ++channel) of_features[channel] = 0.f;
  const bool with_geometry = pass.out.of_geometry(), with_rays = pass.out.intrinsics;
  RayGradient<Floats> of_rays;
  uint32_t count = 0;

  blocks.walk(blend, retracing.end, [&](const Candidate sphere, uint32_t index, auto for_blocks) {
    const float* const features = job.features_of(tile.view, index);
    FootprintGradient<Floats> footprint;
    bool was_used = false;
    for_blocks([&](int block) {
      if (int32_t(sphere.position) >= retracing.block_ends[block]) return blocks.close(block);
      const Ray<Floats>& ray = blocks.ray(block);
      const Crossing<Floats> crossing = cross(job, ray, sphere);
      const Mask used = crossing.hit && retracing.reaches(block, sphere);
      if (!any(used)) return;
      was_used = true;

      const Floats* const upstream = of_colours + block * channels;
      Floats colour = 0.f;
      for (int channel = 0; channel < channels; ++channel)
        colour = mul_add(upstream[channel], features[channel], colour);
      PixelGradient<Floats>& pixel = pixels[block];
      const auto sample = blend.sample(job, ray, sphere, crossing);
      const Link<Floats> link =
          blend.retrace(retracing.states[block], sphere, sample, used, retracing.ends_at(block, sphere),
                        pixel.value(colour, sample.depth), pixel.total);
      const Mask weighs = link.weight > 0.f;  // a hidden sphere must not catch a NaN from upstream
      if (with_geometry) {
        const Floats of_depth = select(weighs, link.weight * pixel.of_hit_depth, Floats(0.f));
        const auto gradient = blend.adjoint(job, ray, sphere, crossing, link, of_depth);
        cross_adjoint(job, ray, sphere, crossing, gradient, footprint, with_rays, of_rays);
      }
      for (int channel = 0; channel < channels; ++channel) {
        Floats& total = of_features[channel];
        total = select(weighs, mul_add(link.weight, upstream[channel], total), total);
      }
    });
    if (!was_used) return;

    auto& share = *reinterpret_cast<TileShare*>(shares + count++ * TileShare::floats(job));
    share = {
        index, sum(footprint.x), sum(footprint.y), sum(footprint.z), sum(footprint.radius), sum(footprint.strength)};
    for (int channel = 0; channel < channels; ++channel) {
      share.features()[channel] = sum(of_features[channel]);
      of_features[channel] = 0.f;
    }
  });
  of_camera = of_rays.to_camera(Lens::of(job, tile.view), [](Floats lanes) { return sum(lanes); });
  return count;
}

}  // namespace

template <>
uint32_t blend_tile_backward<kIsa>(const Job& job, const Lists& lists, Tile tile, const Backward& pass, float* scratch,
                                   float* shares, CameraGradient& of_rays) {
  return with_blend(job, [&](auto blend) {
    return retrace(job, blend, lists, tile, pass, reinterpret_cast<Floats*>(scratch), shares, of_rays);
  });
}

}  // namespace pulsar
