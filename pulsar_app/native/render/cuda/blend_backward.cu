// Lanes work as spheres here: each sums its own pixels in registers, so a sphere costs one set of atomics a patch.
// Where a hit's weight depends on those before it, the lanes first go over the batch as pixels, in order, and leave
// a Link for each hit.
#include "common/sums.cuh"
#include "render/cuda/pixel_sums.cuh"

namespace pulsar {
namespace {

struct Outputs {
  Sums balls, strengths, features;
  CameraGradient* rays;  // [tile, patch, part], or null
};

struct alignas(16) Pixel {
  Ray<float> ray;
  PixelGradient<float> gradient;
  Retracing retracing;
};

template <int K>
struct OrderedLinks {
  PerLane<Channels<K>> features;
  float2 at[kWarp][kWarp + 1];  // [sphere, pixel], padded so that both ways through it spread over the banks
};

template <class Blend, int K>
struct Shared {
  Walk::Shared walk;
  PerLane<Pixel> pixels;
  PerLane<Channels<K>> of_colours;
  std::conditional_t<Blend::kOrdered, OrderedLinks<K>, std::nullptr_t> links;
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

// False if the forward pass did not use this hit. `colour` is the image's upstream gradient times the features.
template <class Blend>
__device__ bool find_link(const Job& job, const Blend& blend, Pixel& pixel, const Candidate& sphere,
                          const Crossing<float>& crossing, float colour, Link<float>& link) {
  if (!(crossing.hit & pixel.retracing.reaches(sphere))) return false;
  const auto sample = blend.sample(job, pixel.ray, sphere, crossing);
  link = blend.retrace(pixel.retracing.state, sphere, sample, true, pixel.retracing.ends_at(sphere),
                       pixel.gradient.value(colour, sample.depth), pixel.gradient.total);
  return link.weight != 0 || link.slope != 0;
}

// As a pixel, finds the links of the batch in order. Returns, as a sphere, the pixels that it has links with.
template <class Blend, int K>
__device__ uint32_t link_in_order(const Job& job, const Blend& blend, Walk& walk, Pixel& pixel,
                                  const Channels<K>& of_colour, const Channels<K>& features, OrderedLinks<K>& links) {
  links.features.put(features);
  __syncwarp();
  uint32_t linked = 0;
  while (walk.candidates) {
    const int slot = pop_lowest(walk.candidates);
    const Candidate sphere = walk.sphere(slot);
    const float colour = of_colour.dot(links.features[slot]);
    Link<float> link;
    if (!find_link(job, blend, pixel, sphere, cross(job, pixel.ray, sphere), colour, link)) continue;
    links.at[slot][threadIdx.x] = bit_cast<float2>(link);
    linked |= 1u << slot;
  }
  __syncwarp();
  return transposed(linked);
}

template <int K>
__device__ void add_to_sphere(const Job& job, int view, uint32_t index, const FootprintGradient<float>& sum,
                              const Channels<K>& of_features, const Outputs& out, SumPass pass) {
  const int64_t id = int64_t(view) * job.spheres + index;
  if (out.balls.count) out.balls.add(pass, 4 * id, float4{sum.x, sum.y, sum.z, sum.radius});
  if (out.strengths.count) out.strengths.add(pass, id, sum.strength);
  if (!out.features.count) return;
  const int64_t row = job.features.offset(view) + int64_t(index) * job.channels;
  const auto add = [&](int channel, auto terms) { out.features.add(pass, row + channel, terms); };
  of_features.write(job, out.features.values + row, add, add);
}

// Brings a pixel to where the pieces before this one leave it.
template <class Blend, int K>
__device__ void skip_pieces(const Blend& blend, const Crowds& crowds, const Piece& piece, const Channels<K>& of_colour,
                            Pixel& pixel) {
  PixelSums<K> before;
  for (int number = 0; number < piece.number; ++number) {
    before.append(blend, crowds.sums<PixelSums<K>>(piece.patch, piece.pieces.at(number)));
  }
  PixelGradient<float>& gradient = pixel.gradient;
  pixel.retracing.state = before.state;
  gradient.total -= of_colour.dot(before.colour) + gradient.of_weight * before.weights +
                    gradient.of_hit_depth * (before.depths - gradient.depth * before.weights);
}

// kWithRays adds the gradient of the intrinsics, which few want and which is a fifth of the arithmetic.
// The first blocks take the pieces of crowded lists, and the rest take the other lists whole.
template <class Blend, int K, bool kWithRays>
__global__ void __launch_bounds__(Patch::kThreads)
    blend_backward_kernel(Job job, Blend blend, Lists lists, Crowds crowds, Backward backward, Outputs out,
                          SumPass pass) {
  __shared__ Shared<Blend, K> all_shared[Patch::kPerTile];
  Shared<Blend, K>& shared = all_shared[threadIdx.y];
  const bool takes_piece = blockIdx.x < crowds.blocks();
  const Piece piece = takes_piece ? crowds.own_piece(job, lists) : crowds.own_whole_list(job, lists);
  if (!piece.exists) return;
  const Patch& patch = piece.patch;
  const Range range = piece.pieces.at(piece.number);
  Pixel own{patch.ray(job), {}, Retracing(patch, backward.picture.traces)};
  bool live = own.retracing.end > range.begin;
  Channels<K> own_of_colour;
  if (live) own.gradient = load_upstream(job, patch, backward, own_of_colour);
  if constexpr (Blend::kOrdered) {
    if (live && piece.number > 0) skip_pieces(blend, crowds, piece, own_of_colour, own);
  }
  shared.pixels.put(own);
  shared.of_colours.put(own_of_colour);

  RayGradient<float> of_rays;
  for (Walk walk(job, lists, patch, shared.walk, own.retracing.reached(range)); walk.next(blend, live);) {
    live = own.retracing.end > walk.last_sphere().position + 1;
    const auto features = Channels<K>::load(job, walk.covered ? job.features_of(patch.view, walk.index) : nullptr);
    uint32_t lanes = walk.covered;
    if constexpr (Blend::kOrdered) lanes = link_in_order(job, blend, walk, own, own_of_colour, features, shared.links);
    if (!lanes) continue;

    const Candidate sphere = walk.sphere(threadIdx.x);
    FootprintGradient<float> sum;
    Channels<K> of_features;
    bool was_used = false;
    while (lanes) {
      const int lane = pop_lowest(lanes);
      Pixel pixel = shared.pixels[lane];
      const Channels<K> of_colour = shared.of_colours[lane];
      const Crossing<float> crossing = cross(job, pixel.ray, sphere);
      Link<float> link;
      if constexpr (Blend::kOrdered) {
        link = bit_cast<Link<float>>(shared.links.at[threadIdx.x][lane]);
      } else if (!find_link(job, blend, pixel, sphere, crossing, of_colour.dot(features), link)) {
        continue;
      }
      was_used = true;
      of_features.add(link.weight, of_colour);
      const auto gradient =
          blend.adjoint(job, pixel.ray, sphere, crossing, link, link.weight * pixel.gradient.of_hit_depth);
      cross_adjoint(job, pixel.ray, sphere, crossing, gradient, sum, kWithRays, of_rays);
    }
    if (was_used) add_to_sphere(job, patch.view, walk.index, sum, of_features, out, pass);
  }

  if (!kWithRays) return;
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
  const uint32_t tiles = tile_count(job);
  const int parts = channel_parts(job);
  const int64_t ray_shares = wanted.intrinsics ? int64_t(tiles) * Patch::kPerTile * parts : 0;
  std::tie(out.balls.values, out.strengths.values, out.rays, out.balls.fixed, out.strengths.fixed, out.features.fixed) =
      memory.take(Array<float>{out.balls.count}, Array<float>{out.strengths.count}, Array<CameraGradient>{ray_shares},
                  fixed(out.balls), fixed(out.strengths), fixed(out.features));

  // The rays' shares have one place for each patch, so with them no list is split.
  Crowds crowds = out.rays ? Crowds() : Crowds(job, lists);
  if (with_blend(job, [](auto blend) { return blend.kOrdered; })) sum_pieces(cuda, job, lists, crowds, memory);
  compute_sums(cuda, backward.deterministic, {out.balls, out.strengths, out.features}, [&](SumPass pass) {
    with_part_size(job, [&](auto k) {
      with_blend(job, [&](auto blend) {
        using Blend = decltype(blend);
        constexpr int K = decltype(k)::value;
        const auto kernel = out.rays ? blend_backward_kernel<Blend, K, true> : blend_backward_kernel<Blend, K, false>;
        launch_patches(cuda, kernel, dim3(crowds.blocks() + tiles, parts), job, blend, lists, crowds, backward, out,
                       pass);
      });
    });
  });
  return {{reinterpret_cast<Ball*>(out.balls.values), out.strengths.values}, {out.rays, ray_shares / job.views}};
}

}  // namespace pulsar
