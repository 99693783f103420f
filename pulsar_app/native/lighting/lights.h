// The light that a surface point sends to the eye under each kind of light.
#pragma once

#include "lighting/textures.h"
#include "shading/bsdf.h"

namespace pulsar::lighting {

template <class R>
struct Surface {
  Vec3<R> position, normal, view, color;
  R roughness, metallic, thickness;
};

// The top left 3x3 of a matrix whose rows are `pitch` apart, times a vector.
template <class R>
PULSAR_FN Vec3<R> turn(const float* matrix, int pitch, Vec3<R> v) {
  return {dot(load_vec3<R>(matrix), v), dot(load_vec3<R>(matrix + pitch), v), dot(load_vec3<R>(matrix + 2 * pitch), v)};
}

// How much of a light reaches the surface. A point light is `distance` away.
template <class R>
PULSAR_FN R visibility(const ShadowMap& map, const Surface<R>& surface, bool perspective, R distance) {
  constexpr float kWarp = 30, kLeak = 0.15f;
  const float size = map.moments.width, focal = map.intrinsics[0];
  const R texel = (perspective ? distance : R(1.f)) * (1 / focal);
  const Vec3<R> lifted = surface.position + surface.normal * (surface.thickness + 1.5f * texel);

  Vec3<R> local{0.f, 0.f, -INFINITY};
  R top = 0.f;
  for (int face = 0; face < map.moments.height / map.moments.width; ++face) {
    const float* pose = map.poses + 16 * face;
    const Vec3<R> seen = turn(pose, 4, lifted) + Vec3<R>{pose[3], pose[7], pose[11]};
    const auto ahead = seen.z > local.z;
    local = {select(ahead, seen.x, local.x), select(ahead, seen.y, local.y), select(ahead, seen.z, local.z)};
    top = select(ahead, R(face * size), top);
  }
  const R scale = perspective ? focal * reciprocal(greater(local.z, R(map.near))) : R(focal);
  const Tap<R> tap(map.moments, local.x * scale + size / 2, top + clamp(local.y * scale + size / 2, R(0.f), R(size)));

  const R mean = tap.channel(0), least_deviation = 1e-3f * kWarp * mean;
  const R variance = greater(tap.channel(1) - mean * mean, least_deviation * least_deviation);
  const R warped = clamp((local.z - map.near) * (kWarp / (map.far - map.near)), R(0.f), R(kWarp));
  const R behind = greater(power_of_two(warped * kLog2E) - mean, R(0.f));
  const R chance = variance * reciprocal(variance + behind * behind);
  return clamp((chance - kLeak) * (1 / (1 - kLeak)), R(0.f), R(1.f));
}

// Under a directional or point light of power 1.
template <class R>
PULSAR_FN Vec3<R> lit_by_lamp(const Light& light, const Surface<R>& s) {
  constexpr float kLeastRoughness = 0.08f;
  const bool near = light.kind == LightKind::point;
  const Vec3<R> to_light = near ? load_vec3<R>(light.aim) - s.position : load_vec3<R>(light.aim) * -1.f;
  const R square = dot(to_light, to_light);
  R share = near ? reciprocal(greater(square, R(1e-12f))) : R(1.f);
  if (light.shadows.moments.texels) share = share * visibility(light.shadows, s, near, root(square));
  const Vec3<R> in[] = {s.color, {0.f, s.roughness, s.metallic}, {0.f, 0.f, 0.f}, s.normal, s.view, to_light};
  return shading::Bsdf<R, shading::Lambert>(in, kLeastRoughness).value * share;
}

// Under an ambient or environment light of power 1.
template <class R>
PULSAR_FN Vec3<R> lit_from_around(const Light& light, const Texture& albedos, const Surface<R>& s) {
  constexpr float kF0 = shading::kDielectricReflectance;
  const R facing = dot(s.normal, s.view);
  const Tap<R> albedo(albedos, facing * float(albedos.width), s.roughness * float(albedos.height));
  const Vec3<R> specular = ((s.color + -kF0) * s.metallic + kF0) * albedo.channel(0) + albedo.channel(1);
  const Vec3<R> diffuse = s.color * (1.f - s.metallic);
  if (light.kind == LightKind::ambient) return diffuse + specular;

  const R lean = (s.roughness * s.roughness) * (s.roughness * s.roughness);
  const shading::Unit<R> lobe(s.view * (lean - 1.f) + s.normal * (2.f * facing * (1.f - lean) + lean));
  return diffuse * diffuse_light(light.diffuse, turn(light.aim, 3, s.normal)) +
         specular * glossy_light(light.glossy, turn<R>(light.aim, 3, lobe), s.roughness);
}

}  // namespace pulsar::lighting
