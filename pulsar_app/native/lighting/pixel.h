// From a pixel's rendered values to its colour, and back. The backward pass starts from the saved radiance.
#pragma once

#include "common/camera.h"
#include "lighting/color.h"
#include "lighting/lights.h"
#include "lighting/normal.h"

namespace pulsar::lighting {

template <class R>
struct PixelRay {
  Vec3<R> step, position, view;  // the step is for a unit of depth

  PULSAR_FN explicit PixelRay(const PixelInputs<R>& in) {
    const Job& job = in.job;
    const Pose pose = Pose::load(job.pose);
    const Vec3<R> aside =
        pose.rotate_to_world(Intrinsics::load(job.intrinsics).through_pixel(R(float(in.row)), to_float(in.column)));
    const Vec3<R> eye = pose.eye<R>(), forward = pose.axis<R>(2);
    step = job.perspective ? forward + aside : forward;
    position = (job.perspective ? eye : eye + aside) + step * in.in_plane(job.depth);
    view = pulsar::Unit<R>(step) * -1.f;
  }
};

template <class R>
class Pixel {
 public:
  using V = Vec3<R>;

  // `saved_radiance` is that of an earlier pass, or null.
  PULSAR_FN explicit Pixel(const PixelInputs<R>& in, const float* saved_radiance = nullptr)
      : in_(in),
        job_(in.job),
        ray_(in),
        normal_(in, ray_.position, ray_.view),
        surface_(surface()),
        seen_(sky_visibility()) {
    ambient_visibility_ = job_.occlusion.texels ? power_of_two(-kLog2E * occlusion()) : R(1.f);
    gain_ = is_display() && job_.gain.values ? *job_.gain.values : 1.f;
    radiance_ = saved_radiance ? in.in_planes(saved_radiance) : reflected_radiance();
    lit_ = is_display() ? tone_mapped(radiance_ * gain_, job_.tone_map) : radiance_;
    mixed_ = has_unlit() ? lit_ + (at_most_one(surface_.color * gain_) - lit_) * in.value(kUnlit) : lit_;
    shown_ = is_display() ? V{linear_to_srgb(mixed_.x), linear_to_srgb(mixed_.y), linear_to_srgb(mixed_.z)} : mixed_;
  }

  PULSAR_FN V radiance() const { return radiance_; }

  // Premultiplied by alpha.
  PULSAR_FN V color() const { return {premultiplied(shown_.x), premultiplied(shown_.y), premultiplied(shown_.z)}; }

  template <class Sink>
  PULSAR_FN void backward(const Gradients& gradients, Sink& sink) const {
    const V d_color = in_.in_planes(gradients.picture);
    InputGradients<R, Sink> d_in{in_, gradients, sink, dot(shown_, d_color)};
    SurfaceGradient<R> d;
    radiance_backward(display_backward(d_color * in_.alpha, d, d_in), d, sink);
    surface_backward(d, d_in);
  }

 private:
  PULSAR_FN bool is_display() const { return job_.tone_map != ToneMap::linear; }
  PULSAR_FN bool has_unlit() const { return job_.values[kUnlit].channel >= 0; }
  PULSAR_FN R premultiplied(R value) const { return select(in_.is_covered(), value * in_.alpha, R(0.f)); }

  PULSAR_FN R occlusion() const {
    const Texture& map = job_.occlusion;
    const float across = float(map.width) / job_.width, down = float(map.height) / job_.height;
    return BilinearTap<R>(map, (to_float(in_.column) + 0.5f) * across, R((in_.row + 0.5f) * down)).channel(0);
  }

  // The gradient of the radiance.
  template <class Sink>
  PULSAR_FN V display_backward(V d_shown, SurfaceGradient<R>& d, InputGradients<R, Sink>& d_in) const {
    V d_lit = d_shown;
    if (is_display()) {
      d_lit = d_lit * V{linear_to_srgb_slope(mixed_.x, shown_.x), linear_to_srgb_slope(mixed_.y, shown_.y),
                        linear_to_srgb_slope(mixed_.z, shown_.z)};
    }
    R d_gain = 0.f;
    if (has_unlit()) {
      const V exposed = surface_.color * gain_, d_exposed = where_at_most(exposed, R(1.f), d_lit * in_.value(kUnlit));
      d_in.value(kUnlit, 0, dot(at_most_one(exposed) - lit_, d_lit));
      d.color = d_exposed * gain_, d_gain = dot(surface_.color, d_exposed);
      d_lit = d_lit * (1.f - in_.value(kUnlit));
    }
    if (!is_display()) return d_lit;
    const V d_exposed = tone_mapped_backward(radiance_ * gain_, job_.tone_map, d_lit);
    d_in.sink.add(job_.gain, 0, d_gain + dot(radiance_, d_exposed));
    return d_exposed * gain_;
  }

  PULSAR_FN Surface<R> surface() const {
    const V color = in_.vector(kColor);
    return {ray_.position,
            normal_.value,
            ray_.view,
            {srgb_to_linear(color.x), srgb_to_linear(color.y), srgb_to_linear(color.z)},
            clamp(in_.value(kRoughness), R(0.f), R(1.f)),
            clamp(in_.value(kMetallic), R(0.f), R(1.f)),
            in_.value(kThickness) * job_.thickness_scale};
  }

  template <class Sink>
  PULSAR_FN void surface_backward(const SurfaceGradient<R>& d, InputGradients<R, Sink>& d_in) const {
    const V color = in_.vector(kColor), linear = surface_.color;
    const V slope{srgb_to_linear_slope(color.x, linear.x), srgb_to_linear_slope(color.y, linear.y),
                  srgb_to_linear_slope(color.z, linear.z)};
    d_in.vector(kColor, 0, d.color * slope);
    d_in.value(kRoughness, 0, select(in_.value(kRoughness) == surface_.roughness, d.roughness, R(0.f)));
    d_in.value(kMetallic, 0, select(in_.value(kMetallic) == surface_.metallic, d.metallic, R(0.f)));
    d_in.finish(dot(ray_.step, d.position + normal_.backward(d.normal, d_in)));
  }

  // The baked light is a bent normal, the openness of the front and of the back, their shares of the sky's light,
  // and the blockers' radiance.
  PULSAR_FN SkyVisibility<R> sky_visibility() const {
    if (!in_.has(kBaked)) return {{0.f, 0.f, 0.f}, 1.f, 1.f, {0.f, 0.f, 0.f}};
    const V bent = in_.vector(kBaked);
    const R front = clamp(0.5f + dot(bent, surface_.normal), R(0.f), R(1.f)), back = 1.f - front;
    const R openness = front * in_.value(kBaked, 3) + back * in_.value(kBaked, 4);
    const R sky_share = front * in_.value(kBaked, 5) + back * in_.value(kBaked, 6);
    return {pulsar::Unit<R>(bent), clamp(openness, R(0.f), R(1.f)), sky_share, in_.vector(kBaked, 7)};
  }

  PULSAR_FN R visibility_of(const Light& light) const {
    return light.kind == LightKind::ambient || light.kind == LightKind::environment ? ambient_visibility_ : R(1.f);
  }

  PULSAR_FN V reflected_radiance() const {
    V total{0.f, 0.f, 0.f};
    for (const Light* light = job_.lights; light < job_.lights + job_.light_count; ++light) {
      V reflected;
      if (light->kind == LightKind::directional || light->kind == LightKind::point) {
        reflected = PunctualReflection<R>(*light, surface_).value;
      } else if (light->kind == LightKind::ambient) {
        const Albedos<R> albedos(job_.albedos, surface_);
        reflected = albedos.diffuse + albedos.specular;
      } else {
        reflected = PanoramaReflection<R>(*light, job_.albedos, surface_, seen_).value;
      }
      total = total + reflected * visibility_of(*light) * load_vec3<R>(light->power.values);
    }
    return total;
  }

  template <class Sink>
  PULSAR_FN void radiance_backward(V d_radiance, SurfaceGradient<R>& d, Sink& sink) const {
    for (const Light* light = job_.lights; light < job_.lights + job_.light_count; ++light) {
      const V d_arriving = d_radiance * visibility_of(*light),
              d_reflected = d_arriving * load_vec3<R>(light->power.values);
      V reflected;
      if (light->kind == LightKind::directional || light->kind == LightKind::point) {
        const PunctualReflection<R> reflection(*light, surface_);
        reflection.backward(*light, d_reflected, d, sink);
        reflected = reflection.value;
      } else if (light->kind == LightKind::ambient) {
        const Albedos<R> albedos(job_.albedos, surface_);
        albedos.backward(surface_, d_reflected, d_reflected, d);
        reflected = albedos.diffuse + albedos.specular;
      } else {
        const PanoramaReflection<R> reflection(*light, job_.albedos, surface_, seen_);
        reflection.backward(*light, surface_, d_reflected, d, sink);
        reflected = reflection.value;
      }
      add_vec3(sink, light->power, 0, d_arriving * reflected);
    }
  }

  const PixelInputs<R>& in_;
  const Job& job_;
  PixelRay<R> ray_;
  PixelNormal<R> normal_;
  Surface<R> surface_;
  SkyVisibility<R> seen_;
  R ambient_visibility_, gain_;
  V radiance_, lit_, mixed_, shown_;  // before exposure; tone mapped; with unlit colours mixed in; in sRGB
};

}  // namespace pulsar::lighting
