//! Every fact that goldiff knows, declared once. Goldens, peers, columns and `docs/facts.md` all read this table.

use super::{Scope, environment};

/// How a fact is compared between peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compare {
    /// It differs by nature, or only serves a rule.
    Never,
    Peers,
    /// As [`Compare::Peers`], but sizes that follow a machine's memory may be a tenth apart.
    Roughly,
    /// Ranks that disagree cannot work together, whatever a golden allows.
    MustMatch,
    /// As [`Compare::MustMatch`], among the ranks of one TPU slice.
    WithinSlice,
}

#[derive(Debug)]
pub struct Spec {
    pub key: &'static str,
    pub compare: Compare,
    /// It changes with these facts, so it is compared only among peers that agree on them: one cause, one finding.
    pub follows: &'static [&'static str],
    /// The orchestrator tells it, not the probe.
    pub declared: bool,
    /// Tools differ in its letter case. It is kept in lower case, and a golden may use either.
    pub ignores_case: bool,
    pub about: &'static str,
}

const fn fact(key: &'static str, compare: Compare, about: &'static str) -> Spec {
    Spec {
        key,
        compare,
        follows: &[],
        declared: false,
        ignores_case: false,
        about,
    }
}

impl Spec {
    const fn follows(self, follows: &'static [&'static str]) -> Self {
        Self { follows, ..self }
    }

    const fn in_any_case(self) -> Self {
        Self {
            ignores_case: true,
            ..self
        }
    }

    const fn declared(self) -> Self {
        Self {
            declared: true,
            ..self
        }
    }
}

use Compare::{MustMatch, Never, Peers, Roughly};

const DRIVER: &[&str] = &["driver.version"];
const NCCL: &[&str] = &["nccl.version"];
const PLUGIN: &[&str] = &["nccl.plugin_abi"];

#[rustfmt::skip]
pub const HOST: &[Spec] = &[
    fact("os.id", Peers, "`ID` of the host's os-release"),
    fact("os.version", Peers, "`VERSION_ID` of the host's os-release").follows(&["os.id"]),
    fact("os.build", Peers, "`BUILD_ID`, or the build in the OS's name (Amazon Linux, Azure Linux)").follows(&["os.id", "os.version"]),
    fact("kernel.release", Peers, "The running kernel").follows(&["os.id", "os.version", "os.build"]),
    fact("cpu.vendor", Peers, "`GenuineIntel`, `AuthenticAMD`, or the Arm implementer"),
    fact("machine.model", Never, "The product name in DMI"),
    fact("driver.version", Peers, "The loaded NVIDIA or AMD kernel module"),
    fact("driver.flavor", Peers, "`open` or `proprietary`").follows(DRIVER),
    fact("driver.library", Peers, "The installed NVML library").follows(DRIVER),
    fact("driver.cuda", Peers, "The newest CUDA that the driver supports").follows(DRIVER),
    fact("gpu.vendor", Never, "`nvidia` or `amd`, by the PCI bus"),
    fact("gpu.model", Peers, "The GPUs' names"),
    fact("gpu.count", Peers, "GPUs that the driver has; without a driver, those on the bus"),
    fact("gpu.on_bus", Never, "GPUs on the PCI bus"),
    fact("gpu.advertised", Never, "Whole GPUs that the scheduler is told of").declared(),
    fact("gpu.vbios", Peers, "The GPUs' video BIOS").follows(&["gpu.model"]).in_any_case(),
    fact("gpu.firmware", Peers, "The GPUs' GSP firmware").follows(DRIVER),
    fact("nvidia_smi.status", Never, "`ok`, or how `nvidia-smi` failed on the host"),
    fact("nvswitch.count", Peers, "NVSwitches on the PCI bus"),
    fact("fabric_manager.version", Peers, "The installed fabric manager").follows(DRIVER),
    fact("container_toolkit.version", Peers, "NVIDIA's container toolkit"),
    fact("rocm.version", Peers, "The installed ROCm"),
    fact("nccl.version", Peers, "The NCCL installed on the host, from its bytes").follows(&["installer.version"]),
    fact("nccl.plugin_abi", Peers, "The highest ABI of the net plugin installed on the host").follows(&["installer.version"]),
    fact("installer.stack", Peers, "`tcpx`, `tcpxo` or `gib`, by the image of Google's NCCL installer on this node").declared(),
    fact("installer.version", Peers, "That image's tag").follows(&["installer.stack"]).declared(),
    fact("rdma.ports_active", Peers, "How many RDMA ports are active"),
    fact("rdma.ports_up", Never, "The active ports"),
    fact("rdma.ports_down", Never, "The ports that are not active"),
    fact("rdma.ports_down_among_siblings", Never, "Those of them where most ports of the same board and link layer are active"),
    fact("rdma.rate", Peers, "The active ports' rates, in Gb/s"),
    fact("rdma.firmware", Peers, "The RDMA NICs' firmware"),
    fact("rdma.gids", Never, "The filled GID entries among the first 16 of each active RoCE port, as `mlx5_0/1=0+1+2+3`"),
    fact("rdma.nv_mem", Never, "The legacy `nv_mem` peer-memory client"),
    fact("ofed.version", Peers, "The OFED or DOCA driver's `mlx5_core`"),
    fact("efa.devices", Peers, "EFA devices on the PCI bus"),
    fact("efa.version", Peers, "The EFA installer that last ran on the host"),
    fact("libfabric.version", Peers, "The libfabric that it installed").follows(&["efa.version"]),
    fact("nic.count", Peers, "Network devices, counting those handed to a pod").follows(&["efa.devices", "rdma.ports_active"]),
    fact("nic.visible", Never, "Network interfaces with a device that the host itself has"),
    fact("nic.mtu", Peers, "The MTUs of those").follows(&["nic.visible"]),
    fact("tpu.chips", Peers, "TPU chips on the PCI bus"),
    fact("tpu.model", Peers, "Their generation"),
    fact("tpu.type", Never, "The accelerator type in the Cloud TPU API").declared(),
    fact("tpu.state", Never, "The state in the Cloud TPU API").declared(),
    fact("tpu.health", Never, "The health in the Cloud TPU API").declared(),
    fact("tpu.maintenance", Never, "Maintenance that the Cloud TPU API announces").declared(),
    fact("tpu.oom_runtime", Never, "When the runtime last ran out of memory, by the API's symptoms").declared(),
    fact("tpu.oom_hbm", Never, "When a chip last ran out of HBM").declared(),
    fact("tpu.runtime", Peers, "The Cloud TPU runtime version").declared(),
    fact("node.ready", Never, "`true` or `false`, as the scheduler sees the node").declared(),
    fact("node.cordoned", Never, "`true` if it is cordoned or drained").declared(),
    fact("node.state", Never, "Slurm's state").declared(),
    fact("node.reason", Never, "Slurm's reason for a drain").declared(),
];

#[rustfmt::skip]
pub const WORKLOAD: &[Spec] = &[
    fact("image", Peers, "The container's image").declared(),
    fact("image.digest", Peers, "The digest that it resolved to").follows(&["image"]).declared(),
    fact("job.nodes", Never, "How many nodes the job asks for or runs on").declared(),
    fact("devices.held", Never, "Accelerators given to the container; on a plain host, its worker processes").declared(),
    fact("nccl.version", MustMatch, "The NCCL that the process mapped, from its bytes"),
    fact("nccl.cuda", Peers, "The CUDA that it was built with").follows(NCCL),
    fact("nccl.accepted_abis", Never, "Each N of `ncclNetPlugin_vN` that it looks for"),
    fact("nccl.shadowed", Never, "Other versions of NCCL that the process could have loaded, with their paths"),
    fact("nccl.plugin_abis", MustMatch, "Each N of `ncclNetPlugin_vN` in the net plugin").follows(PLUGIN),
    fact("nccl.plugin_abi", MustMatch, "The highest of those"),
    fact("nccl.plugin_version", MustMatch, "The plugin's release, where its file states one (aws-ofi-nccl, TCPX, gIB)").follows(PLUGIN),
    fact("nccl.profile", Never, "The literal settings of the closest `nccl-env-profile*.sh` beside the plugin"),
    fact("rccl.version", MustMatch, "The RCCL that the process mapped"),
    fact("cuda.runtime", Peers, "The mapped `libcudart`, by its file name or its wheel").follows(&["image", "python.torch"]),
    fact("cuda.driver_library", Peers, "The mapped `libcuda`").follows(DRIVER),
    fact("cudnn.version", Peers, "The mapped `libcudnn`, by its file name or its wheel").follows(&["image", "python.torch"]),
    fact("efa.version", Peers, "The EFA installer that last ran in the container").follows(&["image"]),
    fact("libfabric.version", Peers, "The libfabric that it installed").follows(&["image", "efa.version"]),
    fact("sidecar.stack", Never, "`tcpx` or `tcpxo`, by the image of the pod's receive-datapath sidecar").declared(),
    fact("sidecar.version", MustMatch, "That image's tag").declared(),
    fact("libraries.replaced", Never, "Mapped libraries that were deleted or replaced on disk"),
    fact("limit.memlock", Roughly, "The process's soft limit on locked memory, in bytes, or `unlimited`"),
    fact("cap.ipc_lock", Never, "`true` if the process holds `CAP_IPC_LOCK`, which lifts that limit"),
    fact("shm.size", Roughly, "The size of its `/dev/shm`, in bytes"),
    fact("nvidia_smi.status", Never, "`ok`, or how `nvidia-smi` failed inside the container (pod exec only)"),
    fact("collected.env", Never, "The variable names that were looked for; any of them that is not listed is absent"),
    fact("collected.python", Never, "The same for Python distributions"),
];

/// A family in which a golden may name any member.
pub struct Family {
    pub prefix: &'static str,
    pub scope: Scope,
    pub about: &'static str,
}

#[rustfmt::skip]
pub const FAMILIES: &[Family] = &[
    Family { prefix: "module.", scope: Scope::Host, about: "A loaded kernel module's version, or `loaded` if it states none" },
    Family { prefix: "sysctl.", scope: Scope::Host, about: "A kernel setting, with single spaces between its fields" },
    Family { prefix: "env.", scope: Scope::Workload, about: "A variable that the process started with, or that NCCL's conf files add" },
    Family { prefix: "python.", scope: Scope::Workload, about: "A distribution in the process's Python environment" },
];

/// Kernel modules that are read without a golden naming them.
pub const MODULES: &[&str] = &[
    "nvidia_peermem",
    "gdrdrv",
    "efa",
    "efa_nv_peermem",
    "mlx5_ib",
    "ib_uverbs",
    "import_helper",
];

/// Python distributions that are read without a golden naming them. `*` ends a prefix.
#[rustfmt::skip]
pub const DISTRIBUTIONS: &[&str] = &[
    "torch", "torch-xla", "jax", "jaxlib", "jax-cuda*", "libtpu", "libtpu-nightly", "tensorflow", "triton", "nvidia-*",
    "deepspeed", "megatron-core", "transformer-engine", "flash-attn", "vllm", "kubernetes",
];

const FRAMEWORKS: &[&str] = &[
    "torch",
    "torch-xla",
    "jax",
    "jaxlib",
    "libtpu",
    "libtpu-nightly",
    "tensorflow",
];

pub fn specs(scope: Scope) -> &'static [Spec] {
    match scope {
        Scope::Host => HOST,
        Scope::Workload => WORKLOAD,
        Scope::Job => &[],
    }
}

pub fn spec(scope: Scope, key: &str) -> Option<&'static Spec> {
    specs(scope).iter().find(|spec| spec.key == key)
}

pub fn ignores_case(scope: Scope, key: &str) -> bool {
    spec(scope, key).is_some_and(|spec| spec.ignores_case)
}

pub fn compare(scope: Scope, key: &str) -> Compare {
    match key.split_once('.') {
        Some(("env", name)) => environment::compare(name),
        Some(("python", name)) if FRAMEWORKS.contains(&name) => MustMatch,
        Some(("python" | "module" | "sysctl", _)) => Peers,
        _ => spec(scope, key).map_or(Never, |spec| spec.compare),
    }
}

pub fn follows(scope: Scope, key: &str) -> &'static [&'static str] {
    match key.split_once('.') {
        Some(("module", "nvidia_peermem")) => DRIVER,
        Some(("module", _)) => &["kernel.release", "os.build", "ofed.version", "efa.version"],
        Some(("python", "jaxlib")) => &["python.jax"],
        Some(("python", name)) if name.starts_with("nvidia-nccl") => {
            &["nccl.version", "image", "python.torch"]
        }
        Some(("python", name)) if !FRAMEWORKS.contains(&name) => {
            &["image", "image.digest", "python.torch", "python.jax"]
        }
        Some(("env", "NCCL_VERSION" | "CUDA_VERSION" | "CUDNN_VERSION")) => {
            &["image", "image.digest"]
        }
        _ => spec(scope, key).map_or(&[], |spec| spec.follows),
    }
}

/// The canonical spelling of a key in an open family, if its name is well formed.
pub fn open_key(key: &str) -> Option<String> {
    let (family, name) = key.split_once('.')?;
    let is_made_of = |extra: &str| {
        !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
    };
    match family {
        "env" if is_made_of("_") => Some(key.into()),
        "python" if is_made_of("_.-") => Some(format!("python.{}", distribution_name(name))),
        "module" if is_made_of("_-") => Some(key.replace('-', "_")),
        "sysctl" if is_made_of("_.-") && name.split('.').all(|part| !part.is_empty()) => {
            Some(key.into())
        }
        _ => None,
    }
}

/// A distribution's name as the Python Package Index normalises it.
pub fn distribution_name(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '.'], "-")
}

/// The canonical spelling of `key`, if `scope` has such a fact.
pub fn canonical(scope: Scope, key: &str) -> Option<String> {
    match FAMILIES
        .iter()
        .find(|family| key.starts_with(family.prefix))
    {
        Some(family) => open_key(key).filter(|_| family.scope == scope),
        None => spec(scope, key).map(|spec| spec.key.into()),
    }
}

/// Where a fact stands in lists: in the order of the tables above, then the open families.
pub fn position(scope: Scope, key: &str) -> usize {
    let specs = specs(scope);
    specs
        .iter()
        .position(|spec| spec.key == key)
        .unwrap_or(specs.len() + usize::from(key.starts_with("env.")))
}

/// A fact as a sentence names it.
pub fn label(scope: Scope, key: &str) -> &str {
    match (scope, key) {
        (Scope::Host, "nccl.version") => "the host's NCCL",
        (Scope::Host, "nccl.plugin_abi") => "the host's net plugin ABI",
        (Scope::Host, "efa.version") => "the host's efa.version",
        (Scope::Host, "libfabric.version") => "the host's libfabric.version",
        (Scope::Workload, "nvidia_smi.status") => "the container's nvidia-smi",
        (_, "nccl.version") => "NCCL",
        (_, "nccl.plugin_abi") => "net plugin ABI",
        (_, "driver.version") => "driver",
        (_, "os.build") => "OS build",
        (_, "kernel.release") => "kernel",
        _ => key
            .strip_prefix("env.")
            .or(key.strip_prefix("python."))
            .unwrap_or(key),
    }
}
