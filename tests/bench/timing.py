"""What every part of the benchmark times and prints with."""
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

SCRATCH = tempfile.TemporaryDirectory()
WORK = Path(SCRATCH.name)
ROUNDS = int(os.environ.get("ROUNDS", "3"))
LAB = os.environ["LAB"]
GOLDEN = "--golden tests/lab/golden"


def sh(command: str) -> str:
    return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout


def row(work: str, measured: str) -> None:
    print(f"| {work} | {measured} |", flush=True)


def timed(command: str, is_done: Callable[[str], bool]) -> float:
    start = time.perf_counter()
    output = sh(command)
    seconds = time.perf_counter() - start
    assert is_done(output), f"{command} did not do its work: {output[:2000]}"
    return seconds


def medians(*trials: Callable[[], float]) -> list[float]:
    """In turns, so that a slow minute slows every side."""
    return [statistics.median(side) for side in zip(*([trial() for trial in trials] for _ in range(ROUNDS)), strict=True)]


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """The median of the rounds' ratios, and their range."""
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
