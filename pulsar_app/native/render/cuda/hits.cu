#include "render/cuda/walk.cuh"
#include "render/maths/hit_list.h"

namespace pulsar {
namespace {

template <class Blend>
__global__ void __launch_bounds__(kThreadsInBlock)
    hits_kernel(Job job, Blend blend, Lists lists, const SavedPixel* saved, HitLists out) {
  __shared__ typename Walk<Blend>::Shared walks[kWarpsInBlock];
  const Patch patch = Patch::in_tile(job, blockIdx.x);
  const auto sample = patch.sample<typename Blend::Primitive>(job);
  Replay replay(patch, saved);
  const bool past_winner = HitList::looks_past_winner<Blend>(out);

  HitList hits;
  const Range list = patch.list(job, lists);
  Walk<Blend> walk(job, blend, lists, patch, walks[warp_in_block()], past_winner ? list : replay.reached(list));
  const auto matters = [&](const typename Blend::Primitive::Candidate& candidate) {
    if constexpr (Blend::kOneWinner) {
      if (past_winner) return candidate.bound <= sample.distance_at(job, hits.last_depth);
    }
    return replay.reaches(candidate.position);
  };
  for (bool live = replay.end > 0; walk.next(live); live = live && matters(walk.last_candidate())) {
    while (walk.covering) {
      const auto candidate = walk.candidate(pop_highest(walk.covering));
      if (!matters(candidate)) break;
      const auto hit = intersect(job, sample, candidate);
      if (!hit.exists) continue;
      const auto fragment = blend.fragment(job, sample, candidate, hit);
      float total = 0;
      const float weight =
          blend.replay(replay.state, candidate, fragment, true, replay.ends_at(candidate.position), total, total)
              .weight;
      hits.add<Blend>(job, out, patch.pixel, patch.view, walk.index_of(candidate), candidate, weight, fragment.depth);
    }
  }
  if (patch.inside) hits.finish(out, patch.pixel);
}

}  // namespace

void list_hits(const Cuda& cuda, const Job& job, const Lists& lists, const SavedPixel* saved, const HitLists& out) {
  with_blend(job, [&](auto blend) {
    launch_patches(cuda, hits_kernel<decltype(blend)>, tile_count(job), job, blend, lists, saved, out);
  });
}

}  // namespace pulsar
