// Where an operation runs. Each operation has one overload for Cpu and one for Cuda.
#pragma once

#include <cstdint>
#include <string>

#include "common/isa.h"

struct CUstream_st;

namespace pulsar {

struct Cpu {
  int threads;
  Isa isa;
};

struct Cuda {
  int index;
  CUstream_st* stream;
};

// Makes a GPU current for this thread, and restores the one before.
class CudaScope {
 public:
  explicit CudaScope(const Cuda& cuda);
  CudaScope(const CudaScope&) = delete;
  ~CudaScope();

 private:
  int previous_, current_;
};

// Why the kernels cannot run on this GPU, or nothing if they can.
std::string cuda_problem(int index);

}  // namespace pulsar
