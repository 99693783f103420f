// The threads of one call of the core. None outlives the call, so there is no pool to break across fork and no second
// OpenMP runtime. A call's loops follow each other closely, so between them the threads stay awake.
#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

namespace pulsar {

class Team {
 public:
  ~Team() {
    dismissed_ = true;
    for (std::thread& thread : threads_) thread.join();
  }

  // Calls work(0) here, and work(worker) on those of the other workers that arrive before that returns.
  // `work` must not throw, and must do no harm when there is nothing left to do.
  void run(int workers, const std::function<void(int)>& work) {
    while (int(threads_.size()) + 1 < workers) threads_.emplace_back(&Team::serve, this, int(threads_.size()) + 1);
    const Loop loop{workers, work};
    loop_ = &loop, ++loops_started_;
    work(0);
    loop_ = nullptr;
    while (busy_) std::this_thread::yield();
  }

 private:
  struct Loop {
    int workers;
    const std::function<void(int)>& work;
  };

  void serve(int worker) {
    for (int loops_seen = 0; !dismissed_; std::this_thread::yield()) {
      if (loops_seen == loops_started_) continue;
      loops_seen = loops_started_, ++busy_;
      if (const Loop* loop = loop_; loop && worker < loop->workers) loop->work(worker);
      --busy_;
    }
  }

  std::vector<std::thread> threads_;
  std::atomic<const Loop*> loop_{nullptr};
  std::atomic<int> loops_started_{0}, busy_{0};
  std::atomic<bool> dismissed_{false};
};

}  // namespace pulsar
