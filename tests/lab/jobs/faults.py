"""Faults that a test gives to a running rank, by a word in /run/job/fault-RANK or /run/job/fault-all."""
import os
import time
from pathlib import Path

FOLDER = Path("/run/job")


def wish(rank: int) -> str:
    for name in (rank, "all"):
        try:
            return (FOLDER / f"fault-{name}").read_text().strip()
        except FileNotFoundError:
            pass
    return ""


def before_joining(rank: int) -> None:
    (FOLDER / f"pid-{rank}").write_text(str(os.getpid()))
    while wish(rank) == "late":
        time.sleep(1)


def before_step(rank: int, step: int) -> None:
    """Notes the step, so that a test can see the job stand still and go on."""
    (FOLDER / f"step-{rank}").write_text(str(step))
    while wish(rank) == "sleep":
        time.sleep(1)
    while wish(rank) == "spin":
        sum(range(10**6))
    if wish(rank) == "raise":
        raise ValueError("bad sample in shard 7 of https://reader:hunter2@store.test/shards")
    if wish(rank) == "slow":
        time.sleep(5)
    if wish(rank) == "evaluate":
        end = time.monotonic() + 5
        while time.monotonic() < end:
            sum(range(10**6))
