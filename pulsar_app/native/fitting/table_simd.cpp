#include "common/simd.h"
#include "fitting/table.h"

namespace pulsar::fitting {

template <Isa, class Work>
void run_spheres(const Work& shared, int64_t begin, int64_t end) {
  const Work work = shared;  // a copy that no store can change
  for (; begin + kLanes <= end; begin += kLanes) work.template run<Floats>(begin);
  for (; begin < end; ++begin) work.template run<float>(begin);
}

template void run_spheres<kIsa>(const Decode&, int64_t, int64_t);
template void run_spheres<kIsa>(const Descend&, int64_t, int64_t);

}  // namespace pulsar::fitting
