#include <vector>

#include "common/binding.h"
#include "lighting/job.h"

namespace pulsar {
namespace {

using namespace lighting;

// A Job that Python fills in, field by field. It keeps alive the tensors that the job points into.
// A parameter or a panorama comes as a pair: its tensor, and its place among the summed gradients or -1.
class JobBuilder {
 public:
  // `uniform` and `channels` are dictionaries from a ValueName to a parameter, and to a first channel of the features.
  JobBuilder(nb::handle features, nb::handle alpha, nb::handle depth, nb::dict uniform, nb::dict channels,
             float thickness_scale, nb::handle pose, nb::handle intrinsics, bool perspective, nb::handle albedos,
             nb::handle occlusion, nb::handle gain, ToneMap tone_map) {
    const Texture frame = texture(features, kInterleaved);
    job_.height = frame.height, job_.width = frame.width, job_.channels = nb::cast<Strided>(features).shape[2];
    job_.features = frame.texels, job_.alpha = floats(alpha), job_.depth = floats(depth);
    for (const auto [name, value] : uniform) job_.values[nb::cast<ValueName>(name)].uniform = parameter(value);
    for (const auto [name, first] : channels) job_.values[nb::cast<ValueName>(name)].channel = nb::cast<int>(first);
    job_.thickness_scale = thickness_scale;
    job_.pose = floats(pose), job_.intrinsics = floats(intrinsics), job_.perspective = perspective;
    job_.albedos = texture(albedos, kPlanar);
    if (!occlusion.is_none()) job_.occlusion = texture(occlusion, kPlanar);
    job_.gain = parameter(gain), job_.tone_map = tone_map;
  }

  void add_light(LightKind kind, nb::handle power, nb::handle aim) {
    lights_.push_back({kind, parameter(power), parameter(aim)});
  }

  // This and the next add to the last light.
  void add_shadow_map(nb::handle moments, nb::handle poses, nb::handle intrinsics, float near, float far) {
    last_light().shadows = {texture(moments, kPlanar), floats(poses), floats(intrinsics), near, far};
  }

  void add_panoramas(nb::handle diffuse, nb::handle glossy) {
    last_light().diffuse = panorama(diffuse);
    last_light().glossy = panorama(glossy);
  }

  size_t scratch_bytes() const { return lights_.size() * sizeof(Light); }

  void run(const Placement& placement, Buffer<float> picture, Buffer<Light> scratch) {
    run_on(placement, [&](const auto& device) { light_pixels(device, job(), picture, scratch); });
  }

  void backward(const Placement& placement, Buffer<const float> d_picture, Buffer<float> d_features,
                Buffer<float> d_alpha, Buffer<float> d_depth, const Strided& sums,
                Buffer<unsigned long long> fixed_sums, Buffer<Light> scratch) {
    const Gradients gradients{
        d_picture,          d_features,         d_alpha,   d_depth, contiguous_address<float>(sums),
        int(sums.shape[0]), int(sums.shape[1]), fixed_sums};
    run_on(placement, [&](const auto& device) { light_pixels_backward(device, job(), gradients, scratch); });
  }

 private:
  enum RowAxis { kInterleaved = 0, kPlanar = 1 };  // [H, W, C] or [C, H, W]

  lighting::Job job() const {
    lighting::Job whole = job_;
    whole.lights = lights_.data(), whole.light_count = lights_.size();
    return whole;
  }

  Light& last_light() { return lights_.at(lights_.size() - 1); }

  // Null for None.
  const float* floats(nb::handle tensor) {
    tensors_.push_back(nb::borrow(tensor));
    return nb::cast<Buffer<const float>>(tensor);
  }

  Texture texture(nb::handle tensor, RowAxis rows) {
    const Strided image = nb::cast<Strided>(tensor);
    if (image.ndim != 3) throw nb::type_error("a texture has three dimensions");
    return {floats(tensor), int(image.shape[rows]), int(image.shape[rows + 1])};
  }

  Parameter parameter(nb::handle pair) {
    return pair.is_none() ? Parameter{} : Parameter{floats(pair[0]), nb::cast<int>(pair[1])};
  }

  Texture panorama(nb::handle pair) {
    Texture image = texture(pair[0], kInterleaved);
    image.gradient = nb::cast<int>(pair[1]);
    return image;
  }

  lighting::Job job_{};
  std::vector<Light> lights_;
  std::vector<nb::object> tensors_;
};

}  // namespace

void bind_lighting(nb::module_& core) {
  nb::module_ module = core.def_submodule("lighting");
  nb::enum_<LightKind>(module, "LightKind")
      .value("directional", LightKind::directional)
      .value("point", LightKind::point)
      .value("ambient", LightKind::ambient)
      .value("environment", LightKind::environment)
      .value("sky", LightKind::sky);
  nb::enum_<ToneMap>(module, "ToneMap")
      .value("linear", ToneMap::linear)
      .value("neutral", ToneMap::neutral)
      .value("aces", ToneMap::aces)
      .value("none", ToneMap::none);
  nb::enum_<ValueName>(module, "ValueName", nb::is_arithmetic())
      .value("color", kColor)
      .value("roughness", kRoughness)
      .value("metallic", kMetallic)
      .value("unlit", kUnlit)
      .value("thickness", kThickness)
      .value("normal", kNormal)
      .value("back_face", kBackFace)
      .value("axis", kAxis)
      .value("centre", kCentre)
      .value("ball", kBall)
      .value("baked", kBaked);

  using Tensor = nb::handle;
  nb::class_<JobBuilder>(module, "Job")
      .def(nb::init<Tensor, Tensor, Tensor, nb::dict, nb::dict, float, Tensor, Tensor, bool, Tensor, Tensor, Tensor,
                    ToneMap>(),
           nb::kw_only(), "features"_a, "alpha"_a, "depth"_a, "uniform"_a, "channels"_a, "thickness_scale"_a, "pose"_a,
           "intrinsics"_a, "perspective"_a, "albedos"_a, "occlusion"_a.none(), "gain"_a.none(), "tone_map"_a)
      .def("add_light", &JobBuilder::add_light, nb::kw_only(), "kind"_a, "power"_a, "aim"_a.none())
      .def("add_shadow_map", &JobBuilder::add_shadow_map, nb::kw_only(), "moments"_a, "poses"_a, "intrinsics"_a,
           "near"_a, "far"_a)
      .def("add_panoramas", &JobBuilder::add_panoramas, nb::kw_only(), "diffuse"_a, "glossy"_a)
      .def_prop_ro("scratch_bytes", &JobBuilder::scratch_bytes)
      .def("run", &JobBuilder::run, "placement"_a, nb::kw_only(), "picture"_a, "scratch"_a)
      .def("backward", &JobBuilder::backward, "placement"_a, nb::kw_only(), "d_picture"_a, "d_features"_a.none(),
           "d_alpha"_a.none(), "d_depth"_a.none(), "sums"_a, "fixed_sums"_a.none(), "scratch"_a);
}

}  // namespace pulsar
