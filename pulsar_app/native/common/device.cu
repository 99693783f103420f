#include <dlfcn.h>

#include "common/cuda.cuh"

namespace pulsar {
namespace {

__global__ void probe() {}

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

// The core does not link the driver, so that it also loads on a machine without one.
template <class Function>
Function* driver_function(const char* name) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  void* found = driver ? dlsym(driver, name) : nullptr;
  if (!found) throw std::runtime_error("no NVIDIA driver was found");
  return reinterpret_cast<Function*>(found);
}

}  // namespace

// cudaSetDevice opens a context, so going back with it would take memory on GPU 0 in a program that never uses that
// GPU. The driver's own functions can go back to having none.
CudaScope::CudaScope(const Cuda& cuda) {
  static const auto get_context = driver_function<int(void**)>("cuCtxGetCurrent");
  if (get_context(&previous_) != 0) previous_ = nullptr;  // the driver has not been started yet
  int index = -1;
  if (previous_) check(cudaGetDevice(&index));
  switched_ = index != cuda.index;
  if (switched_) check(cudaSetDevice(cuda.index));
}

CudaScope::~CudaScope() {
  static const auto set_context = driver_function<int(void*)>("cuCtxSetCurrent");
  if (switched_) set_context(previous_);
}

bool can_overlap_kernels() {
  constexpr int kFirstInGraphs = 12030, kHopper = 90;
  int driver;
  cudaFuncAttributes attributes;
  check(cudaDriverGetVersion(&driver));
  check(cudaFuncGetAttributes(&attributes, probe));
  return minimum(driver, CUDART_VERSION) >= kFirstInGraphs && attributes.ptxVersion >= kHopper;
}

std::string cuda_problem(int index) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return "no NVIDIA driver was found; install one, or use the CPU";
  if (driver / 1000 < CUDART_VERSION / 1000) {
    return "the NVIDIA driver supports CUDA " + version_text(driver) + " and the kernels were built with CUDA " +
           version_text(CUDART_VERSION) + "; update the driver, or reinstall pulsar_app with an older CUDA toolkit";
  }
  try {
    const CudaScope scope({index, nullptr});
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, probe));
  } catch (const std::runtime_error& error) {
    return std::string(error.what()) + "; update the driver, or reinstall pulsar_app with CUDAARCHS=native";
  }
  return "";
}

}  // namespace pulsar
