#include <nanobind/stl/array.h>

#include <vector>

#include "common/binding.h"
#include "render/pipeline.h"

namespace pulsar {
namespace {

using namespace nb::literals;
using In = Buffer<const float>;
using Out = Buffer<float>;

// Memory from a Python function that takes a number of bytes and returns a tensor.
class TorchMemory final : public Memory {
 public:
  explicit TorchMemory(nb::handle allocator) : allocator_(allocator) {}

  uint32_t* result(int64_t count) override {
    void* data = allocate(count * sizeof(uint32_t));
    result_ = tensors_.back();
    return static_cast<uint32_t*>(data);
  }

  nb::object result_tensor() const { return result_ ? nb::borrow(result_) : nb::none(); }

 private:
  void* allocate(int64_t bytes) override {
    const nb::gil_scoped_acquire locked;
    tensors_.push_back(allocator_(bytes));
    return nb::cast<Buffer<char>>(tensors_.back());
  }

  nb::handle allocator_, result_;
  std::vector<nb::object> tensors_;
};

// Sizes are B, N, C, H, W and the background's H and W. Rows are each input's period, count and size.
void make_job(Job* job, In positions, In radii, In features, In opacities, In poses, In intrinsics, In background,
              std::array<int, 7> sizes, std::array<std::array<int64_t, 3>, 7> rows, int projection, int blend,
              std::array<float, 5> numbers) {
  const auto input = [&](In data, int i) {
    return Rows<const float>{data, uint32_t(rows[i][0]), uint32_t(rows[i][1]), rows[i][2]};
  };
  const auto [views, spheres, channels, height, width, background_height, background_width] = sizes;
  const auto [near, far, gamma, tolerance, background_depth] = numbers;
  // clang-format off
  new (job) Job{views, spheres, channels, height, width,
                input(positions, 0), input(radii, 1), input(features, 2), input(opacities, 3),
                input(poses, 4), input(intrinsics, 5), input(background, 6), background_height, background_width,
                Projection(projection), near, far, BlendKind(blend), gamma, tolerance, background_depth};
  // clang-format on
}

// Returns the tensor that holds the lists, or None if there are none.
nb::object forward(const Job& job, Placement placement, nb::handle allocator, Out image, Out alpha, Out depth,
                   Buffer<Trace> traces, Buffer<Footprint> footprints) {
  TorchMemory memory(allocator);
  run_on(placement,
         [&](auto device) { render_forward(device, job, footprints, {image, alpha, depth, traces}, memory); });
  return memory.result_tensor();
}

Lists kept_lists(const Footprint* footprints, nb::handle bytes) {
  if (bytes.is_none()) return {};
  const char* const data = nb::cast<Buffer<const char>>(bytes);
  return {footprints, reinterpret_cast<const uint32_t*>(data), nb::cast<int64_t>(bytes.attr("nbytes")) / 4};
}

void hits(const Job& job, Placement placement, nb::handle allocator, Buffer<const Trace> traces,
          Buffer<const Footprint> footprints, nb::handle lists, int top_k, Buffer<int64_t> index, Out weight, Out depth,
          Out survey) {
  TorchMemory memory(allocator);
  const Lists kept = kept_lists(footprints, lists);
  const HitLists out{top_k, index, weight, depth, survey};
  run_on(placement, [&](auto device) { render_hits(device, job, kept, traces, out, memory); });
}

void backward(const Job& job, Placement placement, nb::handle allocator, Out image, Out alpha, Out depth,
              Buffer<Trace> traces, Buffer<const Footprint> footprints, nb::handle lists, std::array<In, 3> upstream,
              std::array<Out, 6> out, bool deterministic) {
  TorchMemory memory(allocator);
  const Lists kept = kept_lists(footprints, lists);
  const Backward pass{{image, alpha, depth, traces},
                      {upstream[0], upstream[1], upstream[2]},
                      {out[0], out[1], out[2], out[3], out[4], out[5]},
                      deterministic};
  run_on(placement, [&](auto device) { render_backward(device, job, kept, pass, memory); });
}

}  // namespace

void bind_render(nb::module_& module) {
  module.attr("footprint_bytes") = sizeof(Footprint);
  nb::class_<Job>(module, "RenderJob")
      .def("__init__", &make_job, "positions"_a, "radii"_a, "features"_a, "opacities"_a.none(), "poses"_a,
           "intrinsics"_a, "background"_a.none(), "sizes"_a, "rows"_a, "projection"_a, "blend"_a, "numbers"_a)
      .def("forward", &forward, "placement"_a, "allocator"_a, "image"_a, "alpha"_a, "depth"_a, "traces"_a.none(),
           "footprints"_a.none())
      .def("hits", &hits, "placement"_a, "allocator"_a, "traces"_a, "footprints"_a.none(), "lists"_a.none(), "top_k"_a,
           "index"_a, "weight"_a, "depth"_a, "survey"_a)
      .def("backward", &backward, "placement"_a, "allocator"_a, "image"_a, "alpha"_a, "depth"_a, "traces"_a,
           "footprints"_a.none(), "lists"_a.none(), "upstream"_a, "out"_a, "deterministic"_a);
}

}  // namespace pulsar
