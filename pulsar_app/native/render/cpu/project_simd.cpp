// Projection with one sphere a lane, and the splats that follow it with one pixel a lane.
#include "render/cpu/blocks.h"
#include "render/cpu/sphere_loop.h"

namespace pulsar {
namespace {

// Calls visit(index, footprint) for each sphere.
template <class Blend, class Visit>
PULSAR_FN void for_footprints(const Job& job, const Blend& blend, Piece piece, Visit visit) {
  const View camera = View::of(job, piece.view);
  for (uint32_t first = piece.first; first < piece.end; first += kLanes) {
    float fields[5][kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto [position, radius, opacity] = Sphere::of(job, piece.view, lesser(first + lane, piece.end - 1));
      fields[0][lane] = position.x, fields[1][lane] = position.y, fields[2][lane] = position.z;
      fields[3][lane] = radius, fields[4][lane] = opacity;
    }
    const auto field = [&](int number) {
      Floats lanes;
      __builtin_memcpy(&lanes, fields[number], sizeof(lanes));
      return lanes;
    };
    const Outline<Floats> all = project<Blend, Floats>(job, camera, {field(0), field(1), field(2)}, field(3), field(4));
    for (int lane = 0; lane < kLanes && first + lane < piece.end; ++lane) {
      const auto at = [&](const Floats& values) { return values.lanes[lane]; };
      visit(first + lane, pack(blend, {{at(all.centre.x), at(all.centre.y), at(all.centre.z)},
                                       {at(all.shape.radius), at(all.shape.strength)},
                                       at(all.distance),
                                       {at(all.columns.low), at(all.columns.high)},
                                       {at(all.rows.low), at(all.rows.high)},
                                       all.drawn.lanes[lane] != 0}));
    }
  }
}

PULSAR_FN void keep_least(Claim* at, Claim claim) {
  Claim seen = __atomic_load_n(at, __ATOMIC_RELAXED);
  while (claim < seen && !__atomic_compare_exchange_n(at, &seen, claim, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

PULSAR_FN void splat(const Job& job, const Lens& lens, const Footprint& footprint, uint32_t index, Claim* view_claims) {
  const Candidate sphere = Candidate::of(Nearest(job), footprint, 0);
  const Box box = footprint.box;
  for (int top = box.top; top < box.bottom; top += kBlockHeight) {
    for (int left = box.left; left < box.right; left += kBlockWidth) {
      const Floats row = lane_rows(top), column = lane_columns(left);
      const auto ray = Ray<Floats>::through(job, lens, row, column);
      const Crossing<Floats> crossing = cross(job, ray, sphere);
      const Floats depth = surface_depth(ray, sphere.ball, crossing);
      Claim* const corner = view_claims + job.pixel(0, top, left);
      uint32_t hits = bits_of(crossing.hit && row < float(box.bottom) && column < float(box.right));
      for (; hits; hits &= hits - 1) {
        const unsigned lane = __builtin_ctz(hits);
        keep_least(corner + lane / kBlockWidth * job.width + lane % kBlockWidth, make_claim(depth.lanes[lane], index));
      }
    }
  }
}

}  // namespace

template <>
__attribute__((flatten)) Census project_piece<kIsa>(const Job& shared_job, Piece piece, int skipped_area,
                                                    Footprint* out) {
  const Job job = shared_job;  // a copy that no store can alias
  return with_blend(job, [&](const auto blend) {
    Census census{};
    for_footprints(job, blend, piece, [&](uint32_t index, Footprint footprint) {
      if (footprint.box.area() > skipped_area) {
        census.add(footprint);
      } else {
        footprint.box = {};
      }
      out[index - piece.first] = footprint;
    });
    return census;
  });
}

template <>
__attribute__((flatten)) bool splat_piece<kIsa>(const Job& shared_job, Piece piece, int largest_area, Claim* claims) {
  // Clouds are often in no spatial order, so each splat waits in a ring while its pixels are fetched.
  constexpr uint32_t kRing = 16;
  const Job job = shared_job;
  const Lens lens = Lens::of(job, piece.view);
  Claim* const view_claims = claims + job.pixel(piece.view, 0, 0);
  Footprint waiting[kRing] = {};
  uint32_t indices[kRing] = {}, count = 0;
  bool left_some = false;

  for_footprints(job, Nearest(job), piece, [&](uint32_t index, const Footprint& footprint) {
    const Box box = footprint.box;
    left_some |= box.area() > largest_area;
    if (box.area() == 0 || box.area() > largest_area) return;
    for (const int row : {int(box.top), (box.top + box.bottom) / 2, box.bottom - 1}) {
      __builtin_prefetch(view_claims + job.pixel(0, row, (box.left + box.right) / 2));
    }
    const uint32_t slot = count++ % kRing;
    splat(job, lens, waiting[slot], indices[slot], view_claims);
    waiting[slot] = footprint, indices[slot] = index;
  });
  for (uint32_t slot = 0; slot < kRing; ++slot) splat(job, lens, waiting[slot], indices[slot], view_claims);
  return left_some;
}

}  // namespace pulsar
