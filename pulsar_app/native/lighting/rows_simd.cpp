// Each lane of a vector takes one pixel of a row.
#include "common/simd.h"
#include "lighting/pixel.h"

namespace pulsar::lighting {
namespace {

PULSAR_FN Ints columns_from(int first) {
  Ints columns = first;
  for (int lane = 0; lane < kLanes; ++lane) columns.lanes[lane] += lane;
  return columns;
}

PULSAR_FN void store_in_planes(const Job& job, float* planes, int row, int first, const Vec3<Floats>& color) {
  float* to = planes + int64_t(row) * job.width + first;
  for (const Floats* channel : {&color.x, &color.y, &color.z}) {
    if (first + kLanes <= job.width) {
      __builtin_memcpy(to, channel, sizeof(Floats));
    } else {
      __builtin_memcpy(to, channel, (job.width - first) * sizeof(float));
    }
    to += int64_t(job.height) * job.width;
  }
}

// Takes the gradients of the lanes that hold a covered pixel. No other thread adds to these sums.
struct LaneSink {
  float* sums;
  Mask active;

  PULSAR_FN void add(const Parameter& parameter, int index, Floats terms) {
    if (parameter.gradient >= 0) sums[parameter.gradient + index] += sum(select(active, terms, Floats(0.f)));
  }

  PULSAR_FN void scatter(Ints places, Vec3<Floats> left, Vec3<Floats> right) {
    for (uint32_t lanes = lane_bits(active); lanes; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes);
      float* to = sums + places.lanes[lane];
      to[0] += left.x.lanes[lane], to[1] += left.y.lanes[lane], to[2] += left.z.lanes[lane];
      to[3] += right.x.lanes[lane], to[4] += right.y.lanes[lane], to[5] += right.z.lanes[lane];
    }
  }

  PULSAR_FN void store(float* row, Ints places, Floats terms) {
    for (uint32_t lanes = lane_bits(active); lanes; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes);
      row[places.lanes[lane]] = terms.lanes[lane];
    }
  }
};

}  // namespace

template <>
void light_rows<kIsa>(const Job& job, const Outputs& out, int begin, int end) {
  for (int row = begin; row < end; ++row) {
    for (int first = 0; first < job.width; first += kLanes) {
      const PixelInputs<Floats> inputs(job, row, minimum(columns_from(first), Ints(job.width - 1)));
      if (any(inputs.is_covered())) {
        const Pixel<Floats> pixel(inputs);
        store_in_planes(job, out.picture, row, first, pixel.color());
        if (out.radiance) store_in_planes(job, out.radiance, row, first, pixel.radiance());
      } else {
        store_in_planes(job, out.picture, row, first, {0.f, 0.f, 0.f});
      }
    }
  }
}

template <>
void light_row_backward<kIsa>(const Job& job, const Gradients& gradients, float* sums, int row) {
  for (int first = 0; first < job.width; first += kLanes) {
    const Ints columns = columns_from(first);
    const PixelInputs<Floats> inputs(job, row, minimum(columns, Ints(job.width - 1)));
    LaneSink sink{sums, inputs.is_covered() && columns < Ints(job.width)};
    if (any(sink.active)) Pixel<Floats>(inputs, gradients.radiance).backward(gradients, sink);
  }
}

}  // namespace pulsar::lighting
