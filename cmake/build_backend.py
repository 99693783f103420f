"""The build backend: scikit-build-core, given the CUDA compiler that cuda_compiler.py chooses."""

import os
import sys
from typing import Any

import cuda_compiler
from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

Settings = dict[str, Any] | None


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    return build.get_requires_for_build_wheel(config_settings) + cuda_compiler.requirements()


def get_requires_for_build_editable(config_settings: Settings = None) -> list[str]:
    return build.get_requires_for_build_editable(config_settings) + cuda_compiler.requirements()


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    _hand_compiler_to_cmake()
    return build.build_wheel(wheel_directory, config_settings, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    _hand_compiler_to_cmake()
    return build.build_editable(wheel_directory, config_settings, metadata_directory)


def _hand_compiler_to_cmake() -> None:
    match cuda_compiler.choose():
        case cuda_compiler.CpuOnly(reason):
            print(f"warning: building pulsar_app for the CPU only: {reason}", file=sys.stderr, flush=True)
            os.environ.update(PULSAR_CUDA="0", PULSAR_CPU_ONLY_REASON=reason)
        case cuda_compiler.Toolkit(nvcc):
            os.environ.update(PULSAR_CUDA="1", CUDACXX=nvcc)
        case cuda_compiler.Packages() as packages:
            folder = packages.folder()
            # nvcc looks for its libraries in lib64, and the packages keep them in lib.
            libraries = os.pathsep.join(filter(None, [str(folder / "lib"), os.environ.get("LIBRARY_PATH")]))
            os.environ.update(PULSAR_CUDA="1", CUDACXX=str(folder / "bin" / "nvcc"), LIBRARY_PATH=libraries)
