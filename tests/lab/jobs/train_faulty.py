"""A PyTorch job under DistributedDataParallel, with a data loader, that takes the faults of faults.py.

It adds three: "loader" blocks the loader on a pipe, "barrier" enters another collective, and under "spin-wait" a rank
waits for its collectives by spinning. That is a stand-in for NCCL, whose ranks spin where Gloo's sleep.
"""
import os
import threading
import time
from pathlib import Path

import faults
import torch
import torch.distributed as dist
import truth
from torch.utils.data import DataLoader, Dataset


class Samples(Dataset):
    def __init__(self, rank: int) -> None:
        self.rank = rank

    def __len__(self) -> int:
        return 10**6

    def __getitem__(self, index: int) -> torch.Tensor:
        if faults.wish(self.rank) == "loader":
            (faults.FOLDER / "shard").read_bytes()
        return torch.randn(16)


def reduce(loss: torch.Tensor, spins: bool) -> None:
    work = dist.all_reduce(loss, async_op=True)
    while spins and not work.is_completed():
        os.sched_yield()
    work.wait()


def dump_on_request(rank: int) -> None:
    """Writes the Flight Recorder's dump where NCCL's watchdog would, which Gloo lacks."""
    request = faults.FOLDER / f"dump-{rank}"
    os.mkfifo(request)
    request.read_bytes()
    Path(f"/tmp/nccl_trace_rank_{rank}").write_bytes(torch._C._distributed_c10d._dump_fr_trace())


def main() -> None:
    rank = int(os.environ.get("RANK") or os.environ["SLURM_PROCID"])
    faults.before_joining(rank)
    dist.init_process_group("gloo", rank=rank, world_size=int(os.environ.get("WORLD_SIZE") or os.environ["SLURM_NTASKS"]))
    threading.Thread(target=dump_on_request, args=(rank,), daemon=True).start()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1))
    for step, batch in enumerate(DataLoader(Samples(rank), num_workers=1)):
        faults.before_step(rank, step)
        if faults.wish(rank) == "barrier":
            dist.barrier()
        else:
            reduce(batch.sum(), faults.wish(rank) == "spin-wait")
        model(batch).square().mean().backward()
        if step == 0:
            truth.write(rank, {"torch": torch.__version__}, 1)
        time.sleep(0.1)


if __name__ == "__main__":
    main()
