// Torch's OpenMP threads spin for milliseconds after each of its operations, and would take the cores from any others.
// So the core borrows them, from the runtime that torch has loaded: linking a second one aborts on some systems.
#include "common/threads.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <string>
#include <system_error>
#include <thread>

namespace pulsar {
namespace {

using Parallel = void (*)(void (*body)(void*), void* argument, unsigned threads, unsigned flags);

// Whether this process was forked and has not started a program since. Linux tells in the ninth field.
bool is_a_fork() {
  constexpr unsigned kForkedWithoutExec = 0x40;
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  unsigned flags = 0;
  std::sscanf(status.c_str() + (status.rfind(')') + 1), "%*s %*s %*s %*s %*s %*s %u", &flags);
  return flags & kForkedWithoutExec;
}

const pid_t kFirstProcess = is_a_fork() ? 0 : getpid();

// Null without such a runtime, and after a fork, which its threads do not survive.
Parallel openmp_parallel() {
  static const auto found = reinterpret_cast<Parallel>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  return getpid() == kFirstProcess ? found : nullptr;
}

struct Crew {
  int workers;
  const std::function<void(int)>& work;
  std::atomic<int> arrived{0};

  static void join(void* argument) {
    Crew& crew = *static_cast<Crew*>(argument);
    if (const int worker = crew.arrived++; worker < crew.workers) crew.work(worker);
  }
};

}  // namespace

void run_workers(const Cpu& cpu, int workers, const std::function<void(int)>& work) {
  if (workers <= 1) return work(0);
  Crew crew{workers, work};
  // Asking for fewer than torch does would make the runtime end the others.
  if (const Parallel parallel = openmp_parallel()) return parallel(Crew::join, &crew, cpu.threads, 0);

  std::vector<std::thread> threads;
  try {
    while (int(threads.size()) + 1 < workers) threads.emplace_back(Crew::join, &crew);
  } catch (const std::system_error&) {  // those that did start share the work
  }
  Crew::join(&crew);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace pulsar
