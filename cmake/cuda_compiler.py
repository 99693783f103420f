"""Chooses the CUDA compiler: an installed toolkit, else NVIDIA's packages from PyPI, else none.

Run as a script, it prints the packages that the build needs.
"""

import ctypes
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

Version = tuple[int, int]

OLDEST_TOOLKIT = (12, 0)
OLDEST_PACKAGES = (13, 0)  # the packages of CUDA 12 hold no nvcc
NEWEST_PACKAGES = (13, 5)
USUAL_TOOLKIT = "/usr/local/cuda"


@dataclass(frozen=True)
class Toolkit:
    nvcc: str


@dataclass(frozen=True)
class Packages:
    version: Version

    @property
    def requirement(self) -> str:
        return f"cuda-toolkit[cccl,crt,cudart,nvcc,nvvm]=={_text(self.version)}.*"

    def folder(self) -> Path:
        try:
            package = importlib.metadata.distribution("nvidia-cuda-nvcc")
        except importlib.metadata.PackageNotFoundError:
            sys.exit(
                f"No CUDA compiler was found. Install '{self.requirement}', or set PULSAR_CUDA=0 for the CPU only."
            )
        return Path(str(package.locate_file(f"nvidia/cu{self.version[0]}"))).resolve()


@dataclass(frozen=True)
class CpuOnly:
    reason: str


def choose() -> Toolkit | Packages | CpuOnly:
    setting = os.environ.get("PULSAR_CUDA", "")
    if setting not in ("", "0", "1"):
        sys.exit(f"PULSAR_CUDA must be 0, 1 or unset, got {setting!r}")
    if setting == "0":
        return CpuOnly("PULSAR_CUDA=0")
    if named := os.environ.get("CUDACXX"):
        return Toolkit(named)
    driver = driver_version()
    for nvcc in _installed_compilers():
        version = _compiler_version(nvcc)
        # A driver runs the kernels of any toolkit up to its own major version.
        if version >= OLDEST_TOOLKIT and (driver is None or version[0] <= driver[0]):
            return Toolkit(nvcc)
    if driver is None:
        return Packages(OLDEST_PACKAGES) if setting else CpuOnly("no NVIDIA driver or CUDA toolkit was found")
    if driver >= OLDEST_PACKAGES:
        return Packages(min(driver, NEWEST_PACKAGES))
    reason = (
        f"the NVIDIA driver supports CUDA {_text(driver)}, which is too old for the compiler on PyPI "
        f"({_text(OLDEST_PACKAGES)}), and no CUDA {OLDEST_TOOLKIT[0]} toolkit that it can run was found"
    )
    if setting:
        sys.exit(f"PULSAR_CUDA=1, but {reason}. Install a CUDA toolkit or update the driver.")
    return CpuOnly(reason)


def requirements() -> list[str]:
    compiler = choose()
    return [compiler.requirement] if isinstance(compiler, Packages) else []


def driver_version() -> Version | None:
    """The newest CUDA that the NVIDIA driver supports, or None without a driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return (version.value // 1000, version.value % 1000 // 10) if version.value else None


def _installed_compilers() -> list[str]:
    homes = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"))
    places = [*(f"{home}/bin/nvcc" for home in homes if home), "nvcc", f"{USUAL_TOOLKIT}/bin/nvcc"]
    return [nvcc for place in places if (nvcc := shutil.which(place))]


def _compiler_version(nvcc: str) -> Version:
    release = re.search(
        r"release (\d+)\.(\d+)", subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    )
    return (int(release[1]), int(release[2])) if release else (0, 0)


def _text(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


if __name__ == "__main__":
    print(*requirements(), sep="\n")
