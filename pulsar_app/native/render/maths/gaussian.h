// From a Gaussian to its footprint, and the adjoint. R is float, or a vector of them with one Gaussian a lane.
//
// This is the model of Kerbl et al., "3D Gaussian Splatting" (2023). docs/model.md has the formulas.
#pragma once

#include "render/maths/gaussian_hit.h"
#include "render/maths/quaternion.h"

namespace pulsar {

// The values of a Gaussian, or their gradients.
template <class R>
struct GaussianValues {
  Vec3<R> position, scale;
  Quaternion<R> rotation;
  R opacity;

  static PULSAR_FN GaussianValues of(const Job& job, int view, uint32_t index) {
    const float *p = job.positions.of(view) + 3 * int64_t(index), *s = job.scales.of(view) + 3 * int64_t(index);
    const float* q = job.rotations.of(view) + 4 * int64_t(index);
    return {{p[0], p[1], p[2]}, {s[0], s[1], s[2]}, {q[0], {q[1], q[2], q[3]}}, job.opacity_of(view, index)};
  }

  PULSAR_FN GaussianValues operator+(const GaussianValues& other) const {
    return {position + other.position,
            scale + other.scale,
            {rotation.w + other.rotation.w, rotation.xyz + other.rotation.xyz},
            opacity + other.opacity};
  }

  PULSAR_FN void store(const InputGradients& out, int64_t at) const {
    struct alignas(16) Aligned : Quaternion<float> {};
    if (out.positions) store_vec3(out.positions + 3 * at, position);
    if (out.scales) store_vec3(out.scales + 3 * at, scale);
    if (out.rotations) reinterpret_cast<Aligned*>(out.rotations)[at] = {rotation};
    if (out.opacities) out.opacities[at] = opacity;
  }
};

// The projection onto one axis of the image, made linear about a Gaussian's centre.
template <class R>
struct ImageAxis {
  static constexpr float kGuardBand = 0.15f;  // of the image: no centre counts as farther outside than this

  float focal;
  R inverse_depth;    // 1 if orthographic
  R on_plane, pixel;  // the centre on the image plane, and in the image
  R slope;            // of the ray along which the Gaussian is flattened
  Vec3<R> in_world;   // the gradient of the image coordinate: a row of the Jacobian times the camera's rotation

  PULSAR_FN ImageAxis(const Job& job, const Camera& camera, int axis, Vec3<R> centre)
      : focal(axis ? camera.fy : camera.fx) {
    const float principal = axis ? camera.cy : camera.cx, size = axis ? job.height : job.width;
    const float least = -(principal + kGuardBand * size) * reciprocal(focal);
    const float most = ((1 + kGuardBand) * size - principal) * reciprocal(focal);
    inverse_depth = job.perspective() ? reciprocal(centre.z) : R(1.f);
    on_plane = (axis ? centre.y : centre.x) * inverse_depth;
    pixel = mul_add(on_plane, focal, principal);
    slope = job.perspective() ? minimum(maximum(on_plane, R(least)), R(most)) : R(0.f);
    in_world = (camera.axis<R>(axis) - camera.axis<R>(2) * slope) * (inverse_depth * focal);
  }

  // Returns the gradient of the centre's coordinate on this axis, and adds to that of its depth.
  PULSAR_FN R adjoint(const Job& job, const Camera& camera, int axis, R of_pixel, Vec3<R> of_in_world, R& of_depth,
                      CameraGradientOf<R>* of_camera) const {
    const R magnification = focal * inverse_depth, stretch = dot(of_in_world, in_world);
    const R of_slope = job.perspective() ? -magnification * dot(of_in_world, camera.axis<R>(2)) : R(0.f);
    const R of_bound = select(slope == on_plane, R(0.f), of_slope);
    const R of_on_plane = of_pixel * focal + (of_slope - of_bound);
    if (job.perspective()) of_depth -= (of_on_plane * on_plane + stretch) * inverse_depth;
    if (of_camera) {
      of_camera->add_axis(axis, of_in_world * magnification);
      of_camera->add_axis(2, of_in_world * (-magnification * slope));
      of_camera->values[CameraGradient::kFx + axis] += of_pixel * on_plane + (stretch - of_bound * slope) / focal;
      of_camera->values[CameraGradient::kCx + axis] += of_pixel - of_bound / focal;
    }
    return of_on_plane * inverse_depth;
  }
};

// A Gaussian's covariance in the image, with the steps to it that the adjoint needs again.
template <class R>
struct ImageCovariance {
  static constexpr float kBlur = 0.3f;           // the variance added in each direction, in pixels squared
  static constexpr float kTwoLn2 = 1.38629436f;  // u² + v² times this is the squared Mahalanobis distance

  Vec3<R> centre;
  ImageAxis<R> x, y;
  Rotation<R> rotation;
  Vec3<R> x_local, y_local;  // the gradients of the image's x and y in the Gaussian's own frame
  Vec3<R> view_local;        // the direction that neither changes along
  Vec3<R> face_areas;        // the products of the scales across each axis
  R xx, xy, yy;              // with the blur
  R sharp_determinant, determinant;

  PULSAR_FN ImageCovariance(const Job& job, const Camera& camera, const GaussianValues<R>& gaussian)
      : centre(camera.to_camera(gaussian.position)),
        x(job, camera, 0, centre),
        y(job, camera, 1, centre),
        rotation(gaussian.rotation),
        x_local(rotation.undo(x.in_world)),
        y_local(rotation.undo(y.in_world)),
        view_local(cross(x_local, y_local)) {
    const Vec3<R> scale = gaussian.scale, across = x_local * scale, down = y_local * scale;
    face_areas = {scale.y * scale.z, scale.z * scale.x, scale.x * scale.y};
    const Vec3<R> areas = view_local * face_areas;  // across × down, whose square does not cancel as xx * yy - xy² does
    xx = dot(across, across) + kBlur, xy = dot(across, down), yy = dot(down, down) + kBlur;
    sharp_determinant = dot(areas, areas);
    determinant = sharp_determinant + (xx + yy - kBlur) * kBlur;
  }

  PULSAR_FN Falloff<R> falloff(R opacity) const {
    const R inverse_yy = reciprocal(yy);
    return {xy * inverse_yy, square_root(yy * reciprocal(determinant * kTwoLn2)),
            square_root(inverse_yy * (1 / kTwoLn2)), log_two(opacity)};
  }
};

template <class R>
struct ProjectedGaussian {
  R x, y, half_width, half_height;
  R distance;  // 0 unless the Gaussian is drawn and in view; nothing else is meaningful then
  Falloff<R> falloff;
};

// See primitives.h for the members.
struct Gaussian {
  static constexpr bool kFillsBox = false, kDependsOnRays = false;

  template <class R>
  using Values = GaussianValues<R>;
  using Footprint = GaussianFootprint;
  using Candidate = GaussianCandidate;
  template <class R>
  using Sample = PixelCentre<R>;
  template <class R>
  using FootprintGradient = GaussianFootprintGradient<R>;

  template <class R>
  static PULSAR_FN ProjectedGaussian<R> project(const Job& job, const Camera& camera, const Values<R>& gaussian) {
    const ImageCovariance<R> image(job, camera, gaussian);
    R opacity = gaussian.opacity;
    if (job.antialiased) opacity = opacity * square_root(image.sharp_determinant * reciprocal(image.determinant));
    const Falloff<R> falloff = image.falloff(opacity);
    const R x = image.x.pixel, y = image.y.pixel, deviations2 = falloff.limit() * image.kTwoLn2;
    const R half_width =
        square_root(deviations2 * image.xx) + mul_add(absolute(x), kRelativeOutlineMargin, kOutlineMargin);
    const R half_height =
        square_root(deviations2 * image.yy) + mul_add(absolute(y), kRelativeOutlineMargin, kOutlineMargin);
    const R distance = distance_to(job, image.centre);
    // Every comparison here is false for NaN.
    const auto drawn = image.centre.z > 0.f && distance >= job.near && distance <= job.far && opacity >= 1.f / 255 &&
                       opacity + image.determinant + half_width + half_height < INFINITY && x + half_width > 0.f &&
                       x - half_width < float(job.width) && y + half_height > 0.f &&
                       y - half_height < float(job.height);
    return {x, y, half_width, half_height, select(drawn, distance, R(0.f)), falloff};
  }

  template <class Blend>
  static PULSAR_FN Footprint pack(const Job& job, const Blend& blend, const ProjectedGaussian<float>& gaussian) {
    const auto& [x, y, half_width, half_height, distance, falloff] = gaussian;
    if (distance == 0) return {};
    Footprint footprint{x, y, Footprint::rounded_up(half_width), Footprint::rounded_up(half_height), kNoKey, falloff};
    if (footprint.box(job).area()) footprint.key = blend.key(distance);
    return footprint;
  }

  static PULSAR_FN float front(const Job&, int, uint32_t, const Candidate&) { return -1; }

  // It works in the ellipse's own coordinates u and v for as long as it can, since nothing cancels there.
  template <class R>
  static PULSAR_FN Values<R> project_adjoint(const Job& job, const Camera& camera, const Values<R>& gaussian,
                                             const FootprintGradient<R>& moments, CameraGradientOf<R>* of_camera) {
    using V = Vec3<R>;
    const ImageCovariance<R> image(job, camera, gaussian);
    const auto [shear, u_scale, v_scale, unused] = image.falloff(1.f);
    const float k = image.kTwoLn2;
    const V scale = gaussian.scale;
    // The gradients of u and v in the Gaussian's frame. The first is (x_local - shear * y_local) * u_scale.
    const V unsheared = cross(image.y_local * scale * scale, image.view_local) + image.x_local * image.kBlur;
    const V u_local = unsheared * (u_scale * reciprocal(image.yy)), v_local = image.y_local * v_scale;

    // Antialiasing multiplies alpha by sqrt(sharp_determinant / determinant). This is the divisor's part.
    const R fade = job.antialiased ? moments.total : R(0.f);
    const R uu = k * (k * moments.uu - fade), uv = k * k * moments.uv, vv = k * (k * moments.vv - fade);
    const V of_u_axes = (u_local * uu + v_local * uv) * scale, of_v_axes = (u_local * uv + v_local * vv) * scale;
    V of_scale = of_u_axes * u_local + of_v_axes * v_local;
    V of_turn = cross(of_u_axes * scale, u_local) + cross(of_v_axes * scale, v_local);
    V of_x_local = of_u_axes * scale * u_scale, of_y_local = of_v_axes * scale * v_scale - of_x_local * shear;

    if (job.antialiased) {
      const V of_areas = image.view_local * image.face_areas * (fade * reciprocal(image.sharp_determinant));
      const V of_view = of_areas * image.face_areas, of_faces = of_areas * image.view_local;
      of_scale = of_scale + V{of_faces.y * scale.z + of_faces.z * scale.y, of_faces.z * scale.x + of_faces.x * scale.z,
                              of_faces.x * scale.y + of_faces.y * scale.x};
      of_turn = of_turn + cross(of_view, image.view_local);
      of_x_local = of_x_local + cross(image.y_local, of_view), of_y_local = of_y_local + cross(of_view, image.x_local);
    }

    const R of_x = k * moments.u * u_scale, of_y = k * moments.v * v_scale - of_x * shear;
    V of_centre{0.f, 0.f, moments.depth};
    of_centre.x = image.x.adjoint(job, camera, 0, of_x, image.rotation.apply(of_x_local), of_centre.z, of_camera);
    of_centre.y = image.y.adjoint(job, camera, 1, of_y, image.rotation.apply(of_y_local), of_centre.z, of_camera);
    if (of_camera) of_camera->add_point(gaussian.position, of_centre);
    return {camera.rotate_to_world(of_centre), of_scale, image.rotation.adjoint(of_turn),
            moments.total * reciprocal(gaussian.opacity)};
  }
};

}  // namespace pulsar
