// Each batch of spheres is gone over twice. As pixels, the lanes retrace their hits in order and leave a Link for each.
// As spheres, they then sum their own links in registers, so a sphere costs one set of atomics for each patch.
#include "common/sums.cuh"
#include "render/cuda/channels.cuh"
#include "render/cuda/patch.cuh"

namespace pulsar {
namespace {

struct Outputs {
  Sums balls, strengths, features;
  CameraGradient* rays;  // [tile, patch, part], or null
};

// What a sphere reads about a pixel.
struct alignas(16) PixelRay {
  Ray<float> ray;
  float of_hit_depth;
};

template <int K>
struct Shared {
  Walk::Shared walk;
  PerLane<Channels<K>> features, of_colours;
  PerLane<PixelRay> rays;
  float2 links[kWarp][kWarp + 1];  // [sphere, pixel], padded so that both ways through it spread over the banks
};

template <int K>
__device__ PixelGradient<float> load_upstream(const Job& job, const Patch& patch, const Backward& pass,
                                              Channels<K>& of_colour) {
  PixelGradient<float> pixel;
  if (blockIdx.y == 0) pixel = coverage_gradient(pass.picture, pass.upstream, patch.pixel);
  if (!pass.upstream.image) return pixel;
  of_colour = Channels<K>::load(job, pass.upstream.image + patch.pixel * job.channels);
  const auto image = Channels<K>::load(job, pass.picture.image + patch.pixel * job.channels);
  const auto background = Channels<K>::load(job, job.background_at(patch.view, patch.row, patch.column));
  for (int c = 0; c < K; ++c) add_channel_gradient(pixel, of_colour.at[c], image.at[c], background.at[c]);
  return pixel;
}

// As a sphere: sums over the pixels in `linked`, and adds the result to the sphere's gradients.
template <class Blend, int K>
__device__ void gather_links(const Job& job, const Blend& blend, const Shared<K>& shared, uint32_t linked, int view,
                             uint32_t index, const Outputs& out, SumPass pass, RayGradient<float>& of_rays) {
  const Candidate sphere = shared.walk.spheres[threadIdx.x];
  FootprintGradient<float> sum;
  Channels<K> of_features;
  while (linked) {
    const int lane = pop_lowest(linked);
    const auto link = bit_cast<Link<float>>(shared.links[threadIdx.x][lane]);
    of_features.add(link.weight, shared.of_colours[lane]);
    if (!out.balls.count) continue;
    const PixelRay pixel = shared.rays[lane];
    const Crossing<float> crossing = cross(job, pixel.ray, sphere);
    const auto gradient = blend.adjoint(job, pixel.ray, sphere, crossing, link, link.weight * pixel.of_hit_depth);
    cross_adjoint(job, pixel.ray, sphere, crossing, gradient, sum, out.rays, of_rays);
  }

  const int64_t id = int64_t(view) * job.spheres + index;
  if (out.balls.count) out.balls.add(pass, 4 * id, float4{sum.x, sum.y, sum.z, sum.radius});
  if (out.strengths.count) out.strengths.add(pass, id, sum.strength);
  if (!out.features.count) return;
  const int64_t row = job.features.offset(view) + int64_t(index) * job.channels;
  const auto add = [&](int channel, auto terms) { out.features.add(pass, row + channel, terms); };
  of_features.write(job, out.features.values + row, add, add);
}

template <class Blend, int K>
__global__ void __launch_bounds__(Patch::kThreads)
    blend_backward_kernel(Job job, Blend blend, Lists lists, Backward backward, Outputs out, SumPass pass) {
  __shared__ Shared<K> all_shared[Patch::kPerTile];
  Shared<K>& shared = all_shared[threadIdx.y];
  const Patch patch(job);
  const Ray<float> ray = patch.ray(job);
  Retracing retracing(patch, backward.picture.traces);
  bool live = retracing.end > 0;

  Channels<K> of_colour;
  PixelGradient<float> pixel;
  if (live) pixel = load_upstream(job, patch, backward, of_colour);
  shared.of_colours.put(of_colour);
  shared.rays.put({ray, pixel.of_hit_depth});

  RayGradient<float> of_rays;
  for (Walk walk(job, lists, patch, shared.walk, retracing.patch_end()); walk.next(blend, live);) {
    if (walk.holds_sphere()) shared.features.put(Channels<K>::load(job, job.features_of(patch.view, walk.index)));
    __syncwarp();
    uint32_t linked = 0;
    while (walk.candidates) {
      const int slot = pop_lowest(walk.candidates);
      const Candidate sphere = walk.sphere(slot);
      if (!retracing.reaches(sphere)) break;
      const Crossing<float> crossing = cross(job, ray, sphere);
      if (!crossing.hit) continue;
      const auto sample = blend.sample(job, ray, sphere, crossing);
      const float value = pixel.value(of_colour.dot(shared.features[slot]), sample.depth);
      const Link<float> link =
          blend.retrace(retracing.state, sphere, sample, true, retracing.ends_at(sphere), value, pixel.total);
      shared.links[slot][threadIdx.x] = bit_cast<float2>(link);
      linked |= uint32_t(link.weight != 0 || link.slope != 0) << slot;
    }
    live = retracing.end > walk.last_sphere().position + 1;
    __syncwarp();
    linked = transposed(linked);
    if (linked) gather_links(job, blend, shared, linked, patch.view, walk.index, out, pass, of_rays);
  }

  if (!out.rays) return;
  const CameraGradient share = of_rays.to_camera(Lens::of(job, patch.view), [](float lane) { return warp_sum(lane); });
  if (threadIdx.x == 0)
    out.rays[(int64_t(blockIdx.x) * Patch::kPerTile + threadIdx.y) * gridDim.y + blockIdx.y] = share;
}

}  // namespace

BlendGradients blend_backward(const Cuda& cuda, const Job& job, const Lists& lists, const Backward& backward,
                              Memory& memory) {
  const Gradients& wanted = backward.out;
  Outputs out{{nullptr, nullptr, wanted.of_geometry() ? 4 * job.ids() : 0},
              {nullptr, nullptr, wants_strengths(job, wanted) ? job.ids() : 0},
              {wanted.features, nullptr, wanted.features ? job.features.count * job.features.size : 0}};
  const auto fixed = [&](const Sums& sums) {
    return Array<unsigned long long>{backward.deterministic ? sums.count : 0};
  };
  int64_t ray_shares = 0;

  with_channel_parts(job, [&](auto k, int parts) {
    if (wanted.intrinsics) ray_shares = int64_t(Bins(job, Patch::kTileShift).count(job)) * Patch::kPerTile * parts;
    std::tie(out.balls.values, out.strengths.values, out.rays, out.balls.fixed, out.strengths.fixed,
             out.features.fixed) =
        memory.take(Array<float>{out.balls.count}, Array<float>{out.strengths.count}, Array<CameraGradient>{ray_shares},
                    fixed(out.balls), fixed(out.strengths), fixed(out.features));
    compute_sums(cuda, backward.deterministic, {out.balls, out.strengths, out.features}, [&](SumPass pass) {
      with_blend(job, [&](auto blend) {
        launch_patches(cuda, blend_backward_kernel<decltype(blend), decltype(k)::value>, parts, job, blend, lists,
                       backward, out, pass);
      });
    });
  });
  return {{reinterpret_cast<Ball*>(out.balls.values), out.strengths.values}, {out.rays, ray_shares / job.views}};
}

}  // namespace pulsar
