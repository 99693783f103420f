// Huge pages for the arrays that are read and written in no order.
#pragma once

#include <sys/mman.h>

#include <cstdint>

namespace pulsar {

// They spare most page faults and address translations. Torch does not ask for them, and the system may decline.
template <class T>
void prefer_huge_pages([[maybe_unused]] T* data, [[maybe_unused]] int64_t count) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kPage = 2 << 20;
  const uintptr_t begin = (uintptr_t(data) + kPage - 1) & -kPage, end = uintptr_t(data + count) & -kPage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace pulsar
