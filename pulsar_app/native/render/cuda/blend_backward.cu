// Lanes work as footprints here: each sums its own pixels in registers, so a footprint costs one set of atomics a
// patch. Where a hit's weight depends on those before it, the lanes first go over the batch as pixels, in order, and
// leave two numbers for each hit.
#include "common/sums.cuh"
#include "render/cuda/moments.cuh"
#include "render/cuda/pixel_sums.cuh"

namespace pulsar {
namespace {

constexpr int kReplayedAtOnce = 2;

struct Outputs {
  Sums records, features;
  bool colours_in_records;
  CameraGradient* rays;  // [tile, patch, part], or null
};

// A pixel's sample, and what is known of its gradient.
template <class Primitive>
struct alignas(16) Pixel {
  typename Primitive::template Sample<float> sample;
  PixelGradient<float> gradient;
  Replay replay;
};

template <int K>
struct Ordered {
  static constexpr int kPadding = 2;  // so that both ways through `hits` spread over the banks

  PerLane<Channels<K>> features;
  alignas(16) float2 hits[kWarp][kWarp + kPadding];  // [slot, pixel]: the weight and the moment_weight
  float of_hit_depths[kWarp];
};

template <class Primitive>
struct Unordered {
  PerLane<Pixel<Primitive>> pixels;
};

template <class Blend, int K>
struct Shared : std::conditional_t<Blend::kOrdered, Ordered<K>, Unordered<typename Blend::Primitive>> {
  typename Walk<Blend>::Shared walk;
  PerLane<Channels<K>> of_colours;
};

// What one patch adds to a primitive's gradients.
template <class Primitive, int K>
struct PatchSums {
  GradientRecord<Primitive> record;
  Channels<K> of_features;

  __device__ bool any() const {
    bool any = record.has_geometry();
    for (const float value : of_features.at) any |= value != 0;
    return any;
  }
};

template <int K>
__device__ PixelGradient<float> load_upstream(const Job& job, const Patch& patch, const Backward& pass,
                                              Channels<K>& of_colour) {
  PixelGradient<float> pixel;
  if (blockIdx.y == 0) pixel = coverage_gradient(pass.frame, pass.upstream, patch.pixel);
  if (!pass.upstream.image) return pixel;
  of_colour = Channels<K>::load(job, pass.upstream.image + patch.pixel * job.channels);
  const auto image = Channels<K>::load(job, pass.frame.image + patch.pixel * job.channels);
  const auto background = Channels<K>::load(job, job.background_at(patch.view, patch.row, patch.column));
  for (int c = 0; c < K; ++c) add_channel_gradient(pixel, of_colour.at[c], image.at[c], background.at[c]);
  return pixel;
}

// All zeros if the forward pass did not use this hit. `colour` is the image's upstream gradient times the features.
template <class Blend, class Candidate, class Hit>
__device__ BlendedHit<float> replay_hit(const Job& job, const Blend& blend, Pixel<typename Blend::Primitive>& pixel,
                                        const Candidate& candidate, const Hit& hit, bool wanted, float colour) {
  const bool used = wanted & hit.exists & pixel.replay.reaches(candidate.position);
  const auto fragment = blend.fragment(job, pixel.sample, candidate, hit);
  return blend.replay(pixel.replay.state, candidate, fragment, used, pixel.replay.ends_at(candidate.position),
                      pixel.gradient.value(colour, fragment.depth), pixel.gradient.total);
}

// As a pixel, replays the batch in order.
template <bool kWithRays, class Blend, int K, class Primitive>
__device__ void replay_in_order(const Job& job, const Blend& blend, Walk<Blend>& walk, Pixel<Primitive>& pixel,
                                const Channels<K>& of_colour, Shared<Blend, K>& shared, RayGradient<float>& of_rays) {
  constexpr int kSize = K > 4 ? 1 : kReplayedAtOnce;
  while (walk.covering) {
    const NextBits<kSize> slots(walk.covering);
    float2 hits[kSize];
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      const auto candidate = walk.candidate(slots.at[i]);
      const auto hit = intersect(job, pixel.sample, candidate);
      const float colour = of_colour.dot(shared.features[slots.at[i]]);
      const BlendedHit<float> blended = replay_hit(job, blend, pixel, candidate, hit, slots.exists[i], colour);
      hits[i] = {blended.weight, moment_weight(pixel.sample, candidate, hit, blended.slope)};
      if (kWithRays && blended.slope != 0) {
        typename Primitive::template FootprintGradient<float> unused;
        const auto gradient = blend.adjoint(job, pixel.sample, candidate, hit, blended, 0.f);
        intersect_adjoint(job, pixel.sample, candidate, hit, gradient, unused, true, of_rays);
      }
    }
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (slots.exists[i]) shared.hits[slots.at[i]][threadIdx.x] = hits[i];
    }
  }
}

// As a footprint, sums the hits that the pixels have replayed.
template <class Blend, int K, class Primitive = typename Blend::Primitive>
__device__ PatchSums<Primitive, K> sum_replayed(const Job& job, const Intrinsics& lens, const Patch& patch,
                                                const Walk<Blend>& walk, const Shared<Blend, K>& shared,
                                                bool with_depth) {
  PatchSums<Primitive, K> sums;
  const auto candidate = walk.candidate(threadIdx.x);
  const float2* const hits = shared.hits[threadIdx.x];
#pragma unroll(K > 4 ? 1 : Patch::kHeight)
  for (int row = 0; row < Patch::kHeight; ++row) {
    RowMoments moments;
#pragma unroll
    for (int column = 0; column < Patch::kWidth; ++column) {
      const int lane = row * Patch::kWidth + column;
      const float4 two = reinterpret_cast<const float4*>(hits)[lane / 2];
      const Channels<K> of_colour = shared.of_colours[lane];
      if (walk.covered >> lane & 1) {
        sums.of_features.add(column % 2 ? two.z : two.x, of_colour);
        moments.add(column, column % 2 ? two.w : two.y);
      }
    }
    const auto middle =
        Primitive::template Sample<float>::through(job, lens, patch.top + row, patch.left + AlongRow::kMiddle);
    add_row(job, lens, middle, candidate, moments, sums.record.geometry);
  }
  for (uint32_t lanes = with_depth ? walk.covered : 0; lanes;) {
    const int lane = pop_highest(lanes);
    of_centre_depth(sums.record.geometry) += hits[lane].x * shared.of_hit_depths[lane];
  }
  return sums;
}

// As a footprint, replays and sums its own hits, where their order does not matter.
template <bool kWithRays, class Blend, int K, class Primitive = typename Blend::Primitive>
__device__ PatchSums<Primitive, K> sum_unordered(const Job& job, const Blend& blend, const Walk<Blend>& walk,
                                                 const Channels<K>& features, const Shared<Blend, K>& shared,
                                                 RayGradient<float>& of_rays) {
  PatchSums<Primitive, K> sums;
  const auto candidate = walk.candidate(threadIdx.x);
  for (uint32_t lanes = walk.covered; lanes;) {
    const int lane = pop_highest(lanes);
    auto pixel = shared.pixels[lane];
    const Channels<K> of_colour = shared.of_colours[lane];
    const auto hit = intersect(job, pixel.sample, candidate);
    const BlendedHit<float> blended = replay_hit(job, blend, pixel, candidate, hit, true, of_colour.dot(features));
    if (blended.weight == 0 && blended.slope == 0) continue;
    sums.of_features.add(blended.weight, of_colour);
    const float of_depth = blended.weight * pixel.gradient.of_hit_depth;
    const auto gradient = blend.adjoint(job, pixel.sample, candidate, hit, blended, of_depth);
    intersect_adjoint(job, pixel.sample, candidate, hit, gradient, sums.record.geometry, kWithRays, of_rays);
  }
  return sums;
}

template <class Primitive, int K>
__device__ void add_to_primitive(const Job& job, int view, uint32_t index, PatchSums<Primitive, K> sums,
                                 const Outputs& out, SumPass pass) {
  GradientRecord<Primitive>& record = sums.record;
  const Channels<K>& of_features = sums.of_features;
  if (out.records.count) {
    constexpr int kQuads = GradientRecord<Primitive>::kFloats / 4;
    struct Quads {
      float4 at[kQuads];
    };
    for (int c = 0; c < record.kColourChannels; ++c) record.colour[c] = out.colours_in_records ? of_features.at[c] : 0;
    const Quads quads = bit_cast<Quads>(record);
    const int64_t first = (int64_t(view) * job.primitives + index) * record.kFloats;
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      if (4 * i < record.kGeometryFloats || out.colours_in_records) out.records.add(pass, first + 4 * i, quads.at[i]);
    }
  }
  if (!out.features.count) return;
  const int64_t row = job.features.offset(view) + int64_t(index) * job.channels;
  const auto add = [&](int channel, auto terms) { out.features.add(pass, row + channel, terms); };
  of_features.write(job, out.features.values + row, add, add);
}

// Brings a pixel to where the segments before this one leave it.
template <class Blend, int K>
__device__ void skip_segments(const Blend& blend, const Segments& segments, const Segment& segment,
                              const Channels<K>& of_colour, Pixel<typename Blend::Primitive>& pixel) {
  PixelSums<K> before;
  for (int number = 0; number < segment.number; ++number) {
    before.append(blend, *segments.sums<PixelSums<K>>(segment.patch, segment.list, number));
  }
  PixelGradient<float>& gradient = pixel.gradient;
  pixel.replay.state = before.state;
  gradient.total -= of_colour.dot(before.colour) + gradient.of_weight * before.weights +
                    gradient.of_hit_depth * (before.depths - gradient.depth * before.weights);
}

// The first blocks take the segments of the lists that are cut, and the rest take the other lists whole.
__device__ Segment own_work(const Job& job, const Lists& lists, const Segments& segments, const TileOrder& order) {
  if (blockIdx.x < segments.blocks()) return segments.own_segment(job, lists);
  const uint32_t number = blockIdx.x - segments.blocks(), first_count = order.first_count(lists);
  return segments.whole_list(lists, number < first_count ? order.first(job, lists, number)
                                                         : order.other<Patch>(job, lists, number - first_count));
}

// kWithRays adds the rays' part of the intrinsics' gradient, which few want and which is a fifth of the arithmetic.
template <class Blend, int K, bool kWithRays>
__global__ void __launch_bounds__(kThreadsInBlock)
    blend_backward_kernel(Job job, Blend blend, Lists lists, Segments segments, TileOrder order, Backward backward,
                          Outputs out, SumPass pass) {
  using Primitive = typename Blend::Primitive;
  __shared__ Shared<Blend, K> all_shared[kWarpsInBlock];
  Shared<Blend, K>& shared = all_shared[warp_in_block()];
  const Segment segment = own_work(job, lists, segments, order);
  if (!segment.exists) return;
  const Patch& patch = segment.patch;
  const Range range = segment.range();
  if (!kWithRays && range.begin == range.end) return;
  Pixel<Primitive> own{patch.sample<Primitive>(job), {}, Replay(patch, backward.frame.saved)};
  bool live = own.replay.end > range.begin;
  Channels<K> own_of_colour;
  if (live) own.gradient = load_upstream(job, patch, backward, own_of_colour);
  if constexpr (Blend::kOrdered) {
    if (live && segment.number > 0) skip_segments(blend, segments, segment, own_of_colour, own);
    shared.of_hit_depths[threadIdx.x] = own.gradient.of_hit_depth;
  } else {
    shared.pixels.put(own);
  }
  shared.of_colours.put(own_of_colour);

  const Intrinsics lens = intrinsics_of(job, patch.view);
  RayGradient<float> of_rays;
  Walk<Blend> walk(job, blend, lists, patch, shared.walk, own.replay.reached(range));
  const typename Channels<K>::Table all_features(job, job.features.of(patch.view));
  for (Channels<K> features; walk.next(live, [&](uint32_t index) { features = all_features[index]; });) {
    live = own.replay.end > walk.last_candidate().position + 1;
    PatchSums<Primitive, K> sums;
    if constexpr (Blend::kOrdered) {
      shared.features.put(features);
      __syncwarp();
      replay_in_order<kWithRays>(job, blend, walk, own, own_of_colour, shared, of_rays);
      __syncwarp();
      if (walk.covered) sums = sum_replayed(job, lens, patch, walk, shared, backward.upstream.depth);
    } else {
      sums = sum_unordered<kWithRays>(job, blend, walk, features, shared, of_rays);
    }
    if (sums.any()) add_to_primitive(job, patch.view, walk.index, sums, out, pass);
  }

  if constexpr (kWithRays) {
    const auto partial = of_rays.to_camera(lens, [](float lane) { return warp_sum(lane); });
    const int64_t at = (int64_t(blockIdx.x) * kWarpsInBlock + warp_in_block()) * gridDim.y + blockIdx.y;
    if (threadIdx.x == 0) out.rays[at] = partial;
  }
}

template <class Blend>
BlendGradients run(const Cuda& cuda, const Job& job, Blend blend, const Lists& lists, const Backward& backward,
                   Memory& memory) {
  using Primitive = typename Blend::Primitive;
  const InputGradients& wanted = backward.out;
  Outputs out{{nullptr, nullptr, wanted.of_geometry() ? GradientRecord<Primitive>::kFloats * job.ids() : 0},
              {wanted.features, nullptr, 0},
              records_hold_colours(job, wanted)};
  if (wanted.features && !out.colours_in_records) out.features.count = job.features.rows * job.features.row_size;
  const auto fixed = [&](const Sums& sums) {
    return Array<unsigned long long>{backward.deterministic ? sums.count : 0};
  };
  const uint32_t tiles = tile_count(job);
  const int parts = channel_parts(job);
  const bool with_rays = Primitive::kDependsOnRays && wanted.intrinsics;
  const int64_t ray_partials = with_rays ? int64_t(tiles) * kWarpsInBlock * parts : 0;
  std::tie(out.records.values, out.rays, out.records.fixed, out.features.fixed) = memory.take(
      Array<float>{out.records.count}, Array<CameraGradient>{ray_partials}, fixed(out.records), fixed(out.features));

  // The rays' partial sums have one place for each patch, so with them no list is cut or goes first.
  Segments segments = with_rays ? Segments() : Segments(job);
  const TileOrder order = with_rays ? TileOrder() : TileOrder(job, lists);
  if (Blend::kOrdered) sum_segments(cuda, job, lists, segments, memory);
  compute_sums(cuda, backward.deterministic, {out.records, out.features}, [&](SumPass pass) {
    with_part_size(job, [&](auto k) {
      constexpr int K = decltype(k)::value;
      const auto kernel = with_rays ? blend_backward_kernel<Blend, K, Primitive::kDependsOnRays>
                                    : blend_backward_kernel<Blend, K, false>;
      launch_patches(cuda, kernel, dim3(segments.blocks() + order.most_first() + tiles, parts), job, blend, lists,
                     segments, order, backward, out, pass);
    });
  });
  return {out.records.values, {out.rays, ray_partials / job.views}};
}

}  // namespace

BlendGradients blend_backward(const Cuda& cuda, const Job& job, const Lists& lists, const Backward& backward,
                              Memory& memory) {
  return with_blend(job, [&](auto blend) { return run(cuda, job, blend, lists, backward, memory); });
}

}  // namespace pulsar
