// A parallel loop over every view's primitives, in chunks, and the vectorised passes over one chunk.
#pragma once

#include "common/threads.h"
#include "render/cpu/tiles.h"

namespace pulsar {

// Some tens of microseconds of work, which is about what starting a thread costs.
constexpr int kChunkSize = 2048;

// A chunk goes through the vector lanes in groups of this many, each step for the whole group.
constexpr int kGroupSize = 64;
static_assert(kGroupSize % kMostLanes == 0);

inline int64_t chunks_per_view(const Job& job) { return ceil_div(job.primitives, kChunkSize); }

struct Chunk {
  int view;
  uint32_t first, end;  // indices
};

// Calls body(number, chunk) for the chunks of the first `views` views.
template <class Body>
void for_chunks(const Cpu& cpu, const Job& job, int views, Body body) {
  const int64_t per_view = chunks_per_view(job);
  parallel_tasks(cpu, views * per_view, [&](int64_t number, int) {
    const uint32_t first = number % per_view * kChunkSize;
    body(number, Chunk{int(number / per_view), first, minimum<uint32_t>(first + kChunkSize, job.primitives)});
  });
}

using CpuPairCounts = PairCounts<kTileShift>;

// Writes the chunk's footprints. Those whose boxes have up to `skipped_area` pixels get no key.
template <Isa>
CpuPairCounts project_chunk(const Job&, Chunk, int skipped_area, const Lists&);

// Draws the spheres whose boxes have up to `largest_area` pixels. Returns whether there were larger ones.
template <Isa>
bool rasterize_chunk(const Job&, Chunk, int largest_area, DepthEntry* depth_buffer);

// Writes the gradients of the chunk's primitives, for its view or summed over all. Returns its share of the camera's.
template <Isa>
CameraGradient project_chunk_backward(const Job&, Chunk, const void* records, const InputGradients&);

// Fills the lists from their footprints.
void bin_footprints(const Cpu&, const Job&, const CpuPairCounts&, const Lists&, Memory&);

}  // namespace pulsar
