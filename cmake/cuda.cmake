# Enables the CUDA language where a compiler is found. PULSAR_CUDA=1 insists on it and PULSAR_CUDA=0 leaves it out.

if("$ENV{PULSAR_CUDA}" STREQUAL "0")
  return()
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  if("$ENV{PULSAR_CUDA}" STREQUAL "1")
    message(FATAL_ERROR "PULSAR_CUDA=1, but no CUDA compiler was found. Put nvcc on PATH or set CUDACXX.")
  endif()
  message(WARNING "No CUDA compiler was found: building the CPU core only.")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
endif()
enable_language(CUDA)
