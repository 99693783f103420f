// Lights one rendered frame, and finds the gradients of that. Its twin is light_in_torch, in the scene package.
#pragma once

#include "common/device.h"
#include "common/real.h"

namespace pulsar::lighting {

// An input that many pixels share. Its gradient is summed from this place in Gradients::sums, if it is wanted.
struct Parameter {
  const float* values;
  int gradient = -1;
};

struct Texture {
  const float* texels;  // [C, height, width], or [height, width, 3] for a panorama; at least two each way
  int height, width;
  int gradient = -1;  // as in a Parameter, for a panorama
};

struct ShadowMap {
  Texture moments;          // the faces, one below another; null texels for no shadows
  const float* poses;       // [faces, 4, 4]
  const float* intrinsics;  // [4]
  float near, far;
};

enum class LightKind { directional, point, ambient, environment, sky };  // a sky is a panorama that casts shadows

struct Light {
  LightKind kind;
  Parameter power;  // [3]
  Parameter aim;    // a direction [3], a position [3] or a panorama's rotation [3, 3], by the kind
  ShadowMap shadows;
  Texture diffuse, glossy;  // prefiltered panoramas with a margin; the roughness levels lie one below another
};

// One input of the shading. All spheres share it, or it starts at a channel of the features, or it is absent.
struct Value {
  Parameter uniform;
  int channel = -1;

  PULSAR_FN bool exists() const { return uniform.values || channel >= 0; }
};

// The normal is the sum of up to three terms, one for each way that an object can give it.
enum ValueName {
  kColor,  // sRGB
  kRoughness,
  kMetallic,
  kUnlit,      // 1 where the colour is shown as it is
  kThickness,  // of the surface, which the shadow test steps over
  kNormal,     // first term: a stored normal
  kBackFace,   // it is turned round where its cosine with the view is below this
  kAxis,       // second term: an estimated normal n without a sign, as xx, yy, zz, xy, xz and yz of its outer product
  kCentre,     // of the sphere, which helps to choose that sign
  kBall,       // third term: (-centre, 1) / radius, which gives a sphere's own normal at a point on it
  kBaked,      // what a primitive sees of the skies: see SkyVisibility
  kValues
};

enum class ToneMap { linear, neutral, aces, none };  // linear also leaves out the exposure and sRGB

struct Job {
  int height, width, channels;
  const float* features;  // [H, W, channels], times alpha
  const float* alpha;     // [H, W]
  const float* depth;     // [H, W]
  Value values[kValues];
  float thickness_scale;  // above 1 in a draft, which draws fewer and larger spheres

  const float* pose;        // [4, 4]
  const float* intrinsics;  // [4]
  bool perspective;

  const Light* lights;  // in the host's memory
  int light_count;
  Texture albedos;    // the specular lobe's scale and bias, by roughness and n.v
  Texture occlusion;  // stretched over the frame, or null texels: ambient and environment light are dimmed by exp(-it)

  Parameter gain;  // [1], or null for 1
  ToneMap tone_map;
};

struct Outputs {
  float* picture;   // [3, H, W], times alpha
  float* radiance;  // [3, H, W] for a backward pass, or null. Pixels that are not covered may be left as they were.
};

// No gradient passes through shadows or occlusion, or to the camera.
struct Gradients {
  const float* picture;            // [3, H, W], given
  const float* radiance;           // as the forward pass left it
  float* features;                 // [H, W, channels]; this and the next two are null if they are not wanted
  float* alpha;                    // [H, W]
  float* depth;                    // [H, W]
  float* sums;                     // [shares, sum_count]: the parameters' gradients are its column sums
  int shares, sum_count;           // a CPU's threads each add to a share, and a GPU has one
  unsigned long long* fixed_sums;  // as many of scratch where a GPU must give the same bits on every run, or null
};

// A GPU needs `scratch` for its copy of the lights.
void light_pixels(const Cpu&, const Job&, const Outputs&, Light* scratch);
void light_pixels(const Cuda&, const Job&, const Outputs&, Light* scratch);

void light_pixels_backward(const Cpu&, const Job&, const Gradients&, Light* scratch);
void light_pixels_backward(const Cuda&, const Job&, const Gradients&, Light* scratch);

template <Isa>
void light_rows(const Job&, const Outputs&, int begin, int end);

template <Isa>
void light_row_backward(const Job&, const Gradients&, float* sums, int row);

}  // namespace pulsar::lighting
