"""The benchmark's parts on large saved reports, each made of copies of one lab node."""
import json
import resource
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from screen import Screen
from timing import GOLDEN, LAB, WORK, medians, row, sh, timed

Json = dict[str, Any]
Changes = dict[str, str]


def with_values(holder: Json, changes: Changes) -> Json:
    changed = {key: {"state": "present", "value": value, "source": "/proc/PID/environ"} for key, value in changes.items()}
    return holder | {"facts": holder["facts"] | changed}


def save(report: Json, nodes: list[Json], jobs: list[Json]) -> Path:
    path = WORK / f"{len(nodes)}.json"
    path.write_text(json.dumps(report | {"findings": [], "causes": [], "nodes": nodes, "jobs": jobs}, separators=(",", ":")))
    return path


@cache
def llama() -> Json:
    return json.loads(sh(f"goldiff --json --job llama -w mega-0 --fail-on never {GOLDEN}"))


def pods(count: int, job_size: int, a_node: int = 1, of_host: Callable[[int], Changes] = lambda _: {},
         of_rank: Callable[[int], Changes] = lambda _: {}, has_own_type: bool = False) -> Path:
    """`count` pods of one rank each."""
    (model,), (job,) = llama()["nodes"], llama()["jobs"]
    nodes = [with_values(model, of_host(number)) | {"name": f"wide-{number}", "workloads": []} for number in range(count // a_node)]
    jobs = [job | {"id": f"research/job-{number}", "name": f"job-{number}", "members": [], "size": job_size, "counts": {"running": job_size},
                   "launch": job["launch"] | {"parallelism": job_size, "completions": job_size}} for number in range(count // job_size)]
    for number in range(count):
        node, own_job, rank = nodes[number // a_node], jobs[number // job_size], number % job_size
        numbers = {"env.RANK": str(rank), "env.JOB_COMPLETION_INDEX": str(rank), "env.WORLD_SIZE": str(job_size), "job.nodes": str(job_size)}
        pod = with_values(model["workloads"][0], numbers | of_rank(number)) | {"name": f"pod-{number}", "job": own_job["id"], "rank": rank}
        node["workloads"].append(pod | {"processes": [process | {"rank": rank} for process in pod["processes"]]})
        own_job["members"].append({"name": pod["name"], "node": node["name"], "rank": rank, "state": "running", "reason": None})
        if has_own_type:
            node["machine_type"] = f"type-{number}"
    return save(llama(), nodes, jobs)


def one_in(many: int) -> Callable[[int], Changes]:
    return lambda number: {"env.NCCL_BUFFSIZE": "4194304"} if number % many == 1 else {}


def one_job(ranks: int) -> Path:
    return pods(ranks, ranks, a_node=8, of_rank=one_in(100))


SHAPES: dict[str, tuple[int, Callable[[int], Path]]] = {
    "equal nodes": (500, lambda count: pods(count, count)),
    "nodes that all differ": (500, lambda count: pods(count, count, of_host=lambda number: {"os.build": str(number)},
                                                      of_rank=lambda number: {"env.NCCL_NOTE": f"v{number * 7919}"})),
    "faulty jobs": (200, lambda count: pods(2 * count, 2, of_rank=one_in(2))),
    "ranks of one job": (1600, one_job),
    "ranks with a variable of their own": (200, lambda count: pods(count, count, of_rank=lambda number: {f"env.NCCL_V{number}": "1"})),
    "machine types": (500, lambda count: pods(count, count, has_own_type=True)),
}


def cpu_seconds(path: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    timed(f"goldiff --from {path} {GOLDEN} --fail-on never --once", lambda output: output.startswith("# goldiff"))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def growth() -> None:
    for shape, (count, make) in SHAPES.items():
        small, large = make(count), make(10 * count)
        few, many = medians(lambda path=small: cpu_seconds(path), lambda path=large: cpu_seconds(path))
        row(f"{10 * count:,} {shape}, against a tenth", f"{many:.2f} s of CPU: {many / few:.1f} times")


def judge_nodes(count: int) -> Path:
    """Nodes with a pod each, in jobs of 500. One node in a thousand has an odd rank."""
    path = pods(count, 500, of_rank=one_in(1000))
    command = f"goldiff --from {path} {GOLDEN} --fail-on never"
    markdown, as_json = medians(lambda: timed(f"{command} --once", lambda output: "wide-1001" in output),
                                lambda: timed(f"{command} --json | wc -c", lambda size: int(size) > path.stat().st_size / 2))
    row(f"Judging a saved report of {count:,} nodes ({path.stat().st_size >> 20} MiB)", f"{markdown:.2f} s to Markdown, {as_json:.2f} s to JSON")
    return path


def judge() -> None:
    screen = Screen(f"goldiff --from {judge_nodes(5000)} {GOLDEN}")
    screen.until("wide-")
    row("Key to frame, 5,000 saved nodes", f"{screen.key_milliseconds('wide-'):.1f} ms at the 99th percentile")
    screen.close()
    judge_nodes(50000).unlink()


def large_job() -> None:
    path = one_job(16000)
    # A child's peak counts its parent's memory, so a small process starts goldiff.
    peak = "import os, subprocess, sys; print(os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)[2].ru_maxrss)"
    kilobytes = subprocess.check_output([sys.executable, "-c", peak, *f"goldiff --from {path} {GOLDEN} -o csv".split()])
    row(f"CSV of 16,000 ranks (a report of {path.stat().st_size >> 20} MiB)", f"{int(kilobytes) >> 10} MB at the peak")

    screen = Screen(f"goldiff --from {path} {GOLDEN}")
    screen.until("wide-")
    slowest = {}
    for view, keys in {"Fleet": "1f", "a node": "1j\r", "Causes": "2", "Jobs": "3", "the job": "3\r", "its ranks unfolded": "f"}.items():
        for key in keys:
            screen.press(key).idle(1)
        slowest[view] = screen.key_milliseconds(".")
    screen.close()
    row("Key to frame, one job of 16,000 ranks", ", ".join(f"{view} {milliseconds:.1f} ms" for view, milliseconds in slowest.items()))


def dense() -> None:
    """Nodes with 8 GPUs, 8 ports and 8 ranks each, in jobs of 500."""
    start = "env -i MASTER_ADDR=box-0 MASTER_PORT=1 NODE_RANK=0 WORLD_SIZE=4000 TRAIN_WORKERS=8 /usr/local/bin/train"
    leader = sh(f"{LAB} on box-0 sh -c 'setsid {start} >/tmp/train.log 2>&1 </dev/null & echo $!; sleep 2'").strip()
    report = json.loads(sh("goldiff --json --orchestrator hosts -w box-0 --fail-on never"))
    sh(f"{LAB} on box-0 bash -c 'kill -- -{leader}'")
    (model,), (job,) = report["nodes"], report["jobs"]
    (workload,) = model["workloads"]
    assert len(model["devices"]) == 16 and len(workload["processes"]) == 9

    def node(number: int) -> Json:
        first = number % 500 * 8
        processes = [process if process["rank"] is None else
                     with_values(process, {"env.RANK": str(first + process["rank"])}) | {"rank": first + process["rank"]}
                     for process in workload["processes"]]
        address = f"10.77.{number // 250}.{number % 250 + 1}"
        own = with_values(workload, {"net.addresses": f"lo=127.0.0.1/8,eth0={address}/16", "net.hostname_addresses": address,
                                     "env.NODE_RANK": str(number % 500), "env.RANK": " | ".join(str(first + local) for local in range(8))})
        host = with_values(model, {"os.build": "odd"} if number == 999 else {})
        return host | {"name": f"wide-{number}", "workloads": [own | {"job": f"process:wide-{number // 500}:1", "rank": first, "processes": processes}]}
    path = save(report, [node(number) for number in range(5000)],
                [job | {"id": f"process:wide-{number}:1", "members": []} for number in range(10)])
    command = f"goldiff --from {path} --fail-on never"
    jq, markdown, as_json = medians(lambda: timed(f"jq '.nodes | length' {path}", lambda count: int(count) == 5000),
                                    lambda: timed(f"{command} --once", lambda output: "drift on wide-999 (1 cause)" in output),
                                    lambda: timed(f"{command} --json | wc -c", lambda size: int(size) > path.stat().st_size / 2))
    row(f"A saved report of 5,000 nodes with 8 GPUs, ports and ranks ({path.stat().st_size >> 20} MiB)",
        f"{markdown:.2f} s to Markdown, {as_json:.2f} s to JSON; `jq` parses it in {jq:.2f} s")
