"""A small data-parallel PyTorch job on the CPU, which trains until it is stopped.

It needs MASTER_ADDR and MASTER_PORT, and takes its rank from torchrun, mpirun or srun, or hands out ranks itself with --spawn.
"""
import argparse
import os
import time

import torch
import torch.distributed as dist
import truth
from setproctitle import setproctitle
from torch.utils.data import DataLoader, TensorDataset

# The variables that hold the rank and the world's size. A launcher comes before those that may have started it.
LAUNCHERS = [("RANK", "WORLD_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("SLURM_PROCID", "SLURM_NTASKS")]


def fit(loaders: int = 0) -> None:
    """Trains a tiny model in the process group that the caller has joined."""
    model = torch.nn.Linear(16, 1, bias=False)
    samples = DataLoader(TensorDataset(torch.randn(64, 16)), batch_size=4, num_workers=loaders, persistent_workers=loaders > 0)
    has_reported = False
    while True:
        for (batch,) in samples:
            model.zero_grad()
            model(batch).square().mean().backward()
            dist.all_reduce(model.weight.grad)
            model.weight.data -= 0.01 * model.weight.grad
            if not has_reported:
                truth.write(dist.get_rank(), {"torch": torch.__version__}, loaders)
                has_reported = True
            time.sleep(1)


def rank_and_world_size() -> tuple[int, int]:
    for rank, size in LAUNCHERS:
        if rank in os.environ:
            return int(os.environ[rank]), int(os.environ[size])
    raise SystemExit("train.py has no rank: start it with torchrun, mpirun or srun, or pass --spawn")


def train(arguments: argparse.Namespace) -> None:
    rank, world_size = rank_and_world_size()
    if arguments.title:
        setproctitle(arguments.title)
    dist.init_process_group("gloo", rank=rank, world_size=world_size)
    fit(arguments.loaders)


def train_spawned(local_rank: int, arguments: argparse.Namespace) -> None:
    os.environ["LOCAL_RANK"] = str(local_rank)
    os.environ["RANK"] = str(int(os.environ["NODE_RANK"]) * arguments.spawn + local_rank)
    os.environ["WORLD_SIZE"] = str(int(os.environ["NNODES"]) * arguments.spawn)
    train(arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loaders", type=int, default=0, help="data loader processes of each rank: forked, or with --spawn spawned")
    parser.add_argument("--title", help="a process title, which overwrites the environment that /proc shows")
    parser.add_argument("--spawn", type=int, help="start this many ranks with mp.spawn; needs NODE_RANK and NNODES")
    arguments = parser.parse_args()
    if arguments.spawn:
        torch.multiprocessing.spawn(train_spawned, (arguments,), arguments.spawn)
    else:
        train(arguments)


if __name__ == "__main__":
    main()
