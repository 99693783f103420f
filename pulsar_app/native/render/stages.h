// The stages of a render. cpu/ and cuda/ define each in the file named here, and pipeline.h puts them together.
#pragma once

#include "common/device.h"
#include "common/memory.h"
#include "render/lists.h"
#include "render/maths/blends.h"

namespace pulsar {

// Rows of CameraGradient to be summed in a fixed order.
struct CameraShares {
  CameraGradient* data;  // [B, per_view]
  int64_t per_view;
};

struct Backward {
  Picture picture;
  Upstream upstream;
  Gradients out;
  bool deterministic;  // the CPU always is
};

struct BlendGradients {
  FootprintGradients footprints;
  CameraShares rays;
};

struct Projected {
  static constexpr uint64_t kLeftOut = ~uint64_t(0);

  Census census;
  uint64_t* order;  // CUDA only, [B, N]: id << 32 | key, or kLeftOut
};

struct Splatted {
  const Claim* claims;  // [B, H, W]
  int largest_area;     // of the boxes that were splatted
  bool left_some;       // because they were larger
  bool bad_lenses;
};

// project: the footprints of the spheres whose boxes have more than `skipped_area` pixels.
Projected project_spheres(const Cpu&, const Job&, int skipped_area, Footprint* footprints, Memory&);
Projected project_spheres(const Cuda&, const Job&, int skipped_area, Footprint* footprints, Memory&);

// bin: the lists, whose words are the call's result.
Lists bin_spheres(const Cpu&, const Job&, const Footprint* footprints, const Projected&, Memory&);
Lists bin_spheres(const Cuda&, const Job&, const Footprint* footprints, const Projected&, Memory&);

// blend: the picture, for a blend that sums its hits.
void blend_pixels(const Cpu&, const Job&, const Lists&, const Picture&, Memory&);
void blend_pixels(const Cuda&, const Job&, const Lists&, const Picture&, Memory&);

// splat (on the CPU, project): the nearest blend's claims of the spheres that are too small to be worth sorting.
Splatted splat_spheres(const Cpu&, const Job&, Memory&);
Splatted splat_spheres(const Cuda&, const Job&, Memory&);

// nearest: the picture, from the lists and the claims. Either may be null.
void resolve_pixels(const Cpu&, const Job&, const Lists&, const Claim* claims, const Picture&);
void resolve_pixels(const Cuda&, const Job&, const Lists&, const Claim* claims, const Picture&);

// hits: each pixel's first hits.
void list_hits(const Cpu&, const Job&, const Lists&, const Trace* traces, const HitLists&);
void list_hits(const Cuda&, const Job&, const Lists&, const Trace* traces, const HitLists&);

// blend_backward: the gradients of the features, the footprints and the rays.
BlendGradients blend_backward(const Cpu&, const Job&, const Lists&, const Backward&, Memory&);
BlendGradients blend_backward(const Cuda&, const Job&, const Lists&, const Backward&, Memory&);

// project_backward: from there to the spheres and the camera.
void project_backward(const Cpu&, const Job&, const BlendGradients&, const Gradients&, Memory&);
void project_backward(const Cuda&, const Job&, const BlendGradients&, const Gradients&, Memory&);

// Whether any wanted gradient depends on those of the footprints' strengths.
inline bool wants_strengths(const Job& job, const Gradients& out) {
  const bool follows_radius = with_blend(job, [](auto blend) { return blend.kStrengthFollowsRadius; });
  return out.opacities || (follows_radius && out.of_geometry());
}

}  // namespace pulsar
