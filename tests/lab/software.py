"""The third-party programs and libraries that the lab runs, installed once outside the checkout."""
import fcntl
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("LAB_CACHE", "/var/tmp/gpulab-cache"))
NCCL_OLD, NCCL_NEW, NCCL_LATEST = "2.21.5", "2.26.2", "2.32.7"
KUBERNETES = CACHE / "kubernetes"
PROMETHEUS, MATURIN = CACHE / "prometheus", CACHE / "maturin"
TORCH, JAX, RAY = CACHE / "torch", CACHE / "jax", CACHE / "ray"


@dataclass
class Package:
    folder: Path
    recipe: str  # A shell script that makes the folder.


def wheels(folder: str, requirements: str) -> Package:
    return Package(CACHE / folder, f"python3 -m pip install --no-deps --target {CACHE / folder} {requirements}")


def conda(folder: Path, specs: str) -> str:
    return f"micromamba create -y -p {folder} -c conda-forge {specs}"


def byte_compile(folder: Path) -> str:
    """Without compiled modules, every node compiles them again into its own memory."""
    # PyTorch ships a test module in the syntax of a later Python.
    return f"{TORCH}/bin/python -m compileall -q -j 0 -x '/py3[0-9]+_' {folder}"


def uv_environment(folder: Path, requirements: str, options: str = "") -> Package:
    """A virtualenv on PyTorch's Python, whose files are symbolic links into uv's cache."""
    uv = f"{TORCH}/bin/uv --cache-dir {folder}/uv-cache"
    return Package(folder, f"""
        {uv} venv --python {TORCH}/bin/python {options} {folder}/venv
        {uv} pip install --python {folder}/venv --link-mode symlink {requirements}
        {byte_compile(folder / "venv")}""")


def packages(with_ray: bool) -> list[Package]:
    torch = "python=3.12 pytorch-cpu=2.13.0 'libblas=*=*openblas' numpy=2.5 setproctitle=1.3.7 openmpi=5.0 uv=0.12"
    always = [
        wheels(f"nccl-{NCCL_OLD}", f"nvidia-nccl-cu12=={NCCL_OLD} nvidia-cuda-runtime-cu12==12.4.127"),
        wheels(f"nccl-{NCCL_NEW}", f"nvidia-nccl-cu12=={NCCL_NEW}"),
        wheels(f"nccl-{NCCL_LATEST}", f"nvidia-nccl-cu12=={NCCL_LATEST}"),
        wheels("py-spy", "py-spy==0.4.4"),
        wheels(MATURIN.name, "'maturin>=1.9,<2'"),
        # Only unpacked, since installing it would start a server.
        Package(PROMETHEUS, f"""
            mkdir {PROMETHEUS} && cd {PROMETHEUS} && apt-get update
            apt-get download promtool || apt-get download prometheus
            dpkg --extract *.deb . && rm *.deb"""),
        Package(KUBERNETES, conda(KUBERNETES, "kubernetes-server kubernetes-node kubernetes-client")),
        Package(TORCH, f"{conda(TORCH, torch)}\n{byte_compile(TORCH / 'lib/python3.12')}"),
        uv_environment(JAX, "jax==0.12.1 jaxlib==0.12.1")]
    if with_ray:
        return [*always, uv_environment(RAY, "ray==2.61.0", "--system-site-packages")]
    return always


def install(with_ray: bool) -> None:
    """Makes each folder afresh unless its receipt, which is written last, holds the same recipe."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for package in packages(with_ray):
            receipt = package.folder / "lab-receipt"
            if receipt.exists() and receipt.read_text() == package.recipe:
                continue
            print(f"lab: installing {package.folder}", flush=True)
            receipt.unlink(missing_ok=True)
            shutil.rmtree(package.folder, ignore_errors=True)
            done = subprocess.run(["sh", "-ec", package.recipe], text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
            if done.returncode:
                sys.exit(f"{done.stdout}\nlab: could not install {package.folder}")
            receipt.write_text(package.recipe)
