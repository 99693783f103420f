#include "checksum/checksum.h"
#include "common/cuda.cuh"

namespace pulsar::checksum {
namespace {

constexpr int kBlock = 256, kWordsPerThread = 32;

// As many parts as a kernel's arguments have room for. Each has a run of the blocks.
struct Batch {
  static constexpr int kSize = 128;
  Bytes parts[kSize];
  uint32_t first_blocks[kSize];
  int count;
};

__global__ void __launch_bounds__(kBlock) add_terms(const __grid_constant__ Batch batch, unsigned long long* totals) {
  const int part =
      first_where(0, batch.count, [&](uint32_t each) { return batch.first_blocks[each] > blockIdx.x; }) - 1;
  const Bytes bytes = batch.parts[part];
  const uint64_t* words = reinterpret_cast<const uint64_t*>(bytes.data);
  const int64_t first = int64_t(blockIdx.x - batch.first_blocks[part]) * kBlock * kWordsPerThread + threadIdx.x;
  const int64_t count = bytes.whole_words();
  unsigned long long own = first == 0 ? term(bytes.last_word(), count) : 0;
#pragma unroll
  for (int step = 0; step < kWordsPerThread; ++step) {
    const int64_t place = first + step * kBlock;
    if (place < count) own += term(words[place], place);
  }
  for (int distance = kWarp / 2; distance; distance /= 2) own += __shfl_xor_sync(kAllLanes, own, distance);
  if (threadIdx.x % kWarp == 0) atomicAdd(totals + part, own);
}

}  // namespace

void sum(const Cuda& cuda, const Bytes* parts, int count, uint64_t* totals) {
  check(cudaMemsetAsync(totals, 0, count * sizeof(*totals), cuda.stream));
  for (int first = 0; first < count; first += Batch::kSize) {
    Batch batch{};
    batch.count = minimum(Batch::kSize, count - first);
    uint32_t blocks = 0;
    for (int part = 0; part < batch.count; ++part) {
      batch.parts[part] = parts[first + part], batch.first_blocks[part] = blocks;
      blocks += batch.parts[part].whole_words() / (kBlock * kWordsPerThread) + 1;
    }
    launch(cuda, add_terms, blocks, kBlock, batch, reinterpret_cast<unsigned long long*>(totals + first));
  }
}

}  // namespace pulsar::checksum
