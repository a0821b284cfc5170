"""train_spawn.py HEAD NODE_RANK NODES: an mp.spawn job whose ranks and rendezvous are set in code, where /proc cannot show them."""
import os
import sys

import torch
import torch.distributed as dist
from train import fit

RANKS_A_NODE = 2


def work(local_rank: int, head: str, node_rank: int, nodes: int) -> None:
    os.environ.update(MASTER_ADDR=head, MASTER_PORT="29512")
    dist.init_process_group("gloo", rank=node_rank * RANKS_A_NODE + local_rank, world_size=nodes * RANKS_A_NODE)
    fit()


if __name__ == "__main__":
    torch.multiprocessing.spawn(work, (sys.argv[1], int(sys.argv[2]), int(sys.argv[3])), RANKS_A_NODE)
