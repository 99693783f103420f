#include "common/cuda.cuh"

namespace pulsar {
namespace {

__global__ void probe() {}

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

}  // namespace

CudaScope::CudaScope(const Cuda& cuda) : current_(cuda.index) {
  check(cudaGetDevice(&previous_));
  if (previous_ != current_) check(cudaSetDevice(current_));
}

CudaScope::~CudaScope() {
  if (previous_ != current_) cudaSetDevice(previous_);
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
