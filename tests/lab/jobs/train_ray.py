"""train_ray.py HEAD_ADDRESS NODES: one Ray actor a node, in a PyTorch group whose variables are set in code, as Ray Train does."""
import os
import sys
import time

import ray


@ray.remote(num_cpus=1)
class Worker:
    def train(self, rank: int, world_size: int, head: str) -> None:
        # Only the actors load PyTorch and NCCL.
        from torch.distributed import init_process_group
        from train import fit

        os.environ.update(RANK=str(rank), WORLD_SIZE=str(world_size), MASTER_ADDR=head, MASTER_PORT="29530")
        init_process_group("gloo")
        fit()


def main(head: str, nodes: int) -> None:
    ray.init(f"{head}:6379", _node_ip_address=head)
    while len(ray.nodes()) < nodes:
        time.sleep(1)
    others = sorted({node["NodeManagerAddress"] for node in ray.nodes()} - {head})
    workers = [Worker.options(resources={f"node:{address}": 0.01}).remote() for address in [head, *others]]
    ray.get([worker.train.remote(rank, nodes, head) for rank, worker in enumerate(workers)])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
