#include "checksum/checksum.h"
#include "common/threads.h"

namespace pulsar::checksum {

void sum(const Cpu& cpu, const Bytes* parts, int count, uint64_t* totals) {
  constexpr int64_t kWordsPerTask = 1 << 16;
  for (int number = 0; number < count; ++number) {
    const Bytes& bytes = parts[number];
    std::atomic<uint64_t> running{term(bytes.last_word(), bytes.whole_words())};
    with_isa(cpu.isa, [&](auto isa) {
      parallel_ranges(cpu, bytes.whole_words(), kWordsPerTask, [&](int64_t begin, int64_t end) {
        running += sum_words<decltype(isa)::value>(bytes, begin, end);
      });
    });
    totals[number] = running;
  }
}

}  // namespace pulsar::checksum
