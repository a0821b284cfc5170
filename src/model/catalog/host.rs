//! The facts of a host.

use super::row::Compare::{Never, Peers};
use super::row::InCloud::{FollowsPodsOnAws, SetByProvider};
use super::row::Kind::{Abi, Flag, List, Number, Numbers, Text, TextInAnyCase, Time, Version};
use super::row::{ByHand, Row, SPARE, Shown, rows};
use crate::model::Scope;
use crate::model::Topic::{Devices, Driver, Health, Installed, Log, Network, Os, Rdma, Storage};
use crate::model::Unit::{Accelerators, HostNccl, NodeImage};

const FIND_NCCL: &str = "PATH=$PATH:/sbin; ldconfig -p | grep nccl";

rows! {
    OS_ID "os.id" => Row::read(Os, Text, Peers, "`ID` of the host's os-release")
        .within(NodeImage);
    OS_VERSION "os.version" => Row::read(Os, Text, Peers, "`VERSION_ID` of the host's os-release")
        .follows(&[OS_ID])
        .column("RELEASE", 10, SPARE, Shown::InPlaceOf(Scope::Host, OS_BUILD))
        .within(NodeImage);
    OS_BUILD "os.build" => Row::read(Os, Text, Peers,
        "`BUILD_ID`, or the build in the OS's name (Amazon Linux, Azure Linux)")
        .follows(&[OS_ID, OS_VERSION])
        .column("OS", 5, 30, Shown::FromTheStart)
        .label("OS build")
        .within(NodeImage);
    KERNEL_RELEASE "kernel.release" => Row::read(Os, Text, Peers, "The running kernel")
        .follows(&[OS_ID, OS_VERSION, OS_BUILD])
        .column("KERNEL", 130, SPARE, Shown::WithValue)
        .label("kernel")
        .within(NodeImage);
    CPU_VENDOR "cpu.vendor" =>
        Row::read(Os, Text, Peers, "`GenuineIntel`, `AuthenticAMD`, or the Arm implementer");
    MACHINE_MODEL "machine.model" => Row::read(Os, Text, Never, "The product name in DMI");
    DRIVER_VERSION "driver.version" =>
        Row::read(Driver, Version, Peers, "The loaded NVIDIA or AMD kernel module")
        .column("DRIVER", 15, 5, Shown::FromTheStart)
        .label("driver")
        .within(NodeImage);
    DRIVER_FLAVOR "driver.flavor" => Row::read(Driver, Text, Peers, "`open` or `proprietary`")
        .follows(&[DRIVER_VERSION])
        .within(NodeImage);
    DRIVER_LIBRARY "driver.library" =>
        Row::read(Installed, Version, Peers, "The installed NVML library")
        .implied_by(&[DRIVER_VERSION])
        .column("NVML", 20, SPARE, Shown::OnlyWhenOdd)
        .by_hand(ByHand::OnSource("cat /sys/module/nvidia/version; ls -l SOURCE", Some("nvidia-smi")));
    DRIVER_CUDA "driver.cuda" =>
        Row::read(Driver, Version, Peers, "The newest CUDA that the driver supports")
        .implied_by(&[DRIVER_VERSION])
        .column("CUDA", 25, 50, Shown::WithValue)
        .by_hand(ByHand::Script("nvidia-smi"));
    GPU_VENDOR "gpu.vendor" => Row::read(Devices, Text, Never, "`nvidia` or `amd`, by the PCI bus");
    GPU_MODEL "gpu.model" => Row::read(Driver, List, Peers, "The GPUs' names")
        .column("GPU", 125, SPARE, Shown::WithValue)
        .within(Accelerators);
    GPU_COUNT "gpu.count" => Row::read(Driver, Number, Peers,
        "GPUs that the driver has; without a driver, those on the bus")
        .column("GPUS", 30, 45, Shown::WithValue)
        .by_hand(ByHand::Script("ls /proc/driver/nvidia/gpus; lspci -d 10de:"))
        .within(Accelerators);
    GPU_ON_BUS "gpu.on_bus" => Row::read(Devices, Number, Never, "GPUs on the PCI bus");
    GPU_ADVERTISED "gpu.advertised" =>
        Row::declared(Number, Never, "Whole GPUs that the scheduler is told of");
    GPU_ALLOCATABLE "gpu.allocatable" =>
        Row::declared(Number, Never, "Those of them that Kubernetes holds to be healthy")
        .news();
    GPU_VBIOS "gpu.vbios" => Row::read(Driver, TextInAnyCase, Peers, "The GPUs' video BIOS")
        .follows(&[GPU_MODEL])
        .in_cloud(SetByProvider);
    GPU_FIRMWARE "gpu.firmware" => Row::read(Driver, List, Peers, "The GPUs' GSP firmware")
        .implied_by(&[DRIVER_VERSION]);
    GPU_NOT_IN_DRIVER "gpu.not_in_driver" =>
        Row::evidence(Driver, List, "The addresses of GPUs that are on the bus, and that the driver lacks");
    GPU_PERSISTENCE "gpu.persistence" => Row::evidence(Health, List, "The GPUs' persistence modes")
        .by_hand(ByHand::Script("nvidia-smi --query-gpu=index,persistence_mode --format=csv"));
    GPU_FABRIC "gpu.fabric" => Row::evidence(Health, List, "The GPUs' states in the NVLink fabric")
        .by_hand(ByHand::Script("nvidia-smi --query-gpu=index,fabric.state,fabric.status --format=csv"));
    GPU_NVLINK_DOMAIN "gpu.nvlink_domain" =>
        Row::evidence(Health, List, "Their NVLink domain, where that spans nodes")
        .by_hand(ByHand::Script("nvidia-smi --query-gpu=index,fabric.clusterUuid --format=csv"));
    GPU_ECC_ERRORS "gpu.ecc_errors" =>
        Row::evidence(Health, Numbers, "The GPUs' counts of uncorrected memory errors")
        .by_hand(ByHand::Script("nvidia-smi -q -d ECC"));
    GPU_REMAPPING "gpu.remapping" =>
        Row::evidence(Health, List, "How the remapping of faulty rows stands on the GPUs")
        .by_hand(ByHand::Script("nvidia-smi -q -d ROW_REMAPPER"));
    GPU_RECOVERY "gpu.recovery" => Row::evidence(Health, List, "The recoveries that the driver asks for")
        .by_hand(ByHand::Script("nvidia-smi --query-gpu=index,gpu_recovery_action --format=csv"));
    GPU_MIG "gpu.mig_mode" => Row::evidence(Health, List, "The GPUs' MIG modes")
        .by_hand(ByHand::Script("nvidia-smi --query-gpu=index,mig.mode.current --format=csv"));
    GPU_NVLINKS "gpu.nvlinks" => Row::evidence(Health, List, "The GPUs' active NVLinks")
        .by_hand(ByHand::Script("nvidia-smi nvlink -s"));
    KERNEL_LOG_READ "kernel.log_read" => Row::evidence(Log, Flag, "`true` if the kernel's log was read")
        .column("HEALTH", 1, 2, Shown::AsHealth)
        .by_hand(ByHand::Script("sudo dmesg | tail"));
    MOUNTS_SILENT "mounts.silent" => Row::evidence(Storage, List, "The network and FUSE mounts that do not answer")
        .by_hand(ByHand::Script("findmnt -t nfs,nfs4,lustre,fuse"))
        .news();
    MOUNTS_NFS_SERVERS "mounts.nfs_servers" => Row::evidence(Storage, List, "The servers of the NFS mounts that answer")
        .by_hand(ByHand::Script("findmnt -t nfs,nfs4"));
    NVIDIA_SMI_STATUS "nvidia_smi.status" =>
        Row::read(Driver, Text, Never, "`ok`, or how `nvidia-smi` failed on the host")
        .column("SMI", 120, SPARE, Shown::OnlyWhenOdd)
        .by_hand(ByHand::OnSource("timeout 5 SOURCE", Some("nvidia-smi")))
        .news();
    NVSWITCH_COUNT "nvswitch.count" =>
        Row::read(Devices, Number, Peers, "NVSwitches on the PCI bus");
    NVSWITCH_BRIDGES "nvswitch.bridges" => Row::read(Driver, Number, Never,
        "The functions that lead to the NVSwitches of HGX B200 and later; read only while no fabric manager runs")
        .optional();
    FABRIC_MANAGER_RUNNING "fabric_manager.running" =>
        Row::read(Driver, Flag, Never, "`true` if a fabric manager runs, on the host or in a container")
        .by_hand(ByHand::Script("pgrep -a nv-fabricmanage"))
        .news();
    FABRIC_MANAGER_ERROR "fabric_manager.error" => Row::evidence(Health, Text,
        "The gravest error in the running fabric manager's log since its last start")
        .by_hand(ByHand::OnSource("grep ERROR SOURCE | tail", None))
        .news();
    IMEX_RUNNING "imex.running" =>
        Row::evidence(Health, Flag, "`true` if the IMEX daemon runs, which lets NVLink span nodes")
        .by_hand(ByHand::Script("pgrep -a nvidia-imex"));
    IMEX_CHANNELS "imex.channels" => Row::evidence(Health, List, "The host's IMEX channels");
    FABRIC_MANAGER_VERSION "fabric_manager.version" =>
        Row::read(Installed, Version, Peers, "The installed fabric manager")
        .implied_by(&[DRIVER_VERSION])
        .column("FABRIC", 95, SPARE, Shown::WithValue)
        .by_hand(ByHand::OnSource("SOURCE --version", None))
        .within(NodeImage);
    CONTAINER_TOOLKIT_VERSION "container_toolkit.version" =>
        Row::read(Installed, Version, Peers, "NVIDIA's container toolkit")
        .by_hand(ByHand::OnSource("SOURCE --version", None))
        .within(NodeImage);
    ROCM_VERSION "rocm.version" => Row::read(Installed, Text, Peers, "The installed ROCm")
        .within(NodeImage);
    NCCL_VERSION "nccl.version" =>
        Row::read(Installed, Version, Peers, "The NCCL installed on the host, from its bytes")
        .follows(&[INSTALLER_VERSION])
        .column("HOST NCCL", 80, SPARE, Shown::InPlaceOf(Scope::Workload, NCCL_VERSION))
        .label("the host's NCCL")
        .by_hand(ByHand::OnSource("strings SOURCE | grep \"NCCL version [0-9]\"", Some(FIND_NCCL)))
        .within(HostNccl);
    NCCL_PLUGIN_ABI "nccl.plugin_abi" =>
        Row::read(Installed, Abi, Peers, "The highest ABI of the net plugin installed on the host")
        .follows(&[INSTALLER_VERSION])
        .column("HOST PLUGIN", 85, SPARE, Shown::InPlaceOf(Scope::Workload, NCCL_PLUGIN_ABI))
        .label("the host's net plugin ABI")
        .by_hand(ByHand::OnSource("strings SOURCE | grep \"ncclNetPlugin_v\"", Some(FIND_NCCL)))
        .within(HostNccl);
    INSTALLER_STACK "installer.stack" => Row::declared(Text, Peers,
        "`tcpx`, `tcpxo` or `gib`, by the image of Google's NCCL installer on this node")
        .within(HostNccl);
    INSTALLER_VERSION "installer.version" => Row::declared(Text, Peers, "That image's tag")
        .follows(&[INSTALLER_STACK])
        .within(HostNccl);
    RDMA_PORTS_ACTIVE "rdma.ports_active" =>
        Row::read(Rdma, Number, Peers, "How many RDMA ports are active")
        .column("RDMA", 100, 55, Shown::WithValue)
        .missing(RDMA_PORTS_DOWN)
        .after(&[EFA_DEVICES]);
    RDMA_PORTS_UP "rdma.ports_up" => Row::read(Rdma, List, Never, "The active ports");
    RDMA_PORTS_DOWN "rdma.ports_down" =>
        Row::read(Rdma, List, Never, "The ports that are not active");
    RDMA_PORTS_DOWN_AMONG_SIBLINGS "rdma.ports_down_among_siblings" => Row::read(Rdma, List, Never,
        "Those of them where most ports of the same board and link layer are active");
    RDMA_RATE "rdma.rate" => Row::read(Rdma, List, Peers, "The active ports' rates, in Gb/s")
        .after(&[RDMA_PORTS_ACTIVE]);
    RDMA_FIRMWARE "rdma.firmware" => Row::read(Rdma, List, Peers, "The RDMA NICs' firmware")
        .in_cloud(SetByProvider);
    RDMA_GIDS "rdma.gids" => Row::read(Rdma, List, Never,
        "The filled GID entries among the first 16 of each active RoCE port, as `mlx5_0/1=0+1+2+3`");
    RDMA_NV_MEM "rdma.nv_mem" =>
        Row::read(Rdma, Text, Never, "The legacy `nv_mem` peer-memory client");
    RDMA_PEER_MEMORY "rdma.peer_memory" =>
        Row::read(Rdma, List, Never, "The names of all peer-memory clients");
    RDMA_VERBS_DEVICES "rdma.verbs_devices" => Row::evidence(Network, List,
        "The host's verbs devices, each with its NIC where the kernel says, as `uverbs0=mlx5_0`")
        .by_hand(ByHand::Script("ls /dev/infiniband /sys/class/infiniband_verbs"));
    RDMA_VERBS_LIBRARY "rdma.verbs_library" =>
        Row::evidence(Network, Text, "The `libibverbs` that is installed on the host");
    PCIE_ACS "pcie.acs" => Row::evidence(Network, List,
        "On bare metal, the switch ports between a GPU and its NIC on which ACS redirects traffic")
        .by_hand(ByHand::Script("sudo lspci -vvv | grep ACSCtl"))
        .news();
    OFED_VERSION "ofed.version" =>
        Row::read(Installed, Text, Peers, "The OFED or DOCA driver's `mlx5_core`")
        .within(NodeImage);
    EFA_DEVICES "efa.devices" => Row::read(Devices, Number, Peers, "EFA devices on the PCI bus");
    EFA_VERSION "efa.version" =>
        Row::read(Installed, Text, Peers, "The EFA installer that last ran on the host")
        .label("the host's efa.version")
        .within(NodeImage);
    LIBFABRIC_VERSION "libfabric.version" =>
        Row::read(Installed, Text, Peers, "The libfabric that it installed")
        .implied_by(&[EFA_VERSION])
        .label("the host's libfabric.version");
    NIC_COUNT "nic.count" =>
        Row::read(Devices, Number, Peers, "Network devices, counting those handed to a pod")
        .follows(&[EFA_DEVICES, RDMA_PORTS_ACTIVE])
        .in_cloud(FollowsPodsOnAws)
        .label("the number of NICs");
    NIC_VISIBLE "nic.visible" => Row::read(Devices, Number, Never,
        "Network interfaces with a device that the host itself has");
    NIC_MTU "nic.mtu" => Row::read(Devices, Numbers, Peers, "The MTUs of those")
        .follows(&[NIC_VISIBLE])
        .transient();
    TPU_CHIPS "tpu.chips" => Row::read(Devices, Number, Peers, "TPU chips on the PCI bus")
        .column("CHIPS", 35, 10, Shown::WithValue)
        .within(Accelerators);
    TPU_MODEL "tpu.model" => Row::read(Devices, List, Peers, "Their generation")
        .within(Accelerators);
    TPU_TYPE "tpu.type" => Row::declared(Text, Never, "The accelerator type in the Cloud TPU API");
    TPU_STATE "tpu.state" => Row::declared(Text, Never, "The state in the Cloud TPU API")
        .news();
    TPU_HEALTH "tpu.health" => Row::declared(Text, Never, "The health in the Cloud TPU API")
        .column("TPU HEALTH", 40, SPARE, Shown::WithValue)
        .news();
    TPU_MAINTENANCE "tpu.maintenance" =>
        Row::declared(Text, Never, "Maintenance that the Cloud TPU API announces");
    TPU_OOM_RUNTIME "tpu.oom_runtime" => Row::declared(Time, Never,
        "When the runtime last ran out of memory, by the API's symptoms");
    TPU_OOM_HBM "tpu.oom_hbm" => Row::declared(Time, Never, "When a chip last ran out of HBM");
    TPU_RUNTIME "tpu.runtime" => Row::declared(Text, Peers, "The Cloud TPU runtime version")
        .column("RUNTIME", 45, SPARE, Shown::WithValue)
        .within(NodeImage);
    NODE_NAME "node.name" => Row::declared(Text, Never,
        "The node's name, for a golden's `[[when]]` and for `--where`; reports do not list it as a fact");
    NODE_READY "node.ready" =>
        Row::declared(Flag, Never, "`true` or `false`, as the scheduler sees the node")
        .news();
    NODE_CORDONED "node.cordoned" =>
        Row::declared(Flag, Never, "`true` if it is cordoned or drained")
        .news();
    NODE_STATE "node.state" => Row::declared(Text, Never, "Slurm's state")
        .news();
    NODE_REASON "node.reason" => Row::declared(Text, Never, "Slurm's reason for a drain");
}
