// The light that a surface point sends to the eye under each kind of light.
//
// Each kind is a struct. Its constructor computes `value` for a power of 1, and `backward` adds to the surface's
// gradients and hands those of the light to a Sink, which sums them over pixels:
//   sink.add(parameter, index, term)    every pixel adds to the same number
//   sink.scatter(place, left, right)    each pixel adds two colours, side by side, at a place of its own
#pragma once

#include "common/camera.h"
#include "lighting/textures.h"
#include "shading/bsdf.h"

namespace pulsar::lighting {

template <class R>
struct Surface {
  Vec3<R> position, normal, view, color;
  R roughness, metallic, thickness;
};

// The view follows from the camera alone, and the thickness matters only to shadows.
template <class R>
struct SurfaceGradient {
  Vec3<R> position{0.f, 0.f, 0.f}, normal{0.f, 0.f, 0.f}, color{0.f, 0.f, 0.f};
  R roughness = 0.f, metallic = 0.f;
};

// What a surface point sees of the skies, from the values that its primitives carry.
template <class R>
struct SkyVisibility {
  Vec3<R> bent_normal;
  R openness;        // the share of directions that are free
  R sky_share;       // the share of the sky's light that arrives
  Vec3<R> blockers;  // the radiance of what hides the rest

  // The share of a specular lobe that reaches the sky. It is more if the lobe leans the way that the bent normal does.
  PULSAR_FN R along(Vec3<R> lobe, const Surface<R>& s) const {
    constexpr float kHorizonSharpness = 12;
    const R lean = dot(bent_normal, lobe) - dot(bent_normal, s.normal) * dot(s.normal, lobe);
    const R shift = kHorizonSharpness * (1.f - s.roughness) * openness * (1.f - openness) * lean;
    return clamp(openness + shift, R(0.f), R(1.f));
  }
};

template <class R, class Sink>
PULSAR_FN void add_vec3(Sink& sink, const Parameter& parameter, int first, Vec3<R> terms) {
  sink.add(parameter, first, terms.x), sink.add(parameter, first + 1, terms.y), sink.add(parameter, first + 2, terms.z);
}

// How much of a light reaches the surface, by an exponential variance shadow map. A point light is `distance` away.
template <class R>
PULSAR_FN R visibility(const ShadowMap& map, const Surface<R>& surface, bool perspective, R distance) {
  constexpr float kExponent = 30, kLightBleeding = 0.15f;
  const float size = map.moments.width, focal = map.intrinsics[0];
  const R texel = (perspective ? distance : R(1.f)) * (1 / focal);
  const Vec3<R> lifted = surface.position + surface.normal * (surface.thickness + 1.5f * texel);

  // The map's face is the one that looks most directly at the point, and `top` is its first row.
  Vec3<R> local{0.f, 0.f, -INFINITY};
  R top = 0.f;
  for (int face = 0; face < map.moments.height / map.moments.width; ++face) {
    const Vec3<R> seen = Pose::load(map.poses + 16 * face).to_camera(lifted);
    const auto ahead = seen.z > local.z;
    local = {select(ahead, seen.x, local.x), select(ahead, seen.y, local.y), select(ahead, seen.z, local.z)};
    top = select(ahead, R(face * size), top);
  }
  const R scale = perspective ? focal * reciprocal(maximum(local.z, R(map.near))) : R(focal);
  const BilinearTap<R> tap(map.moments, local.x * scale + size / 2,
                           top + clamp(local.y * scale + size / 2, R(0.f), R(size)));

  const R mean = tap.channel(0), min_deviation = 1e-3f * kExponent * mean;
  const R variance = maximum(tap.channel(1) - mean * mean, min_deviation * min_deviation);
  const R warped = clamp((local.z - map.near) * (kExponent / (map.far - map.near)), R(0.f), R(kExponent));
  const R behind = maximum(power_of_two(warped * kLog2E) - mean, R(0.f));
  const R chebyshev_bound = variance * reciprocal(variance + behind * behind);
  return clamp((chebyshev_bound - kLightBleeding) * (1 / (1 - kLightBleeding)), R(0.f), R(1.f));
}

// Under a directional or point light.
template <class R>
struct PunctualReflection {
  using V = Vec3<R>;
  static constexpr float kMinRoughness = 0.08f, kLeastSquare = 1e-12f;

  bool is_point;
  V to_light;
  shading::Bsdf<R, shading::Lambert> bsdf;
  R square, attenuation;
  V value;

  PULSAR_FN PunctualReflection(const Light& light, const Surface<R>& s)
      : is_point(light.kind == LightKind::point),
        to_light(is_point ? load_vec3<R>(light.aim.values) - s.position : load_vec3<R>(light.aim.values) * -1.f),
        bsdf(bsdf_at(s, to_light)),
        square(dot(to_light, to_light)) {
    attenuation = is_point ? reciprocal(maximum(square, R(kLeastSquare))) : R(1.f);
    if (light.shadows.moments.texels)
      attenuation = attenuation * visibility(light.shadows, s, is_point, square_root(square));
    value = bsdf.value * attenuation;
  }

  template <class Sink>
  PULSAR_FN void backward(const Light& light, V d_value, SurfaceGradient<R>& d, Sink& sink) const {
    V d_in[shading::kInputs];
    bsdf.backward(d_value * attenuation, d_in);
    d.color = d.color + d_in[shading::kKd], d.normal = d.normal + d_in[shading::kNrm];
    d.roughness += d_in[shading::kArm].y, d.metallic += d_in[shading::kArm].z;
    V d_to_light = d_in[shading::kLightPos];
    if (is_point) {
      const R d_square = select(square > kLeastSquare, -dot(value, d_value) * reciprocal(square), R(0.f));
      d_to_light = d_to_light + to_light * (2.f * d_square);
      d.position = d.position - d_to_light;
    }
    add_vec3(sink, light.aim, 0, d_to_light * R(is_point ? 1.f : -1.f));
  }

 private:
  static PULSAR_FN shading::Bsdf<R, shading::Lambert> bsdf_at(const Surface<R>& s, V to_light) {
    const V in[] = {s.color, {0.f, s.roughness, s.metallic}, {0.f, 0.f, 0.f}, s.normal, s.view, to_light};
    return {in, kMinRoughness};
  }
};

// How much of an even light each lobe reflects. Their sum is the reflection of an ambient light.
template <class R>
struct Albedos {
  using V = Vec3<R>;
  static constexpr float kF0 = shading::kDielectricReflectance;

  BilinearTap<R> tap;
  R scale;
  V f0, diffuse, specular;

  PULSAR_FN Albedos(const Texture& table, const Surface<R>& s)
      : tap(table, dot(s.normal, s.view) * float(table.width), s.roughness * float(table.height)),
        scale(tap.channel(0)),
        f0((s.color + -kF0) * s.metallic + kF0),
        diffuse(s.color * (1.f - s.metallic)),
        specular(f0 * scale + tap.channel(1)) {}

  PULSAR_FN void backward(const Surface<R>& s, V d_diffuse, V d_specular, SurfaceGradient<R>& d) const {
    R d_x = 0.f, d_y = 0.f;
    tap.channel_backward(0, dot(f0, d_specular), d_x, d_y);
    tap.channel_backward(1, d_specular.total(), d_x, d_y);
    d.normal = d.normal + s.view * (d_x * float(tap.texture.width));
    d.roughness += d_y * float(tap.texture.height);
    d.color = d.color + d_diffuse * (1.f - s.metallic) + d_specular * (scale * s.metallic);
    d.metallic += scale * dot(s.color + -kF0, d_specular) - dot(s.color, d_diffuse);
  }
};

// Under a panorama, by the split-sum approximation. `seen` is read only for a sky.
template <class R>
struct PanoramaReflection {
  using V = Vec3<R>;

  Albedos<R> albedos;
  R facing, lean;  // a rough surface's specular lobe leans from the mirror direction towards the normal
  pulsar::Unit<R> lobe;
  DiffuseLight<R> diffuse;
  GlossyLight<R> glossy;
  R diffuse_share = 1.f, glossy_share = 1.f;
  V diffuse_arriving, glossy_arriving, value;

  PULSAR_FN PanoramaReflection(const Light& light, const Texture& table, const Surface<R>& s,
                               const SkyVisibility<R>& seen)
      : albedos(table, s),
        facing(dot(s.normal, s.view)),
        lean((s.roughness * s.roughness) * (s.roughness * s.roughness)),
        lobe(s.view * (lean - 1.f) + s.normal * (2.f * facing * (1.f - lean) + lean)),
        diffuse(light.diffuse, rotate(light.aim.values, s.normal)),
        glossy(light.glossy, rotate<R>(light.aim.values, lobe), s.roughness),
        diffuse_arriving(diffuse.value),
        glossy_arriving(glossy.value) {
    if (light.kind == LightKind::sky) {
      diffuse_share = seen.sky_share, glossy_share = seen.along(lobe, s);
      diffuse_arriving = diffuse.value * diffuse_share + seen.blockers * (1.f - seen.openness);
      glossy_arriving = glossy.value * glossy_share + seen.blockers * (1.f - glossy_share);
    }
    value = albedos.diffuse * diffuse_arriving + albedos.specular * glossy_arriving;
  }

  template <class Sink>
  PULSAR_FN void backward(const Light& light, const Surface<R>& s, V d_value, SurfaceGradient<R>& d, Sink& sink) const {
    albedos.backward(s, d_value * diffuse_arriving, d_value * glossy_arriving, d);
    const V d_turned_normal = diffuse.backward(d_value * albedos.diffuse * diffuse_share, sink);
    const V d_turned_lobe = glossy.backward(d_value * albedos.specular * glossy_share, d.roughness, sink);
    add_vec3(sink, light.aim, 0, s.normal * d_turned_normal.x + lobe * d_turned_lobe.x);
    add_vec3(sink, light.aim, 3, s.normal * d_turned_normal.y + lobe * d_turned_lobe.y);
    add_vec3(sink, light.aim, 6, s.normal * d_turned_normal.z + lobe * d_turned_lobe.z);

    const V d_lobe = lobe.backward(rotate_back(light.aim.values, d_turned_lobe));
    const R d_along_normal = dot(s.normal, d_lobe);
    d.normal = d.normal + rotate_back(light.aim.values, d_turned_normal) +
               d_lobe * (2.f * facing * (1.f - lean) + lean) + s.view * (2.f * (1.f - lean) * d_along_normal);
    const R d_lean = dot(s.view, d_lobe) + (1.f - 2.f * facing) * d_along_normal;
    d.roughness += 4.f * s.roughness * s.roughness * s.roughness * d_lean;
  }
};

}  // namespace pulsar::lighting
