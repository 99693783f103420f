#include <vector>

#include "checksum/checksum.h"
#include "common/binding.h"

namespace pulsar {
namespace {

// False, with nothing done, unless every tensor is contiguous and starts at a multiple of eight bytes.
bool checksums(const Placement& placement, nb::list tensors, Buffer<uint64_t> totals) {
  std::vector<checksum::Bytes> parts;
  for (const nb::handle each : tensors) {
    const Strided tensor = nb::cast<Strided>(each);
    const uint8_t* data = tensor.address<const uint8_t>();
    if (!tensor.is_contiguous() || reinterpret_cast<uintptr_t>(data) % 8) return false;
    parts.push_back({data, tensor.count() * tensor.dtype.bits / 8});
  }
  run_on(placement, [&](const auto& device) { checksum::sum(device, parts.data(), parts.size(), totals); });
  return true;
}

}  // namespace

void bind_checksum(nb::module_& module) { module.def("checksums", &checksums, "placement"_a, "tensors"_a, "totals"_a); }

}  // namespace pulsar
