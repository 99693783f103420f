// The stages that hand chunks of the primitives to threads.
#include <numeric>

#include "render/cpu/pages.h"
#include "render/cpu/primitive_loop.h"
#include "render/maths/colour.h"

namespace pulsar {
namespace {

// Rasterizing works out a sphere's rays anew, so past a few pixels the lists are quicker. It pays for a little longer
// in a dense cloud, whose lists outgrow the cache and whose spheres are mostly hidden.
int largest_area_to_rasterize(const Job& job) { return job.ids() > 2 * job.pixels() ? 16 : 9; }

template <class IsWanted>
void evaluate_colours(const Job& job, Chunk chunk, float* colours, IsWanted is_wanted) {
  shading::with_terms(job.harmonic_terms, [&](auto terms) {
    const float* const harmonics = job.features.of(chunk.view);
    for (int64_t index = chunk.first; index < chunk.end; ++index) {
      const int64_t id = int64_t(chunk.view) * job.primitives + index;
      if (!is_wanted(id)) continue;
      store_vec3(colours + 3 * id, harmonic_colour<terms.value>(job, chunk.view, index, harmonics + index * 3 * terms));
    }
  });
}

void project_and_bin(const Cpu& cpu, const Job& job, int skipped_area, const Lists& lists, float* colours,
                     Memory& memory) {
  prefer_huge_pages(static_cast<char*>(lists.footprints), Lists::bytes(job));
  std::vector<CpuPairCounts> counts(job.views * chunks_per_view(job));
  for_chunks(cpu, job, job.views, [&](int64_t number, Chunk chunk) {
    counts[number] =
        with_isa(cpu.isa, [&](auto isa) { return project_chunk<isa.value>(job, chunk, skipped_area, lists); });
    if (!colours) return;
    with_blend(job, [&](auto blend) {
      using Primitive = typename decltype(blend)::Primitive;
      evaluate_colours(job, chunk, colours, [&](int64_t id) { return lists.footprint<Primitive>(id).key != kNoKey; });
    });
  });
  bin_footprints(cpu, job, std::accumulate(counts.begin(), counts.end(), CpuPairCounts{}), lists, memory);
}

}  // namespace

void list_primitives(const Cpu& cpu, const Job& job, const Lists& lists, float* colours, Memory& memory) {
  project_and_bin(cpu, job, 0, lists, colours, memory);
}

Rasterized rasterize_small_spheres(const Cpu& cpu, const Job& job, float* colours, Memory& memory) {
  DepthEntry* const depth_buffer = std::get<0>(memory.take(Array<DepthEntry>{job.pixels()}));
  prefer_huge_pages(depth_buffer, job.pixels());
  std::fill_n(depth_buffer, job.pixels(), kEmptyEntry);
  const int largest_area = largest_area_to_rasterize(job);
  std::atomic<bool> any_large{false};
  for_chunks(cpu, job, job.views, [&](int64_t, Chunk chunk) {
    const auto rasterize = [&](auto isa) { return rasterize_chunk<isa.value>(job, chunk, largest_area, depth_buffer); };
    if (with_isa(cpu.isa, rasterize)) any_large = true;
    if (colours) evaluate_colours(job, chunk, colours, [](int64_t) { return true; });
  });
  Job large = job;
  if (!any_large) large.primitives = 0;
  const Lists lists = temporary_lists(large, memory);
  project_and_bin(cpu, large, largest_area, lists, nullptr, memory);
  return {depth_buffer, lists, nullptr};
}

}  // namespace pulsar
