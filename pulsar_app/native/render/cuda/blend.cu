#include "render/cuda/pixel_sums.cuh"

namespace pulsar {
namespace {

template <int K>
struct Shared {
  Walk::Shared walk;
  PerLane<Channels<K>> features;
};

// Adds the hits in `range` for the lanes that are `live`, each until the blend is done with it.
template <class Blend, int K>
__device__ void add_hits(const Job& job, const Blend& blend, const Lists& lists, const Patch& patch, Range range,
                         bool live, PixelSums<K>& sums) {
  __shared__ Shared<K> all_shared[Patch::kPerTile];
  Shared<K>& shared = all_shared[threadIdx.y];
  const Ray<float> ray = patch.ray(job);
  for (Walk walk(job, lists, patch, shared.walk, range); walk.next(blend, live);) {
    if (walk.covered) shared.features.put(Channels<K>::load(job, job.features_of(patch.view, walk.index)));
    __syncwarp();
    while (walk.candidates) {
      const int slot = pop_lowest(walk.candidates);
      const Candidate sphere = walk.sphere(slot);
      if (blend.done(sums.state, sphere.bound)) break;
      const Crossing<float> crossing = cross(job, ray, sphere);
      if (!crossing.hit) continue;
      const auto sample = blend.sample(job, ray, sphere, crossing);
      sums.add(blend.add(sums.state, sphere, sample, true), 1, sample.depth, shared.features[slot]);
      sums.end = sphere.position + 1;
    }
    live = live && !blend.done(sums.state, walk.last_sphere().bound);
  }
}

template <class Blend, int K>
__global__ void __launch_bounds__(Patch::kThreads) sum_pieces_kernel(Job job, Blend blend, Lists lists, Crowds crowds) {
  const Piece piece = crowds.own_piece(job, lists);
  if (!piece.exists) return;
  const Range range = piece.pieces.at(piece.number);
  PixelSums<K> sums;
  add_hits(job, blend, lists, piece.patch, range, piece.patch.inside, sums);
  sums.last_bound = blend.bound(lists.footprints[lists.words[range.end - 1]].key);
  crowds.sums<PixelSums<K>>(piece.patch, range) = sums;
}

template <class Blend, int K>
__global__ void __launch_bounds__(Patch::kThreads)
    blend_kernel(Job job, Blend blend, Lists lists, Crowds crowds, Picture out) {
  const Patch patch = Patch::in_tile(job, blockIdx.x);
  const Pieces pieces = crowds.pieces_of(lists, patch.list(job, lists));
  PixelSums<K> sums;
  bool live = patch.inside;
  // A pixel takes whole pieces from their sums, and walks only the one in which it stops.
  for (int number = 0; number < pieces.count && __any_sync(kAllLanes, live); ++number) {
    bool stops = live;
    if (live && pieces.count > 1) {
      const PixelSums<K> piece = crowds.sums<PixelSums<K>>(patch, pieces.at(number));
      PixelSums<K> with_piece = sums;
      with_piece.append(blend, piece);
      stops = blend.done(with_piece.state, piece.last_bound);
      if (!stops) sums = with_piece;
    }
    add_hits(job, blend, lists, patch, pieces.at(number), stops, sums);
    live = live && !stops;
  }

  if (!patch.inside) return;
  const Trace trace{sums.state.peak, sums.state.denominator, sums.end};
  const float rest = finish_pixel(out, patch.pixel, blockIdx.y == 0, sums.weights, sums.depths, trace);
  sums.colour.scale(1 / trace.denominator);
  sums.colour.add(rest, Channels<K>::load(job, job.background_at(patch.view, patch.row, patch.column)));
  sums.colour.store(job, out.image + patch.pixel * job.channels);
}

}  // namespace

void sum_pieces(const Cuda& cuda, const Job& job, const Lists& lists, Crowds& crowds, Memory& memory) {
  if (crowds.blocks() == 0) return;
  Job exact = job;
  exact.tolerance = 0;
  with_part_size(job, [&](auto k) {
    constexpr int K = decltype(k)::value;
    crowds.scratch = std::get<0>(memory.take(Array<PixelSums<K>>{crowds.sums_count(channel_parts(job))}));
    with_summing_blend(exact, [&](auto blend) {
      launch_patches(cuda, sum_pieces_kernel<decltype(blend), K>, dim3(crowds.blocks(), channel_parts(job)), job, blend,
                     lists, crowds);
    });
  });
}

void blend_pixels(const Cuda& cuda, const Job& job, const Lists& lists, const Picture& out, Memory& memory) {
  Crowds crowds(job, lists);
  sum_pieces(cuda, job, lists, crowds, memory);
  with_part_size(job, [&](auto k) {
    with_summing_blend(job, [&](auto blend) {
      launch_patches(cuda, blend_kernel<decltype(blend), decltype(k)::value>, dim3(tile_count(job), channel_parts(job)),
                     job, blend, lists, crowds, out);
    });
  });
}

}  // namespace pulsar
