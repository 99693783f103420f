#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "common/binding.h"
#include "lighting/job.h"

namespace pulsar {
namespace {

using namespace lighting;
using In = Buffer<const float>;
using Image = std::optional<Strided>;
using Shadows = std::tuple<Image, In, In, float, float>;
using Source = std::tuple<int, In, In, Shadows, Image, Image>;

Texture texture_of(const Image& image, int rows_axis = 1) {
  if (!image) return {};
  if (image->ndim != 3 || !image->holds<float>() || !image->is_contiguous()) throw std::logic_error("not a texture");
  return {image->address<const float>(), int(image->shape[rows_axis]), int(image->shape[rows_axis + 1])};
}

Light light_of(const Source& source) {
  const auto& [kind, power, aim, shadows, diffuse, glossy] = source;
  const auto& [moments, poses, intrinsics, near, far] = shadows;
  const ShadowMap map{texture_of(moments), poses, intrinsics, near, far};
  return {LightKind(kind), power, aim, map, texture_of(diffuse, 0), texture_of(glossy, 0)};
}

// The arguments follow Job, in its groups. `size` is the features'.
void light_frame(const Placement& placement, const std::array<int, 3>& size, const std::array<In, 3>& frame,
                 const std::array<std::tuple<In, int>, kValues>& values, float growth,
                 const std::tuple<In, In, bool>& camera, const std::tuple<std::vector<Source>, Image, In>& lighting,
                 const std::tuple<In, int>& display, Buffer<float> picture, Buffer<Light> room) {
  const auto& [sources, albedos, hidden] = lighting;
  std::vector<Light> lights;
  for (const Source& source : sources) lights.push_back(light_of(source));

  lighting::Job job{size[0], size[1], size[2], frame[0], frame[1], frame[2]};
  for (int name = 0; name < kValues; ++name)
    std::tie(job.values[name].uniform, job.values[name].channel) = values[name];
  job.growth = growth;
  std::tie(job.pose, job.intrinsics, job.perspective) = camera;
  job.lights = lights.data(), job.light_count = lights.size(), job.albedos = texture_of(albedos), job.hidden = hidden;
  job.gain = std::get<0>(display), job.tone_map = ToneMap(std::get<1>(display)), job.picture = picture;
  run_on(placement, [&](const auto& device) { light_pixels(device, job, room); });
}

}  // namespace

void bind_lighting(nb::module_& module) {
  module.attr("light_bytes") = sizeof(Light);
  module.def("light_frame", &light_frame);
}

}  // namespace pulsar
