"""What a rank says of itself, for the tests to compare with what goldiff says of it."""
import ctypes
import json
import os
import socket
from pathlib import Path

FOLDER = Path("/run/job/truth")

# The CUDA builds of PyTorch and JAX load NCCL in every process that uses them. The lab's CPU builds do not, so this module does.
NCCL = ctypes.CDLL("libnccl.so.2")


def nccl_version() -> str:
    code = ctypes.c_int()
    NCCL.ncclGetVersion(ctypes.byref(code))
    return f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"


def write(rank: int, packages: dict[str, str], loaders: int = 0) -> None:
    """Call this after the first collective: a record then proves that the whole job is up."""
    record = {"node": socket.gethostname(), "pid": os.getpid(), "rank": rank, "loaders": loaders,
              "nccl": nccl_version(), "packages": packages, "environment": dict(os.environ)}
    FOLDER.mkdir(parents=True, exist_ok=True)
    unfinished = FOLDER / f"{rank}.part"
    unfinished.write_text(json.dumps(record) + "\n")
    unfinished.rename(FOLDER / f"{rank}.json")
