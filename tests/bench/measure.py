"""The benchmark's parts. Each checks that the work was done before it reports a time. Run by tests/bench/run."""
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
import tty
from collections.abc import Callable
from itertools import takewhile

from scale import dense, growth, judge, large_job
from screen import Screen
from timing import GOLDEN, LAB, ROUNDS, WORK, medians, ratio, row, sh, timed

# The small files behind a wide host's facts.
KERNEL_FILES = ["/proc/[0-9]*/comm", "/proc/self/mountinfo", "/proc/driver/nvidia/gpus/*/information",
                *(f"/sys/bus/pci/devices/*/{name}" for name in ("vendor", "class", "device", "current_link_*")),
                *(f"/sys/class/infiniband/*/{name}" for name in ("fw_ver", "board_id", "ports/*/state", "ports/*/rate", "ports/*/link_layer"))]


def floor_command() -> str:
    """What an audit of a wide host cannot do without: each program once, with no deadline, no guard and no look into a process."""
    (fields,) = re.findall(r"gpu_fields=(\S+)", (WORK / "host-probe").read_text())
    return (f"dmesg -r; nv-fabricmanager --version; cat {' '.join(KERNEL_FILES)} 2>/dev/null; "
            "head -c 2621440 /usr/lib/*/libnccl.so.2 | LC_ALL=C grep -acF ncclNetPlugin_v; nvidia-smi nvlink -s; "
            f"nvidia-smi --query-gpu=name,driver_version,vbios_version,{fields} --format=csv,noheader")


def has_read(count: int) -> Callable[[str], bool]:
    return lambda report: sum(node["complete"] for node in json.loads(report)["nodes"]) == count


def has_ended(count: int) -> Callable[[str], bool]:
    return lambda output: output.count("SECTION end") == count


def sweep_seconds(arguments: str, sweeps: int) -> float:
    """The mean time in which every node gets a new `read_at`."""
    with subprocess.Popen(f"goldiff --json --watch --refresh 0 {arguments}".split(), stdout=subprocess.PIPE) as watch:
        assert watch.stdout
        times: list[float] = []
        before: list[str | None] = []
        for line in watch.stdout:
            now, read = time.perf_counter(), [node["read_at"] for node in json.loads(line)["nodes"]]
            if all(read) and all(new != old for new, old in zip(read, before, strict=False)):
                before = read
                times.append(now)
            if len(times) > sweeps:
                break
        watch.terminate()
        watch.stdout.read()
    return (times[sweeps] - times[0]) / sweeps


def floor_sweep_seconds(count: int, sweeps: int) -> float:
    """The mean time in which shells that are open already run `floor_command` on every host."""
    def run(shells: list[subprocess.Popen[str]], command: str) -> str:
        for shell in shells:
            print(f"{{ {command}; }} 2>/dev/null; echo; echo done", file=shell.stdin, flush=True)
        return "".join(line for shell in shells for line in takewhile(lambda line: line != "done\n", shell.stdout))

    shells: list[subprocess.Popen[str]] = []
    # A default sshd starts to drop logins at 10.
    for first in range(0, count, 8):
        shells += [subprocess.Popen(["ssh", f"wide-{number}", "sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, errors="replace")
                   for number in range(first, min(first + 8, count))]
        run(shells[first:], "true")
    command, start = floor_command(), time.perf_counter()
    for _ in range(sweeps):
        assert run(shells, command).count(" W, ") == 8 * count
    seconds = time.perf_counter() - start
    for shell in shells:
        shell.communicate()
    return seconds / sweeps


def ssh_hosts(count: int) -> None:
    hosts = f"-w wide-[0-{count - 1}]"
    audit = f"--orchestrator hosts {hosts} --fail-on never"
    # Each peer runs right beside goldiff, since a shared machine's speed changes from minute to minute.
    rounds = [(timed(f"pdsh -S -R ssh {hosts} true", lambda output: not output),
               timed(f"goldiff --json {audit}", has_read(count)),
               timed(f"clush -S {hosts} sh -s <{WORK}/host-probe | tr -cd '[:print:]\\n'", has_ended(count)),
               sweep_seconds(audit, 2),
               floor_sweep_seconds(count, 2),
               timed(f"pdsh -S -R ssh {hosts} '{floor_command()}' 2>/dev/null", lambda output: output.count(" W, ") == 8 * count)) for _ in range(ROUNDS)]
    pdsh, cold, clush, warm, warm_floor, floor = zip(*rounds, strict=True)
    row(f"Audit of {count} hosts", f"{statistics.median(cold):.1f} s: {ratio(cold, pdsh)} x `pdsh true`, {ratio(cold, clush)} x `clush`")
    row(f"Re-reading {count} hosts", f"{statistics.median(warm):.1f} s: {ratio(warm, pdsh)} x `pdsh true`")
    row(f"`pdsh` with only the programs that the audit of {count} needs", f"{ratio(floor, pdsh)} x `pdsh true`")
    row(f"Those programs in {count} shells that are open already", f"{ratio(warm_floor, pdsh)} x `pdsh true`")


def ssh() -> None:
    ssh_hosts(64)
    ssh_hosts(256)


def shared() -> None:
    hosts, config = "-w wide-[0-63]", WORK / "ssh_config"
    config.write_text(f"ControlMaster auto\nControlPath {WORK}/%h\nControlPersist 120\nInclude /etc/ssh/ssh_config\n")
    audit = f"goldiff --json --orchestrator hosts {hosts} --fail-on never --ssh-config {config}"
    timed(audit, has_read(64))
    rounds = [(timed(f"pdsh -S -R ssh {hosts} true", lambda output: not output), timed(audit, has_read(64))) for _ in range(ROUNDS)]
    sh(f"for socket in {WORK}/wide-*; do ssh -q -S $socket -O exit any; done")
    pdsh, ours = zip(*rounds, strict=True)
    row("Audit of 64 hosts over the user's open masters", f"{statistics.median(ours):.1f} s: {ratio(ours, pdsh)} x cold `pdsh true`")


def get() -> None:
    hosts = "-w wide-[0-63]"
    rounds = [(timed(f"goldiff get kernel.release --orchestrator hosts {hosts}", lambda table: "64 of 64" in table),
               timed(f"clush -S -b {hosts} uname -r", lambda folded: "(64)" in folded)) for _ in range(ROUNDS)]
    ours, clush = zip(*rounds, strict=True)
    row("`get` of one fact on 64 hosts", f"{statistics.median(ours):.1f} s: {ratio(ours, clush)} x `clush -b`")


def local() -> None:
    runs, check = 20, f"{shutil.which('goldiff')} --orchestrator local --scope host -o line"

    def on_a_node(command: str, is_done: Callable[[str], bool]) -> float:
        return timed(f"{LAB} on hpc-0 sh -c 'for _ in $(seq {runs}); do {command}; done'", is_done) / runs
    ours, smi = medians(lambda: on_a_node(check, lambda lines: lines.count("goldiff: ok") == runs),
                        lambda: on_a_node("nvidia-smi", lambda output: output.count("Driver Version") == runs))
    row("A host checking itself", f"{ours:.2f} s; the stand-in `nvidia-smi` alone {smi:.2f} s")


def why() -> None:
    """Every wide host is box-0 under another name, so each shows the one stand-in rank that runs there."""
    hosts = "--orchestrator hosts -w wide-[0-63] --fail-on never --json"
    start = "env -i MASTER_ADDR=box-0 MASTER_PORT=1 RANK=0 WORLD_SIZE=64 /usr/local/bin/train"
    leader = sh(f"{LAB} on wide sh -c 'setsid {start} >/tmp/train.log 2>&1 </dev/null & echo $!'").strip()

    def has_sampled(report: str) -> bool:
        return sum(rank["latest"] is not None for rank in json.loads(report)["jobs"][0]["inquiry"]["ranks"]) == 64
    try:
        rounds = [(timed(f"goldiff --job process:box-0:1 {hosts}", has_read(64)),
                   timed(f"goldiff why process:box-0:1 --sample 2 {hosts}", has_sampled)) for _ in range(ROUNDS)]
    finally:
        sh(f"{LAB} on wide kill {leader}")
    audits, whys = zip(*rounds, strict=True)
    beyond = [asked - audit - 2 for audit, asked in rounds]
    row("`why` on 64 hosts", f"{statistics.median(whys):.1f} s: the audit's {statistics.median(audits):.1f} s, the sample's 2 s and "
        f"{statistics.median(beyond):.2f} ({min(beyond):.2f} to {max(beyond):.2f}) s more")


def cost(place: list[str], script: str, before: str = ":") -> tuple[float, float, str]:
    """Processes and milliseconds of CPU for one `sh -s` in this place, and what it printed."""
    runs, next_id = 50, "$(sh -c 'echo $$')"
    loop = f"""cat >/dev/shm/script; {before}
        (first={next_id}; for _ in $(seq {runs}); do sh -s </dev/shm/script >/dev/shm/out; done; echo $(({next_id} - first)); times)
        cat /dev/shm/out; kill ${{started-}} 2>/dev/null; rm /dev/shm/script /dev/shm/out"""
    done = subprocess.run([*place, "sh", "-c", loop], input=script, stdout=subprocess.PIPE, text=True, errors="replace", check=True)
    ids, _, of_children, output = done.stdout.split("\n", 3)
    seconds = sum(60 * int(minutes) + float(rest) for minutes, rest in re.findall(r"(\d+)m([\d.]+)s", of_children))
    return int(ids) / runs, seconds / runs * 1000, output


def probe_in(place: list[str], work: str, probe: str, part: str, command: str, before: str = ":") -> None:
    """`command` is the part of the probe that it cannot do without, on its own."""
    def whole() -> tuple[float, float]:
        processes, milliseconds, output = cost(place, (WORK / probe).read_text(), before)
        assert output.count("SECTION workload-end") == output.count("SECTION end") == 1, output
        return processes, milliseconds
    processes, milliseconds = map(statistics.median, zip(*(whole() for _ in range(ROUNDS)), strict=True))
    (floor,) = medians(lambda: cost(place, command, before)[1])
    row(work, f"{processes:.0f} processes, {milliseconds:.0f} ms of CPU; {part} alone {floor:.0f} ms")


def probe() -> None:
    host = [LAB, "on", "hpc-0"]
    pod = sh("kubectl -n research get pods -l job-name=llama --field-selector spec.nodeName=mega-0 -o name").strip()
    container = f"kubectl -n research exec -i {pod} -c trainer --".split()
    smi = "nvidia-smi --query-gpu=name,driver_version,vbios_version --format=csv,noheader"
    nccl = "for file in {}; do dd bs=65536 count=40 if=$file 2>/dev/null; done | {} grep -acF 'NCCL version'"
    wide_host = [LAB, "on", "wide"]
    ours, floor = medians(lambda: cost(wide_host, (WORK / "host-probe").read_text())[1], lambda: cost(wide_host, floor_command())[1])
    row("The probe on an idle host", f"{ours:.0f} ms of CPU; only the programs that it needs {floor:.0f} ms")
    probe_in(host, "The probe on a host with a job, GNU tools", "host-probe", "`nvidia-smi` and finding NCCL's version",
             f"{smi}; " + nccl.format("/usr/lib/*/libnccl.so.2", "LC_ALL=C"))
    probe_in(host, "The same among 2,000 processes", "host-probe", "`cat /proc/*/maps`", "cat /proc/[0-9]*/maps >/dev/null",
             before='for _ in $(seq 2000); do sleep 600 & started="${started-} $!"; done; sleep 2')
    probe_in(container, "The probe in a container with two NCCLs, busybox", "container-probe", "finding their versions",
             nccl.format("/usr/local/nvidia/lib64/libnccl.so.2 /usr/local/lib/*/*/nvidia/nccl/lib/libnccl.so.2", "tr '\\000' '\\001' |"))


def mappings() -> None:
    def milliseconds(count: int) -> float:
        mapper = (f"import ctypes, mmap, time; ctypes.CDLL('libnccl.so.2'); file = open('/dev/nvidia-uvm', 'r+b'); "
                  f"maps = [mmap.mmap(file.fileno(), 4096) for _ in range({count})]; time.sleep(600)")
        before = f"""mount -t tmpfs none /mnt; mkdir /mnt/shm; cp -a /dev/null /dev/zero /mnt; cp /dev/shm/script /mnt/shm; mount --move /mnt /dev
            head -c 4096 /dev/zero >/dev/nvidia-uvm; ulimit -n 20000
            /opt/software/torch/bin/python3 -c "{mapper}" & started=$!; sleep 2"""
        _, spent, output = cost([LAB, "on", "box-0", "unshare", "-m"], (WORK / "host-probe").read_text(), before)
        assert "/dev/nvidia-uvm" in output and output.count("SECTION end") == 1, output
        return spent
    few, many = milliseconds(1000), milliseconds(10000)
    row("The probe beside 10,000 mappings of the GPU, against 1,000", f"{many:.0f} ms of CPU: {many / few:.1f} times")


def pod_exec() -> None:
    pods = sh("kubectl -n research get pods -l job-name=llama -o name").split()
    one_sweep = "".join(f"kubectl -n research exec -i {pod} -c trainer -- sh -s <{WORK}/container-probe & " for pod in pods)
    sweep = f"--job llama --via exec {GOLDEN}"
    kubectl, again, first = medians(
        lambda: timed(f"for _ in 1 2 3 4 5; do {one_sweep} wait; done | tr -cd '[:print:]\\n'", has_ended(5 * len(pods))) / 5,
        lambda: sweep_seconds(sweep, 5),
        lambda: timed(f"goldiff --json --fail-on never {sweep}", lambda report: report.count('"2.26.2"') >= len(pods)))
    row("Re-reading workloads by exec", f"{len(pods) / again:.1f} a second: {kubectl / again:.2f} x the rate of `kubectl exec`")
    row("Reading them once, listing included", f"{len(pods) / first:.1f} a second: {kubectl / first:.2f} x that rate")


def echo_milliseconds() -> float:
    """The 99th percentile of 200 keys for `cat`, which is as quick as the machine lets anything be."""
    screen, seconds = Screen("cat"), []
    tty.setraw(screen.terminal)
    for _ in range(200):
        seconds.append(screen.press("x").until("x"))
        screen.idle(0.03)
    screen.close()
    return statistics.quantiles(seconds, n=100)[98] * 1000


def wide() -> None:
    seconds = timed("goldiff --json --orchestrator hosts -w wide-[0-1999] --fail-on never", has_read(2000))
    row("Audit of 2,000 hosts", f"{seconds:.0f} s, every host read")


def listing_seconds() -> tuple[float, float]:
    screen = Screen("goldiff dgx-h100")
    seconds = screen.until("wide-"), screen.until(r"\b5,?000\b")
    screen.close()
    time.sleep(1)
    return seconds


def crowd() -> None:
    screen = Screen(f"goldiff a3-megagpu-8g {GOLDEN}")
    row("The lab's own fleet on screen", f"rows after {screen.until('mega-'):.2f} s, NCCL 2.21.5 after {screen.until('2.21.5'):.2f} s")
    screen.close()

    sh(f"{LAB} crowd 5000 4")
    time.sleep(20)  # the controllers digest the new objects
    (kubectl,) = medians(lambda: timed("kubectl get nodes", lambda output: output.count("wide-") == 5000))
    first, whole = map(statistics.median, zip(*(listing_seconds() for _ in range(ROUNDS)), strict=True))
    row("5,000 nodes and 20,000 pods: first row", f"{first:.2f} s: {first / kubectl:.2f} x `kubectl get nodes`")
    row("The same: all nodes listed", f"{whole:.2f} s: {whole / kubectl:.2f} x `kubectl get nodes`")
    screen = Screen("goldiff dgx-h100")
    screen.idle(15)
    keys = statistics.median(screen.key_milliseconds("wide-") for _ in range(ROUNDS))
    echo = statistics.median(echo_milliseconds() for _ in range(ROUNDS))
    row("The same: key to frame while answers arrive", f"{keys:.1f} ms at the 99th percentile; `cat` {echo:.1f} ms")
    screen.idle(60)
    megabytes = screen.peak_megabytes()
    screen.close()

    os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_DATA_HOME"] = os.environ["XDG_STATE_HOME"] = str(WORK)
    k9s = Screen("k9s --readonly --splashless --command nodes")
    k9s_first = k9s.until("wide-")
    k9s.idle(15)
    row("The same: peak memory", f"{megabytes:.0f} MB; k9s {k9s.peak_megabytes():.0f} MB, with its first row after {k9s_first:.1f} s")
    k9s.close()


# The crowd stays in the lab, so it comes last.
PARTS = {"ssh": ssh, "shared": shared, "get": get, "local": local, "why": why, "probe": probe, "mappings": mappings, "exec": pod_exec,
         "judge": judge, "dense": dense, "growth": growth, "job": large_job, "wide": wide, "crowd": crowd}

if __name__ == "__main__":
    os.environ["XDG_STATE_HOME"] = str(WORK)
    for script in ("host-probe", "container-probe"):
        sh(f"goldiff reference {script} >{WORK}/{script}")
    print("| Work | Measured |\n|---|---|")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
