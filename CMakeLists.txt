cmake_minimum_required(VERSION 3.24)
project(pulsar_app LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)
include(cmake/cuda.cmake)

set(NATIVE ${PROJECT_SOURCE_DIR}/pulsar_app/native)
file(GLOB_RECURSE HOST_SOURCES CONFIGURE_DEPENDS ${NATIVE}/*.cpp)
file(GLOB_RECURSE SIMD_SOURCES CONFIGURE_DEPENDS ${NATIVE}/*_simd.cpp)
file(GLOB_RECURSE CUDA_SOURCES CONFIGURE_DEPENDS ${NATIVE}/*.cu)

include_directories(${NATIVE})
# Without contraction, forward and backward round alike and so agree on which rays hit.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wno-psabi;-fno-math-errno;-ffp-contract=off>")

# The core carries a digest of its sources, by which an import can tell that it is stale. The digest has a file of its
# own, rewritten only when it changes, so that nothing else is compiled again.
set(DIGEST_SOURCE ${PROJECT_BINARY_DIR}/source_digest.cpp)
add_custom_target(source_digest Python::Interpreter -I ${NATIVE}/source_digest.py ${DIGEST_SOURCE} BYPRODUCTS ${DIGEST_SOURCE})

nanobind_add_module(_core STABLE_ABI NOMINSIZE ${HOST_SOURCES} ${DIGEST_SOURCE})
add_dependencies(_core source_digest)
target_link_libraries(_core PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# By default GCC copies a struct of more than four vectors through memory, in halves, which slows a blend by a third.
set_source_files_properties(${SIMD_SOURCES} PROPERTIES COMPILE_OPTIONS
                            $<$<CXX_COMPILER_ID:GNU>:--param=sra-max-scalarization-size-Ospeed=2048>)

# Every *_simd.cpp is compiled again for each instruction set that common/isa.h can choose at run time.
function(add_instruction_set name)
  if(SIMD_SOURCES)
    add_library(${name} OBJECT ${SIMD_SOURCES})
    target_compile_options(${name} PRIVATE ${ARGN})
    target_compile_definitions(${name} PRIVATE PULSAR_ISA=${name})
    target_link_libraries(_core PRIVATE ${name})
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(_core PRIVATE PULSAR_X86)
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
endif()

if(PULSAR_CUDA)
  target_sources(_core PRIVATE ${CUDA_SOURCES})
  target_compile_definitions(_core PRIVATE PULSAR_CUDA)
  target_compile_options(_core PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xfatbin=-compress-all>")
  set_target_properties(_core PROPERTIES CUDA_RUNTIME_LIBRARY Static)
elseif(DEFINED ENV{PULSAR_CPU_ONLY_REASON})
  # Installers hide a build's output, so the package keeps the reason to tell it when it matters.
  file(WRITE ${PROJECT_BINARY_DIR}/cpu-only.txt "$ENV{PULSAR_CPU_ONLY_REASON}")
  install(FILES ${PROJECT_BINARY_DIR}/cpu-only.txt DESTINATION pulsar_app/native)
endif()

install(TARGETS _core LIBRARY DESTINATION pulsar_app/native)
# For the demo of pulsar-fit, with its credit.
install(FILES scenes/bunny.ply scenes/README.md DESTINATION pulsar_app/scenes)
