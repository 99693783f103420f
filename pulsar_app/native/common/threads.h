// Parallel loops. Threads live for one loop, so there is no pool to break across fork and no second OpenMP runtime.
#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "common/device.h"
#include "common/real.h"

namespace pulsar {

// Calls body(task, worker) for each task in [0, tasks), handing tasks out as workers become free. worker < cpu.threads.
template <class Body>
void parallel_tasks(const Cpu& cpu, int64_t tasks, Body body) {
  std::atomic<int64_t> next{0};
  const auto work = [&](int worker) {
    for (int64_t task; (task = next.fetch_add(1, std::memory_order_relaxed)) < tasks;) body(task, worker);
  };
  std::vector<std::future<void>> others;
  for (int worker = 1; worker < std::min<int64_t>(cpu.threads, tasks); ++worker) {
    others.push_back(std::async(std::launch::async, work, worker));
  }
  work(0);
  for (auto& other : others) other.get();
}

// Calls body(begin, end) on pieces of [0, count). The pieces do not depend on the number of threads.
template <class Body>
void parallel_ranges(const Cpu& cpu, int64_t count, int64_t piece, Body body) {
  parallel_tasks(cpu, ceil_div(count, piece),
                 [&](int64_t task, int) { body(task * piece, std::min(count, (task + 1) * piece)); });
}

}  // namespace pulsar
