// Lights one rendered frame, without gradients. scene/lit_frame.py is its twin.
#pragma once

#include "common/device.h"
#include "common/real.h"

namespace pulsar::lighting {

struct Texture {
  const float* texels;  // [C, height, width], or [height, width, 3] for a panorama; at least two each way
  int height, width;
};

struct ShadowMap {
  Texture moments;          // the faces, one below another; null texels for no shadows
  const float* poses;       // [faces, 4, 4]
  const float* intrinsics;  // [4]
  float near, far;
};

enum class LightKind { directional, point, ambient, environment };

struct Light {
  LightKind kind;
  const float* power;  // [3]
  const float* aim;    // a direction or position [3], or a panorama's axes [3, 3]
  ShadowMap shadows;
  Texture diffuse, glossy;  // panoramas with a margin; the glossy ones lie one below another
};

// A value that all spheres share, or else some channels of the features, or neither.
struct Value {
  const float* uniform;
  int channel;  // -1 if it is not among the features

  PULSAR_FN bool exists() const { return uniform || channel >= 0; }
};

enum ValueName {
  kColor,
  kRoughness,
  kMetallic,
  kUnlit,
  kThickness,
  kNormal,
  kBackFace,
  kAxis,
  kCentre,
  kBall,
  kValues
};

enum class ToneMap { linear = -1, neutral, aces, none };  // linear also leaves out the exposure and sRGB

struct Job {
  int height, width, channels;
  const float* features;  // [H, W, channels], times alpha
  const float* alpha;     // [H, W]
  const float* depth;     // [H, W]
  Value values[kValues];
  float growth;  // of the thickness

  const float* pose;        // [4, 4]
  const float* intrinsics;  // [4]
  bool perspective;

  const Light* lights;  // in the host's memory
  int light_count;
  Texture albedos;      // the specular lobe's scale and bias, by roughness and n.v
  const float* hidden;  // [H, W]: the optical depth towards the sky, or null

  const float* gain;  // [1], or null for 1
  ToneMap tone_map;
  float* picture;  // [3, H, W], times alpha
};

// `room` is for a copy of the lights on the device.
void light_pixels(const Cpu&, const Job&, Light* room);
void light_pixels(const Cuda&, const Job&, Light* room);

template <Isa>
void light_rows(const Job&, int begin, int end);

}  // namespace pulsar::lighting
