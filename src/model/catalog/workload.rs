//! The facts of a workload and of each of its processes.

use super::env::{LD_LIBRARY_PATH, LD_PRELOAD, NCCL_NET_PLUGIN};
use super::host;
use super::row::Compare::{MustMatch, Never, Peers, Roughly};
use super::row::Kind::{Abi, Bytes, Flag, List, Number, Numbers, Text, Time, Version};
use super::row::{ByHand, RollUp, Row, SPARE, Shown, rows};
use crate::model::Topic::{Health, Network, Storage, Workloads};
use crate::model::Unit::Software;
use crate::model::{Family, Key};

/// Its row is with the other distributions. The libraries that come in its wheel follow it.
pub const PYTHON_TORCH: &Key = &Key::fixed("python.torch");

const SEARCH_PATHS: &[&Key] = &[LD_PRELOAD, LD_LIBRARY_PATH];
const PLUGIN_S_NAMES: ByHand = ByHand::OnSource("strings SOURCE | grep \"ncclNetPlugin_v\"", None);
const NCCL_S_SETTINGS: ByHand = ByHand::Script("grep -z ^NCCL_ /proc/PID/environ | xargs -0 -n1");

rows! {
    IMAGE "image" => Row::declared(Text, Peers, "The container's image")
        .column("IMAGE", 135, SPARE, Shown::WithValue)
        .transient()
        .within(Software);
    IMAGE_DIGEST "image.digest" => Row::declared(Text, Peers, "The digest that it resolved to")
        .follows(&[IMAGE])
        .transient()
        .within(Software);
    JOB_NODES "job.nodes" =>
        Row::declared(Number, Never, "How many nodes the job asks for or runs on");
    DEVICES_HELD "devices.held" => Row::declared(Number, Never,
        "Accelerators given to the container; on a plain host, its worker processes");
    DEVICES_TAKEN "devices.taken" => Row::evidence(Health, Text,
        "Those of its GPUs or TPU chips that a process outside it holds, with each pid and owner")
        .by_hand(ByHand::Script("nvidia-smi"))
        .news();
    DEVICES_USED "devices.used" => Row::evidence(Health, List, "The GPUs or TPU chips that the process holds")
        .by_hand(ByHand::Script("nvidia-smi"));
    NCCL_VERSION "nccl.version" => Row::read(Workloads, Version, MustMatch,
        "The NCCL that the process mapped, from its bytes")
        .column("NCCL", 50, 15, Shown::FromTheStart)
        .label("NCCL")
        .library("NCCL")
        .shadows(NCCL_SHADOWED)
        .by_hand(ByHand::MappedNccl)
        .within(Software)
        .or_the_host_s(host::NCCL_VERSION)
        .after(SEARCH_PATHS);
    NCCL_CUDA "nccl.cuda" =>
        Row::read(Workloads, Version, Peers, "The CUDA that it was built with")
        .implied_by(&[NCCL_VERSION])
        .by_hand(ByHand::MappedNccl);
    NCCL_ACCEPTED_ABIS "nccl.accepted_abis" =>
        Row::read(Workloads, Numbers, Never, "Each N of `ncclNetPlugin_vN` that it looks for");
    NCCL_KNOWN_VARIABLES "nccl.known_variables" => Row::read(Workloads, List, Never,
        "Those of the process's `NCCL_*` variables whose names are in that NCCL's bytes")
        .unused()
        .optional();
    NCCL_SHADOWED "nccl.shadowed" => Row::read(Workloads, List, Never,
        "Other versions of NCCL that the process could have loaded, with their paths")
        .unused()
        .by_hand(ByHand::MappedNccl);
    NCCL_PLUGIN "nccl.plugin" => Row::read(Workloads, List, Never,
        "Which net plugin it is: `aws-ofi-nccl`, `tcpx`, `tcpxo`, `gib`, `hpcx` or `other`")
        .optional();
    NCCL_PLUGIN_ABIS "nccl.plugin_abis" =>
        Row::read(Workloads, Numbers, MustMatch, "Each N of `ncclNetPlugin_vN` in the net plugin")
        .implied_by(&[NCCL_PLUGIN_ABI])
        .shown_under(NCCL_PLUGIN_ABI)
        .by_hand(PLUGIN_S_NAMES);
    NCCL_PLUGIN_ABI "nccl.plugin_abi" =>
        Row::read(Workloads, Abi, MustMatch, "The highest of those")
        .column("PLUGIN", 60, 35, Shown::WithValue)
        .label("net plugin ABI")
        .library("plugin")
        .by_hand(PLUGIN_S_NAMES)
        .within(Software)
        .or_the_host_s(host::NCCL_PLUGIN_ABI)
        .after(&[NCCL_NET_PLUGIN, LD_PRELOAD, LD_LIBRARY_PATH]);
    NCCL_PLUGIN_VERSION "nccl.plugin_version" => Row::read(Workloads, Version, MustMatch,
        "The plugin's release, where its file states one (aws-ofi-nccl, TCPX, gIB)")
        .follows(&[NCCL_PLUGIN_ABI]);
    NCCL_PROFILE "nccl.profile" => Row::read(Workloads, Text, Never,
        "The literal settings of the closest `nccl-env-profile*.sh` beside the plugin")
        .unused();
    RCCL_VERSION "rccl.version" =>
        Row::read(Workloads, Version, MustMatch, "The RCCL that the process mapped")
        .column("RCCL", 55, SPARE, Shown::WithValue)
        .library("RCCL")
        .within(Software)
        .after(SEARCH_PATHS);
    CUDA_RUNTIME "cuda.runtime" => Row::read(Workloads, Version, Peers,
        "The mapped `libcudart`, by its file name or its wheel")
        .follows(&[IMAGE, PYTHON_TORCH])
        .column("CUDART", 115, SPARE, Shown::WithValue)
        .within(Software);
    CUDA_DRIVER_LIBRARY "cuda.driver_library" =>
        Row::read(Workloads, Version, Peers, "The mapped `libcuda`")
        .implied_by(&[host::DRIVER_VERSION]);
    CUDNN_VERSION "cudnn.version" =>
        Row::read(Workloads, Text, Peers, "The mapped `libcudnn`, by its file name or its wheel")
        .follows(&[IMAGE, PYTHON_TORCH])
        .within(Software);
    EFA_VERSION "efa.version" =>
        Row::read(Workloads, Text, Peers, "The EFA installer that last ran in the container")
        .follows(&[IMAGE])
        .by_hand(ByHand::Source)
        .within(Software);
    LIBFABRIC_VERSION "libfabric.version" =>
        Row::read(Workloads, Text, Peers, "The libfabric that it installed")
        .implied_by(&[IMAGE, EFA_VERSION])
        .by_hand(ByHand::Source);
    POD_INSTALLER_STACK "pod_installer.stack" => Row::declared(Text, Never,
        "`tcpx`, `tcpxo` or `gib`, where an init container gives the pod its own NCCL plugin");
    POD_INSTALLER_VERSION "pod_installer.version" =>
        Row::declared(Text, MustMatch, "That init container's tag")
        .within(Software);
    SIDECAR_STACK "sidecar.stack" => Row::declared(Text, Never,
        "`tcpx` or `tcpxo`, by the image of the receive-datapath daemon in the pod, or else on its node");
    SIDECAR_VERSION "sidecar.version" => Row::declared(Text, MustMatch, "That image's tag")
        .within(Software);
    LIBRARIES_REPLACED "libraries.replaced" =>
        Row::read(Workloads, List, Never, "Mapped libraries that were deleted or replaced on disk")
        .rolled_up(RollUp::AnyPresent);
    LIMIT_MEMLOCK "limit.memlock" => Row::read(Workloads, Bytes, Roughly,
        "The process's soft limit on locked memory, in bytes, or `unlimited`")
        .column("MEMLOCK", 105, SPARE, Shown::OnlyWhenOdd)
        .by_hand(ByHand::Script("grep locked /proc/PID/limits"));
    LIMIT_STACK "limit.stack" => Row::evidence(Workloads, Bytes, "Its soft limit on the size of a stack")
        .by_hand(ByHand::Script("grep stack /proc/PID/limits"));
    MEMORY_LIMIT "memory.limit" =>
        Row::evidence(Health, Bytes, "The limit on the memory of its container or Slurm job")
        .by_hand(ByHand::Script("cat /proc/PID/cgroup"));
    MEMORY_OOM_KILLS "memory.oom_kills" => Row::evidence(Health, Number,
        "How many processes of its container or Slurm step the kernel has killed for lack of memory")
        .by_hand(ByHand::OnSource("grep -H oom_kill SOURCE", None))
        .news();
    MEMORY_OOM_RESTART "memory.oom_restart" =>
        Row::declared(Time, Never, "When its container was last killed for lack of memory, if that is why it restarted")
        .optional();
    CGROUP_ID "cgroup.id" => Row::evidence(Health, Text,
        "Its container's id or its Slurm job, by which the kernel's log names it")
        .by_hand(ByHand::Script("cat /proc/PID/cgroup"));
    DISKS_FULL "disks.full" => Row::evidence(Storage, List,
        "The folders where it writes that have no room or no inodes left")
        .by_hand(ByHand::Script("ls -l /proc/PID/cwd /proc/PID/fd"))
        .news();
    MOUNTS_SILENT "mounts.silent" => Row::evidence(Storage, List, "Those of its own mounts that do not answer")
        .label("its silent mounts")
        .by_hand(ByHand::Script("cat /proc/PID/mounts"))
        .news();
    IMEX_CHANNELS "imex.channels" => Row::evidence(Health, List, "The IMEX channels in its `/dev`")
        .label("its IMEX channels")
        .by_hand(ByHand::Script("ls /proc/PID/root/dev/nvidia-caps-imex-channels"));
    CAP_IPC_LOCK "cap.ipc_lock" => Row::read(Workloads, Flag, Never,
        "`true` if the process holds `CAP_IPC_LOCK`, which lifts that limit");
    SHM_SIZE "shm.size" =>
        Row::read(Workloads, Bytes, Roughly, "The size of its `/dev/shm`, in bytes")
        .column("SHM", 110, SPARE, Shown::OnlyWhenOdd)
        .by_hand(ByHand::Script("grep /dev/shm /proc/PID/mounts"));
    NET_INTERFACES "net.interfaces" => Row::read(Workloads, List, Never,
        "The network interfaces that it sees, where one of its variables names an interface")
        .by_hand(ByHand::Script("cat /proc/PID/net/dev"))
        .unused()
        .optional();
    NET_ADDRESSES "net.addresses" => Row::evidence(Network, List,
        "Its addresses, as `eth0=10.0.0.5/24`, in the order that libraries try them; `?` is an interface that cannot be told")
        .by_hand(ByHand::Script("cat /proc/PID/net/route /proc/PID/net/if_inet6"));
    NET_GATEWAYS "net.gateways" =>
        Row::evidence(Network, List, "Its interfaces that have a route through a gateway")
        .by_hand(ByHand::Script("cat /proc/PID/net/route"));
    NET_LINKS_DOWN "net.links_down" =>
        Row::evidence(Network, List, "Its interfaces that are down, or have no link")
        .by_hand(ByHand::Script("grep -H . /proc/PID/root/sys/class/net/*/operstate"));
    NET_IDLE_BRIDGES "net.idle_bridges" =>
        Row::evidence(Network, List, "Its bridges that are set up, and have no active port yet")
        .by_hand(ByHand::Script("ip link show type bridge"));
    NET_HOSTNAME_ADDRESSES "net.hostname_addresses" =>
        Row::evidence(Network, List, "The addresses of its host name in its `/etc/hosts`")
        .by_hand(ByHand::Script("cat /proc/PID/root/etc/hosts"));
    NET_LISTENERS "net.listeners" => Row::evidence(Network, List,
        "The single addresses on which it listens, where Gloo runs or its host name is loopback")
        .by_hand(ByHand::Script("ss -ltnp"));
    GLOO_RUNNING "gloo.running" => Row::evidence(Network, Flag, "`true` if it has Gloo's threads")
        .by_hand(ByHand::Script("grep gloo /proc/PID/task/*/comm"));
    RDMA_ADAPTERS "rdma.adapters" => Row::evidence(Network, List, "The RDMA NICs in its `/sys`")
        .by_hand(ByHand::Script("ls /proc/PID/root/sys/class/infiniband"));
    RDMA_VERBS_DEVICES "rdma.verbs_devices" =>
        Row::evidence(Network, List, "The verbs devices in its `/dev/infiniband`")
        .label("its verbs devices")
        .by_hand(ByHand::Script("ls /proc/PID/root/dev/infiniband"));
    RDMA_VERBS_LIBRARY "rdma.verbs_library" =>
        Row::evidence(Network, Text, "The `libibverbs` that it has loaded, or could")
        .label("its libibverbs")
        .by_hand(ByHand::Script("grep libibverbs /proc/PID/maps"));
    RDMA_GID_TABLES "rdma.gid_tables" => Row::evidence(Network, List,
        "The filled GID entries of each active RoCE port, with their versions, where the probe shares its network")
        .by_hand(ByHand::Script("grep . /sys/class/infiniband/*/ports/*/gid_attrs/types/*"));
    PATH_DATA "path.data" => Row::evidence(Network, Text,
        "What would carry its NCCL's data to other nodes: ports, GID, plugin and GPUDirect, or TCP")
        .by_hand(NCCL_S_SETTINGS)
        .news();
    PATH_BOOTSTRAP "path.bootstrap" =>
        Row::evidence(Network, Text, "The interface on which its NCCL would meet the other ranks")
        .by_hand(NCCL_S_SETTINGS)
        .news();
    PATH_GLOO "path.gloo" => Row::evidence(Network, Text,
        "The interfaces that its Gloo would bind, where Gloo runs or a variable is set for it")
        .by_hand(ByHand::Script("ss -ltnp"))
        .news();
    NVIDIA_SMI_STATUS "nvidia_smi.status" => Row::read(Workloads, Text, Never,
        "`ok`, or how `nvidia-smi` failed inside the container (pod exec only)")
        .label("the container's nvidia-smi")
        .by_hand(ByHand::Script("nvidia-smi"))
        .news()
        .optional();
    COLLECTED_ENV "collected.env" => Row::read(Workloads, List, Never,
        "The variable names that were looked for; any of them that is not listed is absent")
        .covers(Family::Variable)
        .column("ENV", 75, 40, Shown::WithValue);
    COLLECTED_LATE_ENV "collected.late_env" => Row::read(Workloads, Flag, Never,
        "`true` if a loader showed the variables that the process has set since it started")
        .optional();
    COLLECTED_PYTHON "collected.python" =>
        Row::read(Workloads, List, Never, "The same for Python distributions")
        .covers(Family::Distribution);
}
