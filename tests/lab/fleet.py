"""What the lab holds: nodes, images, workloads, and the faults planted in them. README.md has the table."""
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from software import CACHE, NCCL_NEW, NCCL_OLD

Files = dict[str, str | bytes]  # path -> content; "-> target" makes a symlink, "= path" a bind mount

GKE_NVIDIA = "/home/kubernetes/bin/nvidia"
SITE = "/usr/local/lib/python3.11/site-packages"
RUNNING_PODS = 8
SLURM_NODES = ["hpc-0", "hpc-1", "hpc-2"]
BOXES = ["box-0", "box-1", "box-2"]
VENV_SITE = "/opt/venv/lib/python3.11/site-packages"


@dataclass
class Node:
    name: str
    files: Files
    labels: dict[str, str] = field(default_factory=dict)
    capacity: dict[str, str] = field(default_factory=dict)
    role: str = "kubelet"  # or "slurm", "ssh", or "wide" (answers on 5,000 addresses)


@cache
def compiled(source: str, *flags: str) -> bytes:
    with tempfile.NamedTemporaryFile() as out:
        subprocess.run(["gcc", "-xc", "-", "-o", out.name, *flags], input=source.encode(), check=True)
        return Path(out.name).read_bytes()


def trainer() -> bytes:
    return compiled((Path(__file__).parent / "train.c").read_text())


def library(*symbols: str) -> bytes:
    return compiled("".join(f"char {name}[64] = {{1}};" for name in symbols), "-shared", "-fPIC")


def real_nccl(version: str) -> str:
    return f"{CACHE}/nccl-{version}/nvidia/nccl/lib/libnccl.so.2"


def driver(lib_dir: str, bin_dir: str, kernel: str, user: str, gpu: str) -> Files:
    files: Files = {
        "/proc/driver/nvidia/version":
            f"NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  {kernel}  Release Build  "
            "(builder@lab)  Wed Feb 26 01:42:18 UTC 2025\nGCC version:  gcc version 12.2.0\n",
        "/sys/module/nvidia/version": f"{kernel}\n",
        f"{bin_dir}/nvidia-smi": (Path(__file__).parent / "nvidia-smi").read_text().replace("@USER@", user)}
    for name, symbol in [("libcuda", "cuInit"), ("libnvidia-ml", "nvmlInit_v2")]:
        files |= {f"{lib_dir}/{name}.so.{user}": library(symbol), f"{lib_dir}/{name}.so.1": f"-> {name}.so.{user}"}
    for i in range(8):
        bus = f"0000:{4 + i:02x}:00.0"
        files[f"/proc/driver/nvidia/gpus/{bus}/information"] = (
            f"Model: \t\t {gpu}\nIRQ:   \t\t {10 + i}\nGPU UUID: \t GPU-{os.urandom(4).hex()}-0000-0000-0000-000000000000\n"
            f"Video BIOS: \t 96.00.cf.00.01\nBus Type: \t PCIe\nDMA Size: \t 52 bits\nBus Location: \t {bus}\n"
            f"Device Minor: \t {i}\nGPU Firmware: \t {kernel}\nGPU Excluded:\t No\n")
        files |= pci(bus, "0x10de", "0x2335" if "H200" in gpu else "0x2330", "0x030200")
    return files


def pci(bus: str, vendor: str, device: str, kind: str) -> Files:
    return {f"/sys/bus/pci/devices/{bus}/{k}": f"{v}\n" for k, v in {"vendor": vendor, "device": device}.items()} | {
        f"/sys/bus/pci/devices/{bus}/class": f"{kind}\n"}


def rdma(down: int | None = None) -> Files:
    files: Files = {}
    for i in range(8):
        state, link = ("1: DOWN", "3: Disabled") if i == down else ("4: ACTIVE", "5: LinkUp")
        files |= {f"/sys/class/infiniband/mlx5_{i}/{k}": f"{v}\n" for k, v in {
            "fw_ver": "28.39.2048", "ports/1/state": state, "ports/1/phys_state": link,
            "ports/1/rate": "400 Gb/sec (4X NDR)", "ports/1/counters/link_downed": "2",
            "ports/1/counters/symbol_error": "500", "ports/1/counters/port_rcv_errors": "14"}.items()}
    return files


def cos(build: str) -> Files:
    return {"/etc/os-release": 'NAME="Container-Optimized OS"\nID=cos\nPRETTY_NAME="Container-Optimized OS from Google"\n'
                               f"VERSION=117\nVERSION_ID=117\nBUILD_ID={build}\n"}


def gke_labels(machine_type: str, zone: str, **accelerator: str) -> dict[str, str]:
    return {"node.kubernetes.io/instance-type": machine_type, "beta.kubernetes.io/instance-type": machine_type,
            "topology.kubernetes.io/zone": zone} | {
        f"cloud.google.com/{key.replace('_', '-')}": value for key, value in accelerator.items()}


def gke_gpu(name: str, machine_type: str = "a3-megagpu-8g", *, zone: str = "us-central1-a", build: str = "18613.164.38",
            kernel: str = "570.124.06", user: str | None = None, nccl: str | None = NCCL_NEW, abi: int = 8,
            proto: str = "Simple,LL128", extra: Files | None = None) -> Node:
    lib, ultra = f"{GKE_NVIDIA}/lib64", "ultra" in machine_type
    files = cos(build) | driver(lib, f"{GKE_NVIDIA}/bin", kernel, user or kernel,
                                "NVIDIA H200" if ultra else "NVIDIA H100 80GB HBM3") | {
        f"{lib}/libnccl-net.so": library(f"ncclNetPlugin_v{abi - 1}", f"ncclNetPlugin_v{abi}"),
        f"{lib}/nccl-env-profile.sh":
            f"export NCCL_PROTO={proto} NCCL_CROSS_NIC=0 NCCL_BUFFSIZE=8388608 NCCL_SOCKET_IFNAME==eth0\n",
        "/etc/ld.so.conf.d/nvidia.conf": f"{lib}\n"}
    if nccl:
        files |= {f"{lib}/libnccl.so.{nccl}": f"= {real_nccl(nccl)}", f"{lib}/libnccl.so.2": f"-> libnccl.so.{nccl}"}
    accelerator = "nvidia-h200-141gb" if ultra else "nvidia-h100-mega-80gb"
    return Node(name, files | (extra or {}), gke_labels(machine_type, zone, gke_accelerator=accelerator),
                {"nvidia.com/gpu": "8"})


def gke_tpu(name: str, libtpu: str) -> Node:
    files = cos("18613.164.38")
    for i in range(4):
        files |= pci(f"0000:00:{4 + i:02x}.0", "0x1ae0", "0x0062", "0xff0000")
    files["/opt/venv/libtpu/libtpu.so"] = library("GetPjrtApi")
    for dist, version in {"jax": "0.6.0", "jaxlib": "0.6.0", "kubernetes": "32.0.1", "libtpu": libtpu}.items():
        files[f"/opt/venv/{dist}-{version}.dist-info/METADATA"] = f"Name: {dist}\nVersion: {version}\n"
    labels = gke_labels("ct5p-hightpu-4t", "us-east5-a", gke_tpu_accelerator="tpu-v5p-slice", gke_tpu_topology="2x2x2")
    return Node(name, files, labels, {"google.com/tpu": "4"})


def ubuntu(name: str, role: str, fabric_manager: str = "570.124.06", extra: Files | None = None) -> Node:
    lib = "/usr/lib/x86_64-linux-gnu"
    return Node(name, driver(lib, "/usr/bin", "570.124.06", "570.124.06", "NVIDIA H100 80GB HBM3") | rdma() | {
        "/etc/os-release": 'PRETTY_NAME="Ubuntu 22.04.5 LTS"\nNAME="Ubuntu"\nVERSION_ID="22.04"\nID=ubuntu\n',
        "/sys/class/dmi/id/product_name": "DGXH100\n", "/sys/class/dmi/id/sys_vendor": "NVIDIA\n",
        "/sys/module/nvidia_peermem/version": "570.124.06\n",
        "/usr/bin/nv-fabricmanager": f"#!/bin/sh\necho 'Fabric Manager version is : {fabric_manager}'\n",
        f"{lib}/libnccl.so.{NCCL_NEW}": f"= {real_nccl(NCCL_NEW)}", f"{lib}/libnccl.so.2": f"-> libnccl.so.{NCCL_NEW}",
        "/usr/local/bin/train": trainer()} | (extra or {}), role=role)


def virtualenv() -> Files:
    """A virtualenv with its own NCCL wheel, beside a system Python that has another torch."""
    dists = [f"{VENV_SITE}/torch-2.5.1+cu124", f"{VENV_SITE}/nvidia_nccl_cu12-{NCCL_OLD}", f"{VENV_SITE}/numpy-2.1.0",
             "/usr/local/lib/python3.11/dist-packages/torch-1.13.0"]
    return {f"{dist}.dist-info/METADATA": "" for dist in dists} | {
        f"{VENV_SITE}/nvidia/nccl/lib/libnccl.so.2": f"= {real_nccl(NCCL_OLD)}"}


def dmesg() -> str:
    return (Path(__file__).parent / "dmesg").read_text()


def kernel_log() -> Files:
    """A log of the node's own, with lines that healthy machines have."""
    return {"/usr/bin/dmesg": dmesg(), "/proc/driver/kernel-log":
            "<6>[    0.000000] Command line: console=ttyS0\n"
            "<4>[    2.000000] pcieport 0000:00:01.0: PCIe Bus Error: severity=Corrected, type=Physical Layer, (Receiver ID)\n"
            "<4>[    3.000000] mlx5_core 0000:40:00.0: mlx5_pcie_event:301:(pid 9): "
            "Detected insufficient power on the PCIe slot (27W).\n"}


def real_jobs() -> Files:
    """What every node needs for real training jobs."""
    programs = [path for path in (Path(__file__).parent / "jobs").iterdir() if path.is_file()]
    return {f"/opt/jobs/{path.name}": path.read_text() for path in programs} | {
        "/opt/software": f"-> {CACHE}",
        # The lab has no name server, and PyTorch's reverse look-ups would wait minutes for one.
        "/etc/nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files\n",
        # mpirun logs in from one node to the others.
        "/etc/ssh/ssh_config": "IdentityFile /lab/id\nUserKnownHostsFile /lab/known_hosts\n"}


def nodes() -> list[Node]:
    return [
        gke_gpu("mega-0"),
        gke_gpu("mega-1", zone="us-central1-b"),
        gke_gpu("mega-2", build="18613.75.102", kernel="550.90.07"),
        gke_gpu("mega-3", nccl=None, abi=10, proto="Simple"),
        gke_gpu("ultra-0", "a3-ultragpu-8g", user="570.133.20", extra=rdma(down=5)),
        gke_tpu("tpu-0", "0.0.13"),
        gke_tpu("tpu-1", "0.0.10"),
        ubuntu("hpc-0", "slurm"),
        ubuntu("hpc-1", "slurm", extra={"/etc/nccl.conf": "# tuning\nNCCL_ALGO=Ring\n"}),
        ubuntu("hpc-2", "slurm", fabric_manager="570.133.20"),
        *(ubuntu(name, "ssh", extra=virtualenv()) for name in BOXES),
        Node("jump", {"/etc/os-release": "ID=debian\n"}, role="ssh"),
        ubuntu("wide", "wide")]


def images() -> dict[str, tuple[Files, list[str]]]:
    applets = subprocess.check_output(["busybox", "--list"], text=True).split()
    shell: Files = {f"/bin/{name}": "-> busybox" for name in applets} | {
        "/bin/busybox": Path("/bin/busybox").read_bytes(), "/bin/dmesg": dmesg()}
    needed = re.findall(r"/\S+", subprocess.check_output(["ldd", real_nccl(NCCL_NEW)], text=True))
    bare: Files = {path: Path(path).read_bytes() for path in needed} | {"/usr/local/bin/train": trainer()}
    return {"lab.test/pause:1": (shell, ["sleep", "inf"]),
            "lab.test/trainer:1": (bare | shell, ["train"]),
            "lab.test/distroless:1": (bare, ["train"])}


def pod(container: str, image: str, limits: dict[str, str], machine_type: str, host_paths: dict[str, str],
        env: dict[str, str], script: str | None = None, **spec: object) -> dict:
    volumes = [(f"v{i}", inside, outside) for i, (inside, outside) in enumerate(host_paths.items())]
    main = {"name": container, "image": f"lab.test/{image}:1", "resources": {"limits": limits},
            "env": [{"name": name, "value": value} for name, value in env.items()],
            "volumeMounts": [{"name": name, "mountPath": inside, "readOnly": True} for name, inside, _ in volumes]
            + [{"name": "shm", "mountPath": "/dev/shm"}]}
    return {"hostNetwork": True, "restartPolicy": "Never", "terminationGracePeriodSeconds": 0,
            "nodeSelector": {"node.kubernetes.io/instance-type": machine_type},
            "containers": [{"name": "log-shipper", "image": "lab.test/pause:1"},
                           main | ({"command": ["sh", "-c", script]} if script else {})],
            "volumes": [{"name": name, "hostPath": {"path": outside}} for name, _, outside in volumes]
            + [{"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "8Gi"}}]} | spec


def gpu_pod(container: str, image: str, gpus: int, machine_type: str, script: str | None = None,
            env: dict[str, str] | None = None, **spec: object) -> dict:
    search = f"/usr/local/nvidia/lib64:{SITE}/nvidia/nccl/lib:{SITE}/nvidia/cuda_runtime/lib"
    return pod(container, image, {"nvidia.com/gpu": str(gpus)}, machine_type,
               {"/usr/local/nvidia": GKE_NVIDIA, SITE: f"{CACHE}/nccl-{NCCL_OLD}"},
               {"LD_LIBRARY_PATH": search, "NCCL_DEBUG": "WARN", "HF_TOKEN": "hf_labSecretMustNeverBeShown"} | (env or {}),
               script, **spec)


def objects() -> list[dict]:
    def item(api: str, kind: str, name: str, namespace: str | None = None, labels: dict | None = None, **body: object) -> dict:
        return {"apiVersion": api, "kind": kind, "metadata": {"name": name, "namespace": namespace, "labels": labels}} | body

    def role(kind: str, user: str, namespace: str | None, rules: list[tuple[str, str, str]]) -> list[dict]:
        rbac = "rbac.authorization.k8s.io"
        return [item(f"{rbac}/v1", kind, user, namespace, rules=[
                    {"apiGroups": groups.split(","), "resources": resources.split(), "verbs": verbs.split()}
                    for groups, resources, verbs in rules]),
                item(f"{rbac}/v1", f"{kind}Binding", user, namespace, subjects=[{"kind": "User", "name": user}],
                     roleRef={"apiGroup": rbac, "kind": kind, "name": user})]

    def absent_node(name: str, machine_type: str, capacity: dict[str, str]) -> dict:
        return item("v1", "Node", name, labels=gke_labels(machine_type, "us-central1-a"), status={
            "capacity": capacity, "allocatable": capacity, "addresses": [{"type": "InternalIP", "address": "10.77.0.250"}],
            "conditions": [{"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}]})

    # The launcher's own environment lacks what the profile sets: only its child has it, as under torchrun.
    launch = "(. /usr/local/nvidia/lib64/nccl-env-profile.sh; export RANK=$JOB_COMPLETION_INDEX; exec train) & wait"
    llama = gpu_pod("trainer", "trainer", 8, "a3-megagpu-8g", launch, subdomain="llama")
    gemma = pod("jax", "trainer", {"google.com/tpu": "4"}, "ct5p-hightpu-4t", {SITE: "/opt/venv"},
                {"JAX_PLATFORMS": "tpu", "TPU_SKIP_MDS_QUERY": "1", "LD_LIBRARY_PATH": f"{SITE}/libtpu"})
    return [
        item("v1", "Namespace", "research"), item("v1", "Namespace", "serving"),
        item("v1", "ServiceAccount", "default", "research"), item("v1", "ServiceAccount", "default", "serving"),
        absent_node("mega-4", "a3-megagpu-8g", {"nvidia.com/gpu": "8"}), absent_node("cpu-0", "e2-standard-4", {"cpu": "4"}),
        item("v1", "Service", "llama", "research",
             spec={"clusterIP": "None", "selector": {"job-name": "llama"}, "publishNotReadyAddresses": True}),
        item("batch/v1", "Job", "llama", "research",
             spec={"parallelism": 4, "completions": 4, "completionMode": "Indexed", "template": {"spec": llama}}),
        item("batch/v1", "Job", "gemma", "research", spec={"parallelism": 2, "completions": 2, "template": {"spec": gemma}}),
        item("batch/v1", "Job", "queued", "research", spec={"template": {"spec": gpu_pod("trainer", "trainer", 16, "a3-megagpu-8g")}}),
        item("v1", "Pod", "embedder", "serving", spec=gpu_pod("server", "distroless", 4, "a3-ultragpu-8g")),
        item("v1", "Pod", "notebook", "serving", spec=gpu_pod("notebook", "trainer", 4, "a3-ultragpu-8g",
                                                              "ulimit -l 64; exec train", {"NCCL_SOCKET_IFNAMES": "eth0"})),
        *role("ClusterRole", "viewer", None, [(",batch", "nodes pods services jobs", "get list watch")]),
        *role("Role", "tenant", "research", [(",batch", "pods services jobs", "get list watch"), ("", "pods/exec", "get create")])]
