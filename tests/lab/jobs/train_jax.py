"""A small jax.distributed job on the CPU, which runs until it is stopped. Under Slurm it needs no argument and no variable."""
import argparse
import itertools
import os
import time

import faults
import jax
import jaxlib
import numpy
import truth
from jax.experimental.multihost_utils import process_allgather


def main() -> None:
    # JAX reads JAX_COORDINATOR_ADDRESS itself, but the other two variables count only because the program passes them on.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coordinator")
    parser.add_argument("--processes", type=int, default=os.environ.get("JAX_NUM_PROCESSES"))
    parser.add_argument("--id", type=int, default=os.environ.get("JAX_PROCESS_ID"))
    arguments = parser.parse_args()
    faults.before_joining(arguments.id)
    jax.distributed.initialize(arguments.coordinator, arguments.processes, arguments.id)
    process_allgather(numpy.ones(4))
    truth.write(jax.process_index(), {"jax": jax.__version__, "jaxlib": jaxlib.__version__})
    for step in itertools.count():
        faults.before_step(jax.process_index(), step)
        process_allgather(numpy.ones(4))
        time.sleep(0.2)


if __name__ == "__main__":
    main()
