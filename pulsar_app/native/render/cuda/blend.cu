#include "render/cuda/pixel_sums.cuh"

namespace pulsar {
namespace {

// Reading footprints from shared memory is what bounds the blend, and neighbours mostly want the same ones, so a lane
// takes two pixels. Long lists are an exception: there it is the time of a single warp that counts.
// So are blends without an order, which stop after too few hits to gain from it unless the channels are many.
template <class Blend, int K>
using UsualPatch = PatchOf<(Blend::kOrdered || K > 4 ? 2 : 1)>;

// On a multiprocessor, which caps the registers of each.
template <class Blend, int K>
constexpr int kFewestBlocks = K > 4 ? 8 : (Blend::kOrdered ? 14 : 16);

template <class Blend, int K>
struct Shared {
  typename Walk<Blend>::Shared walk;
  PerLane<Channels<K>> features;

  static __device__ Shared& of_warp() {
    __shared__ Shared all[kWarpsInBlock];
    return all[warp_in_block()];
  }
};

// A bit for each of a lane's pixels.
using PixelBits = uint32_t;

// A function of its own, since CUDA 12.0 does not discard such a branch within a lambda.
template <class Blend>
__device__ void stop(const Blend& blend, BlendState<float>& state, bool where) {
  if constexpr (Blend::kOrdered) blend.stop(state, where);
}

// Adds the hits in `range` for the pixels that are `live`, each until the blend is done with it.
template <class Blend, int K, int kPixels>
__device__ void add_hits(const Job& job, const Blend& blend, const Lists& lists, const PatchOf<kPixels>& patch,
                         Range range, PixelBits live, PixelSums<K> (&sums)[kPixels]) {
  using Primitive = typename Blend::Primitive;
  Shared<Blend, K>& shared = Shared<Blend, K>::of_warp();
  typename Primitive::template Sample<float> samples[kPixels];
#pragma unroll
  for (int p = 0; p < kPixels; ++p) {
    samples[p] = patch.template sample<Primitive>(job, p);
    if (!(live >> p & 1)) samples[p].x = NAN;  // which hits nothing
  }
  Walk<Blend, PatchOf<kPixels>> walk(job, blend, lists, patch, shared.walk, range);

  const auto add = [&](const auto slots, const float* depth_limits) {
    bool done[kPixels];
#pragma unroll
    for (int i = 0; i < decltype(slots)::kSize; ++i) {
      const auto candidate = walk.candidate(slots.at[i]);
      const Channels<K> features = shared.features[slots.at[i]];
#pragma unroll
      for (int p = 0; p < kPixels; ++p) {
        const auto hit = intersect(job, samples[p], candidate);
        const auto fragment = blend.fragment(job, samples[p], candidate, hit);
        if (depth_limits) stop(blend, sums[p].state, hit.exists & (fragment.depth > depth_limits[p]));
        done[p] = blend.done(sums[p].state, candidate.bound);
        const bool used = slots.exists[i] && hit.exists && !done[p];
        const Step<float> step = blend.add(sums[p].state, candidate, fragment, used);
        if (used) sums[p].add(step, 1, fragment.depth, features), sums[p].end = candidate.position + 1;
      }
    }
    if (done[0] && done[kPixels - 1]) walk.covering = 0;
  };

  const typename Channels<K>::Table all_features(job, job.features.of(patch.view));
  for (Channels<K> own; walk.next(live, [&](uint32_t index) { own = all_features[index]; });) {
    shared.features.put(own);
    __syncwarp();
    if (Blend::kOrdered && job.depth_limit.data) {
      float limits[kPixels];
#pragma unroll
      for (int p = 0; p < kPixels; ++p) {
        limits[p] = live >> p & 1 ? job.depth_limit_at(patch.view, patch.row, patch.column + p) : INFINITY;
      }
      while (walk.covering) add(NextBits<1>(walk.covering), limits);
    } else {
      while (walk.covering) add(NextBits<(K > 4 || kPixels > 1 ? 1 : 2)>(walk.covering), nullptr);
    }
#pragma unroll
    for (int p = 0; p < kPixels; ++p) live &= ~(blend.done(sums[p].state, walk.last_candidate().bound) << p);
  }
}

template <class Blend, int K>
__global__ void __launch_bounds__(kThreadsInBlock)
    sum_segments_kernel(Job job, Blend blend, Lists lists, Segments segments) {
  const Segment segment = segments.own_segment(job, lists);
  if (!segment.exists) return;
  const Range range = segment.range();
  PixelSums<K> sums[1];
  add_hits(job, blend, lists, segment.patch, range, segment.patch.inside, sums);
  sums[0].last_bound = blend.bound(lists.footprint<typename Blend::Primitive>(lists.entries[range.end - 1].id).key);
  *segments.sums<PixelSums<K>>(segment.patch, segment.list, segment.number) = sums[0];
}

// Adds a whole segment from its sums, unless the pixel stops in it. Returns whether it did.
template <class Blend, int K>
__device__ bool pass_over(const Blend& blend, const PixelSums<K> segment, PixelSums<K>& sums) {
  PixelSums<K> with_segment = sums;
  with_segment.append(blend, segment);
  if (blend.done(with_segment.state, segment.last_bound)) return false;
  sums = with_segment;
  return true;
}

template <int K, class Blend, int kPixels>
__device__ void blend_patch(const Job& job, const Blend& blend, const Lists& lists, const Segments& segments,
                            const Turn<PatchOf<kPixels>>& turn, const Frame& out) {
  if (!turn.exists) return;
  const auto& patch = turn.patch;
  const SplitList list = segments.split(lists, turn.list);
  const PixelBits inside = patch.inside ? (1 << min(kPixels, job.width - patch.column)) - 1 : 0;
  PixelBits live = list.whole.begin < list.whole.end ? inside : 0;
  PixelSums<K> sums[kPixels];
  // A pixel takes whole segments from their sums, and walks only the one in which it stops.
  for (int number = 0; number < list.count && __any_sync(kAllLanes, live); ++number) {
    PixelBits stops = live;
#pragma unroll
    for (int p = 0; p < kPixels; ++p) {
      if (list.count > 1 && live >> p & 1)
        stops ^= pass_over(blend, segments.sums<PixelSums<K>>(patch, list, number)[p], sums[p]) << p;
    }
    if (__any_sync(kAllLanes, stops)) add_hits(job, blend, lists, patch, list.segment(number), stops, sums);
    live ^= stops;
  }

  const bool valid = intrinsics_of(job, patch.view).valid();
#pragma unroll
  for (int p = 0; p < kPixels; ++p) {
    if (!(inside >> p & 1)) return;
    PixelSums<K>& own = sums[p];
    const SavedPixel saved{own.state.peak, own.state.denominator, own.end};
    const float rest =
        finish_pixel(out, patch.pixel + p, blockIdx.y == 0, valid ? own.weights : NAN, own.depths, saved);
    own.colour.scale(1 / saved.denominator);
    own.colour.add(rest, Channels<K>::load(job, job.background_at(patch.view, patch.row, patch.column + p)));
    own.colour.store(job, out.image + (patch.pixel + p) * job.channels);
  }
}

template <class Blend, int K>
__global__ void __launch_bounds__(kThreadsInBlock, (kFewestBlocks<Blend, K>))
    blend_kernel(Job job, Blend blend, Lists lists, Segments segments, TileOrder order, Frame out) {
  const uint32_t first_count = order.first_count(lists);
  if (blockIdx.x < first_count)
    return blend_patch<K>(job, blend, lists, segments, order.first(job, lists, blockIdx.x), out);
  const uint32_t tile = ((blockIdx.x - first_count) * kWarpsInBlock + warp_in_block()) / UsualPatch<Blend, K>::kPerTile;
  blend_patch<K>(job, blend, lists, segments, order.other<UsualPatch<Blend, K>>(job, lists, tile), out);
}

}  // namespace

void sum_segments(const Cuda& cuda, const Job& job, const Lists& lists, Segments& segments, Memory& memory) {
  if (segments.blocks() == 0) return;
  Job exact = job;
  exact.tolerance = 0;
  with_part_size(job, [&](auto k) {
    constexpr int K = decltype(k)::value;
    segments.scratch = std::get<0>(memory.take(Array<PixelSums<K>>{segments.sums_count(channel_parts(job))}));
    with_summing_blend(exact, [&](auto blend) {
      launch_patches(cuda, sum_segments_kernel<decltype(blend), K>, dim3(segments.blocks(), channel_parts(job)), job,
                     blend, lists, segments);
    });
  });
}

void blend_pixels(const Cuda& cuda, const Job& job, const Lists& lists, const Frame& out, Memory& memory) {
  Segments segments(job);
  sum_segments(cuda, job, lists, segments, memory);
  const TileOrder order(job, lists);
  with_part_size(job, [&](auto k) {
    with_summing_blend(job, [&](auto blend) {
      using Blend = decltype(blend);
      constexpr int K = decltype(k)::value;
      const int64_t patches = int64_t(tile_count(job)) * UsualPatch<Blend, K>::kPerTile;
      const dim3 grid(order.most_first() + ceil_div(patches, kWarpsInBlock), channel_parts(job));
      launch_patches(cuda, blend_kernel<Blend, K>, grid, job, blend, lists, segments, order, out);
    });
  });
}

}  // namespace pulsar
