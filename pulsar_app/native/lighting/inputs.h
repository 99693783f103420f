// Reads a pixel's rendered values, and takes their gradients. R is float, or a vector over pixels of one row.
#pragma once

#include "common/vec3.h"
#include "lighting/job.h"

namespace pulsar::lighting {

constexpr float kMinAlpha = 1e-4f;  // a pixel with no more alpha is left black

template <class R>
class PixelInputs {
 public:
  using Index = decltype(truncated(R()));

  const Job& job;
  const int row;
  const Index column;
  const R alpha, inverse_alpha;

  PULSAR_FN PixelInputs(const Job& of, int at_row, Index at_column)
      : job(of),
        row(at_row),
        column(at_column),
        alpha(in_plane(of.alpha)),
        inverse_alpha(reciprocal(maximum(alpha, R(kMinAlpha)))) {}

  PULSAR_FN MaskOf<R> is_covered() const { return alpha > kMinAlpha; }
  PULSAR_FN bool has(ValueName name) const { return job.values[name].exists(); }
  PULSAR_FN R in_plane(const float* values) const { return gather(values + int64_t(row) * job.width, column); }

  PULSAR_FN Vec3<R> in_planes(const float* values) const {
    const int64_t plane = int64_t(job.height) * job.width;
    return {in_plane(values), in_plane(values + plane), in_plane(values + 2 * plane)};
  }

  PULSAR_FN R value(ValueName name, int component = 0) const {
    const Value& from = job.values[name];
    if (from.uniform.values) return from.uniform.values[component];
    const float* first = job.features + int64_t(row) * job.width * job.channels + from.channel + component;
    return gather(first, column * job.channels) * inverse_alpha;
  }

  PULSAR_FN Vec3<R> vector(ValueName name, int first = 0) const {
    return {value(name, first), value(name, first + 1), value(name, first + 2)};
  }
};

// Sends the gradient of each of a pixel's values to its feature or its parameter. Each value is given at most once.
// Besides what lights.h asks of a Sink, sink.store(row, places, terms) writes for the covered pixels.
template <class R, class Sink>
struct InputGradients {
  const PixelInputs<R>& inputs;
  const Gradients& gradients;
  Sink& sink;
  R alpha = 0.f;

  PULSAR_FN void value(ValueName name, int component, R d_value) {
    const Job& job = inputs.job;
    const Value& to = job.values[name];
    if (to.uniform.values) return sink.add(to.uniform, component, d_value);
    const R d_feature = d_value * inputs.inverse_alpha;
    if (gradients.alpha) alpha -= d_feature * inputs.value(name, component);
    if (!gradients.features) return;
    float* first = gradients.features + int64_t(inputs.row) * job.width * job.channels + to.channel + component;
    sink.store(first, inputs.column * job.channels, d_feature);
  }

  PULSAR_FN void vector(ValueName name, int first, Vec3<R> d_vector) {
    value(name, first, d_vector.x), value(name, first + 1, d_vector.y), value(name, first + 2, d_vector.z);
  }

  // After all the values, since each adds to the gradient of alpha.
  PULSAR_FN void finish(R d_depth) {
    const int64_t start = int64_t(inputs.row) * inputs.job.width;
    if (gradients.alpha) sink.store(gradients.alpha + start, inputs.column, alpha);
    if (gradients.depth) sink.store(gradients.depth + start, inputs.column, d_depth);
  }
};

}  // namespace pulsar::lighting
