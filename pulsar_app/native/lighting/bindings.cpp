#include <nanobind/stl/vector.h>

#include <deque>
#include <utility>
#include <vector>

#include "common/binding.h"
#include "lighting/job.h"

namespace pulsar {
namespace {

using namespace lighting;

// A Job that Python fills in, field by field. It holds its tensors only until `release_inputs`, and each pass is handed
// them again, so that autograd alone decides how long they live.
class JobBuilder {
 public:
  // `uniform` and `channels` are dictionaries from a ValueName to a tensor, and to a first channel of the features.
  JobBuilder(nb::handle features, nb::handle alpha, nb::handle depth, nb::dict uniform, nb::dict channels,
             float thickness_scale, nb::handle pose, nb::handle intrinsics, bool perspective, nb::handle albedos,
             nb::handle occlusion, nb::handle gain, ToneMap tone_map) {
    const Strided frame = add(features, job_.features);
    job_.height = frame.shape[0], job_.width = frame.shape[1], job_.channels = frame.shape[2];
    add(alpha, job_.alpha), add(depth, job_.depth);
    for (const auto [name, value] : uniform) add(value, job_.values[nb::cast<ValueName>(name)].uniform);
    for (const auto [name, first] : channels) job_.values[nb::cast<ValueName>(name)].channel = nb::cast<int>(first);
    add(pose, job_.pose), add(intrinsics, job_.intrinsics), add(gain, job_.gain);
    add(albedos, job_.albedos, kPlanar), add(occlusion, job_.occlusion, kPlanar);
    job_.thickness_scale = thickness_scale, job_.perspective = perspective, job_.tone_map = tone_map;
  }

  void add_light(LightKind kind, nb::handle power, nb::handle aim) {
    Light& light = lights_.emplace_back(Light{kind});
    add(power, light.power), add(aim, light.aim);
  }

  // This and the next add to the last light.
  void add_shadow_map(nb::handle moments, nb::handle poses, nb::handle intrinsics, float near, float far) {
    ShadowMap& map = last_light().shadows;
    add(moments, map.moments, kPlanar), add(poses, map.poses), add(intrinsics, map.intrinsics);
    map.near = near, map.far = far;
  }

  void add_panoramas(nb::handle diffuse, nb::handle glossy) {
    add(diffuse, last_light().diffuse, kInterleaved), add(glossy, last_light().glossy, kInterleaved);
  }

  // All that were added, contiguous and in float32. The frame's features, alpha and depth come first.
  nb::list release_inputs() { return std::exchange(tensors_, nb::list()); }

  size_t scratch_bytes() const { return lights_.size() * sizeof(Light); }

  void run(const Placement& placement, const std::vector<Strided>& inputs, Buffer<float> picture,
           Buffer<float> radiance, Buffer<Light> scratch) {
    const std::vector<Light> lights = point_at(inputs, {});
    const Job job = with(lights);
    run_on(placement, [&](const auto& device) { light_pixels(device, job, {picture, radiance}, scratch); });
  }

  // The gradients of the inputs whose places are `learned` lie one after another in each row of `sums`.
  void backward(const Placement& placement, const std::vector<Strided>& inputs, const std::vector<int>& learned,
                Buffer<const float> radiance, Buffer<const float> d_picture, Buffer<float> d_features,
                Buffer<float> d_alpha, Buffer<float> d_depth, const Strided& sums,
                Buffer<unsigned long long> fixed_sums, Buffer<Light> scratch) {
    const std::vector<Light> lights = point_at(inputs, learned);
    const Job job = with(lights);
    const int shares = sums.shape[0], sum_count = sums.shape[1];
    float* first_sum = contiguous_address<float>(sums);
    const Gradients gradients{d_picture, radiance, d_features, d_alpha,   d_depth,
                              first_sum, shares,   sum_count,  fixed_sums};
    run_on(placement, [&](const auto& device) { light_pixels_backward(device, job, gradients, scratch); });
  }

 private:
  enum RowAxis { kInterleaved = 0, kPlanar = 1 };  // [H, W, C] or [C, H, W]

  // Where the job keeps an input's address, and the place of its gradient if it can have one.
  struct Slot {
    const float** address;
    int* gradient;
    int64_t count;
    int device_type, device_id;
  };

  Light& last_light() { return lights_.at(lights_.size() - 1); }

  Strided add(nb::handle given, const float*& address, int* gradient = nullptr) {
    nb::object tensor = nb::borrow(given);
    Strided layout = nb::cast<Strided>(tensor);
    if (!is_dense_float(layout)) layout = nb::cast<Strided>(tensor = tensor.attr("float")().attr("contiguous")());
    tensors_.append(tensor);
    slots_.push_back({&address, gradient, layout.count(), layout.device.device_type, layout.device.device_id});
    return layout;
  }

  // This and the next skip None.
  void add(nb::handle tensor, Parameter& parameter) {
    if (!tensor.is_none()) add(tensor, parameter.values, &parameter.gradient);
  }

  void add(nb::handle tensor, Texture& texture, RowAxis rows) {
    if (tensor.is_none()) return;
    const Strided image = add(tensor, texture.texels, &texture.gradient);
    if (image.ndim != 3) throw nb::type_error("a texture has three dimensions");
    texture.height = image.shape[rows], texture.width = image.shape[rows + 1];
  }

  // Returns the lights. The inputs are checked again, since assigning to `.data` gets past autograd's own check.
  std::vector<Light> point_at(const std::vector<Strided>& inputs, const std::vector<int>& learned) {
    for (size_t place = 0; place < slots_.size(); ++place) {
      const Slot& slot = slots_[place];
      const Strided& input = inputs.at(place);
      if (!is_dense_float(input) || input.count() != slot.count || input.device.device_type != slot.device_type ||
          input.device.device_id != slot.device_id) {
        throw std::runtime_error("an input changed shape, dtype or device between the forward and the backward pass");
      }
      *slot.address = input.address<const float>();
      if (slot.gradient) *slot.gradient = -1;
    }
    int start = 0;
    for (const int place : learned) {
      const Slot& slot = slots_.at(place);
      if (slot.gradient) *slot.gradient = start;
      start += slot.count;
    }
    return {lights_.begin(), lights_.end()};
  }

  Job with(const std::vector<Light>& lights) const {
    Job whole = job_;
    whole.lights = lights.data(), whole.light_count = lights.size();
    return whole;
  }

  static bool is_dense_float(const Strided& tensor) {
    return tensor.dtype == nb::dtype<float>() && tensor.is_contiguous();
  }

  Job job_{};
  std::deque<Light> lights_;  // which stay where they are, since slots point into them
  std::vector<Slot> slots_;
  nb::list tensors_;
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
      .def("release_inputs", &JobBuilder::release_inputs)
      .def("run", &JobBuilder::run, "placement"_a, "inputs"_a, nb::kw_only(), "picture"_a, "radiance"_a.none(),
           "scratch"_a)
      .def("backward", &JobBuilder::backward, "placement"_a, "inputs"_a, nb::kw_only(), "learned"_a, "radiance"_a,
           "d_picture"_a, "d_features"_a.none(), "d_alpha"_a.none(), "d_depth"_a.none(), "sums"_a,
           "fixed_sums"_a.none(), "scratch"_a);
}

}  // namespace pulsar
