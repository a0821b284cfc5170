"""soak.py MINUTES: runs --watch and the screen under churn, outages and a hung mount, and prints what they hold each minute.

It fails if the last report differs from a fresh one, or if an amount stays higher through the last third of the run than it ever was in
the first. Run it under `lab run`, with goldiff on the PATH. No folder of the PATH may lie under /tmp, which is the mount that hangs.
"""
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from screen import Screen
from timing import GOLDEN, LAB, WORK, sh

STATE = Path(os.environ["KUBECONFIG"]).parent
FLAGS = f"--orchestrator k8s,slurm {GOLDEN} --refresh 5 --timeout 9"


def on(node: str, script: str) -> str:
    return subprocess.check_output([LAB, "on", node, "bash", "-ec", script], text=True).strip()


def churn() -> Iterator[None]:
    sh("kubectl -n research delete pods -l job-name=llama --field-selector spec.nodeName=mega-1 --wait=false")
    yield


def api_outage() -> Iterator[None]:
    sh(f"kill -KILL {(STATE / 'apiserver.pid').read_text()}")
    yield
    sh(f"{LAB} revive apiserver")


def network_outage() -> Iterator[None]:
    sh("ip link set mega-1 down; ip link set hpc-1 down")
    yield
    sh("ip link set mega-1 up; ip link set hpc-1 up")


def hung_mount() -> Iterator[None]:
    server = Path("tests/lab/hung_mount.py").read_text()
    pid = on("hpc-1", f"cat >/run/hung_mount.py <<'END'\n{server}END\n"
             "/opt/software/torch/bin/python3 /run/hung_mount.py /tmp unkillable >/dev/null 2>&1 </dev/null & echo $!")
    yield
    on("hpc-1", f"kill {pid}")


def hung_driver() -> Iterator[None]:
    on("hpc-1", "touch /run/nvidia-smi-hangs")
    yield
    on("hpc-1", "rm /run/nvidia-smi-hangs")


def held_by(name: str, pid: int) -> dict[str, int]:
    process = Path(f"/proc/{pid}")
    return {f"{name} MB": int((process / "status").read_text().split("VmRSS:")[1].split()[0]) >> 10,
            f"{name} descriptors": len(list((process / "fd").iterdir())),
            f"{name} children": sum(len(path.read_text().split()) for path in process.glob("task/*/children"))}


def held_on(node: str) -> dict[str, int]:
    """The memory is that of every process but the container runtime's and the kubelet, whose caches grow with the pods' churn."""
    megabytes, descriptors, processes = on(node, """
        cat /proc/[0-9]*/status 2>/dev/null | awk '/^Name:/ { name = $2 } /^VmRSS:/ && name !~ /kubelet|containerd/ { sum += $2 } END { print int(sum / 1024) }'
        echo /proc/[0-9]*/fd/* | wc -w
        echo /proc/[0-9]* | wc -w""").split()
    return {f"{node} MB": int(megabytes), f"{node} descriptors": int(descriptors), f"{node} processes": int(processes)}


def risen(minutes: list[dict[str, int]]) -> list[str]:
    third = len(minutes) // 3
    first, last = minutes[:third], minutes[-third:]
    return [name for name in minutes[0] if min(held[name] for held in last) > max(held[name] for held in first)]


def verdict(report: str) -> list[list[str]]:
    parsed = json.loads(report)
    return [[f"{node['name']} {node['status']}" for node in parsed["nodes"]], [finding["id"] for finding in parsed["findings"]], parsed["gaps"]]


if __name__ == "__main__":
    os.environ["XDG_STATE_HOME"] = str(WORK)
    watch = subprocess.Popen(f"goldiff --watch --out {WORK}/last.json --out {WORK}/last.prom {FLAGS}".split())
    screen = Screen(f"goldiff {FLAGS}")
    try:
        faults = [churn, api_outage, hung_mount, network_outage, hung_driver]
        minutes = []
        for minute in range(int(sys.argv[1])):
            fault = faults[minute % len(faults)]
            for _ in fault():
                screen.press("1234"[minute % 4]).idle(25)
            screen.idle(35)
            minutes.append(held_by("watch", watch.pid) | held_by("screen", screen.child.pid) | held_on("mega-1") | held_on("hpc-1"))
            print(time.strftime("%T"), fault.__name__, json.dumps(minutes[-1]), flush=True)
        screen.idle(60)
        last, fresh = verdict((WORK / "last.json").read_text()), verdict(sh(f"goldiff --json {FLAGS} || true"))
        assert last == fresh, f"{last}\n{fresh}"
        print("the last report equals a fresh one")
        assert not risen(minutes), risen(minutes)
        print("nothing has risen for good")
    finally:
        watch.terminate()
        screen.close()
