//! Which environment variables are read, and which must agree between ranks.

use super::catalog::Compare;
use super::text::fits;

/// Read from every workload. `*` ends a prefix. The second row holds slips of `NCCL_`.
#[rustfmt::skip]
pub const READ: &[&str] = &[
    "NCCL_*", "RCCL_*", "OFI_NCCL_*", "FI_*", "UCX_*", "RDMAV_*", "NVSHMEM_*", "GLOO_*", "CUDA_*", "CUDNN_*", "HSA_*",
    "NCL_*", "NCLL_*", "nccl_*",
    "TORCH_*", "PYTORCH_*", "TPU_*", "LIBTPU_*", "XLA_*", "JAX_*", "PJRT_*", "MEGASCALE_*", "LD_*",
];

/// Read too, since they tell how a job's ranks find each other. They differ by nature.
#[rustfmt::skip]
pub const LAUNCH: &[&str] = &[
    "RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "JOB_COMPLETION_INDEX",
    "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_MCA_orte_hnp_uri", "PMI_RANK", "CLOUD_TPU_TASK_ID",
    "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", "SLURM_STEP_NODELIST",
    "SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "NVIDIA_VISIBLE_DEVICES",
];

/// The names and patterns that are read without being asked for.
pub fn read_by_default<'a>() -> impl Iterator<Item = &'a str> {
    READ.iter().chain(LAUNCH).copied()
}

pub fn is_read_by_default(name: &str) -> bool {
    read_by_default().any(|pattern| fits(name, pattern))
}

/// They shape the protocol: ranks that disagree hang or fail.
#[rustfmt::skip]
const MUST_MATCH: &[&str] = &[
    "NCCL_ALGO", "NCCL_PROTO", "NCCL_BUFFSIZE", "NCCL_LL_BUFFSIZE", "NCCL_LL128_BUFFSIZE", "NCCL_NTHREADS",
    "NCCL_LL128_NTHREADS", "NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_MIN_CTAS", "NCCL_MAX_CTAS",
    "NCCL_MIN_P2P_NCHANNELS", "NCCL_MAX_P2P_NCHANNELS", "NCCL_NCHANNELS_PER_NET_PEER", "NCCL_P2P_NET_CHUNKSIZE",
    "NCCL_P2P_PCI_CHUNKSIZE", "NCCL_P2P_NVL_CHUNKSIZE", "NCCL_NVLS_CHUNKSIZE", "NCCL_NVLSTREE_MAX_CHUNKSIZE",
    "NCCL_P2P_LL_THRESHOLD", "NCCL_NET", "NCCL_IB_DISABLE", "NCCL_NVLS_ENABLE", "NCCL_COLLNET_ENABLE",
    "NCCL_MNNVL_ENABLE", "NCCL_CUMEM_ENABLE", "NCCL_RUNTIME_CONNECT", "NCCL_NET_OVERHEAD", "NCCL_IB_QPS_PER_CONNECTION",
    "NCCL_IB_SPLIT_DATA_ON_QPS", "NCCL_COMM_ID", "NCCL_SOCKET_MAGIC",
    "TPU_ACCELERATOR_TYPE", "TPU_CHIPS_PER_HOST_BOUNDS", "TPU_HOST_BOUNDS", "TPU_PROCESS_BOUNDS",
    "TPU_CHIPS_PER_PROCESS_BOUNDS", "LIBTPU_INIT_ARGS", "MEGASCALE_NUM_SLICES", "MEGASCALE_COORDINATOR_ADDRESS",
];

#[rustfmt::skip]
const PER_SLICE: &[&str] = &["TPU_WORKER_HOSTNAMES", "TPU_PROCESS_ADDRESSES", "TPU_NAME", "MEGASCALE_SLICE_ID"];

/// The variables in which the ranks of a healthy job may differ at will, each list with its reason.
/// Any other variable is compared, and is excused only where its value follows the rank.
#[rustfmt::skip]
pub const NEVER_COMPARED: &[(&str, &[&str])] = &[
    ("`rank-conflict` judges it", &[
        "JAX_COORDINATOR_ADDRESS", "JAX_COORDINATOR_PORT", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID", "TPU_WORKER_ID",
    ]),
    ("It names the rank's own devices, host or port", &[
        "CUDA_VISIBLE_DEVICES", "JAX_CUDA_VISIBLE_DEVICES", "JAX_ROCM_VISIBLE_DEVICES", "JAX_LOCAL_DEVICE_IDS",
        "TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES", "TPU_PROCESS_PORT", "TPU_HOSTNAME_OVERRIDE",
        "TPU_RUNTIME_METRICS_PORTS", "TPU_MESH_CONTROLLER_PORT", "PJRT_LOCAL_PROCESS_RANK", "NCCL_HOSTID",
        "NCCL_RAS_ADDR", "NCCL_MNNVL_UUID", "NCCL_MNNVL_CLIQUE_ID",
    ]),
    ("An image sets it to say how it was built, and `mpirun` passes it only to the ranks beside it", &[
        "CUDA_VERSION", "CUDA_DRIVER_VERSION", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDA_ARCH_LIST",
        "CUDA_PKG_VERSION", "CUDNN_VERSION", "CUDNN_FRONTEND_VERSION", "CUDNN_PATH", "CUDNN_HOME", "NCCL_VERSION",
        "NCCL_HOME", "NCCL_ROOT", "NCCL_DIR", "NCCL_LIB_DIR", "NCCL_INCLUDE_DIR", "NCCL_TESTS_VERSION",
        "NVSHMEM_VERSION", "NVSHMEM_HOME", "NVSHMEM_DIR", "UCX_VERSION", "UCX_HOME", "PYTORCH_VERSION",
        "PYTORCH_BUILD_VERSION", "PYTORCH_BUILD_NUMBER", "PYTORCH_HOME", "TORCH_VERSION", "TORCH_CUDA_ARCH_LIST",
        "JAX_VERSION",
    ]),
    ("It only logs or dumps, which is often asked of one rank", &[
        "NCCL_DEBUG", "NCCL_DEBUG_*", "NCCL_WARN_ENABLE_DEBUG_INFO", "NCCL_TOPO_DUMP_FILE*", "NCCL_GRAPH_DUMP_FILE*",
        "NCCL_PARAM_DUMP_ALL", "NCCL_PROXY_DUMP_SIGNAL", "NCCL_RMA_PROXY_DUMP_SIGNAL", "RCCL_LOG_LEVEL", "FI_LOG_*",
        "UCX_LOG_*", "GLOO_LOG_LEVEL", "NVSHMEM_DEBUG*", "NVSHMEM_INFO", "CUDA_LOG_FILE", "CUDA_COREDUMP_*",
        "CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "CUDNN_LOG*", "CUDNN_FRONTEND_LOG_*", "LD_DEBUG*", "TORCH_LOGS*",
        "TORCH_TRACE", "TORCH_CPP_LOG_LEVEL", "TORCH_SHOW_CPP_STACKTRACES", "TORCH_COMPILE_DEBUG*", "TORCH_FR_*",
        "TORCH_NCCL_TRACE_*", "TORCH_NCCL_DEBUG_INFO_*", "TORCH_NCCL_DUMP_ON_TIMEOUT", "PYTORCH_JIT_LOG_LEVEL",
        "JAX_LOG_*", "JAX_LOGGING_LEVEL", "JAX_DEBUG_LOG_MODULES", "JAX_EXPLAIN_CACHE_MISSES", "JAX_DUMP_IR_*",
        "JAX_TRACEBACK_FILTERING", "XLA_SAVE_TENSORS_*", "XLA_METRICS_FILE", "TPU_LOG_DIR", "TPU_MIN_LOG_LEVEL",
        "TPU_STDERR_LOG_LEVEL", "TPU_VMODULE",
    ]),
    ("A profiler sets it in the ranks that it traces", &[
        "CUDA_INJECTION32_PATH", "CUDA_INJECTION64_PATH", "NCCL_PROFILER_PLUGIN", "NCCL_PROFILE_*",
        "NCCL_PROXY_PROFILE", "NCCL_INSPECTOR_*", "HSA_TOOLS_LIB", "TORCH_PROFILER_*", "JAX_PROFILER_*",
    ]),
    ("It says where the process keeps files of its own", &[
        "CUDA_CACHE_*", "CUDA_MPS_LOG_DIRECTORY", "TORCH_HOME", "TORCH_EXTENSIONS_DIR", "PYTORCH_KERNEL_CACHE_PATH",
        "JAX_COMPILATION_CACHE_DIR", "XLA_PERSISTENT_CACHE_PATH",
    ]),
];

pub fn compare(name: &str) -> Compare {
    let mut excused = NEVER_COMPARED.iter().flat_map(|(_, names)| *names);
    if MUST_MATCH.contains(&name) {
        Compare::MustMatch
    } else if PER_SLICE.contains(&name) {
        Compare::WithinSlice
    } else if LAUNCH.contains(&name)
        || excused.any(|pattern| fits(name, pattern))
        || has_form_of_service_link(name)
    {
        Compare::Never
    } else {
        Compare::Peers
    }
}

/// Kubernetes gives a pod variables for each Service that exists when it starts. Those of a Service
/// such as `nccl-test` have a prefix that is read.
pub fn links_a_service(name: &str, value: &str) -> bool {
    let is_address = value.starts_with("tcp://") || value.starts_with("udp://");
    (is_address && name.ends_with("_PORT")) || has_form_of_service_link(name)
}

/// `X_SERVICE_HOST`, `X_SERVICE_PORT`, `X_SERVICE_PORT_SSH`, or `X_PORT_22_TCP` and what follows it.
fn has_form_of_service_link(name: &str) -> bool {
    let names_a_port = name.rsplit_once("_PORT_").is_some_and(|(_, port)| {
        let protocol = port.trim_start_matches(|c: char| c.is_ascii_digit());
        protocol.starts_with("_TCP") || protocol.starts_with("_UDP")
    });
    names_a_port || name.ends_with("_SERVICE_HOST") || name.contains("_SERVICE_PORT")
}

/// How a variable picks among its node's network devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selector {
    /// Interfaces, as [`selects`] reads the value.
    InterfacePrefixes,
    /// Interfaces by their whole names.
    InterfaceNames,
    /// RDMA ports, as [`selects`] reads the value.
    Ports,
    /// An entry of each RoCE port's GID table.
    Gid,
    /// In a way that goldiff does not work out.
    Other,
}

pub fn selector(name: &str) -> Option<Selector> {
    match name {
        "NCCL_SOCKET_IFNAME" | "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME" => {
            Some(Selector::InterfacePrefixes)
        }
        "GLOO_SOCKET_IFNAME"
        | "NCCL_FASTRAK_CTRL_DEV"
        | "NCCL_GPUDIRECTTCPX_CTRL_DEV"
        | "FI_TCP_IFACE"
        | "FI_SOCKETS_IFACE" => Some(Selector::InterfaceNames),
        "NCCL_IB_HCA" => Some(Selector::Ports),
        "NCCL_IB_GID_INDEX" => Some(Selector::Gid),
        "UCX_NET_DEVICES"
        | "NVSHMEM_HCA_LIST"
        | "NVSHMEM_HCA_PE_MAPPING"
        | "FI_EFA_IFACE"
        | "FI_VERBS_IFACE"
        | "FI_CXI_DEVICE_NAME"
        | "NCCL_OOB_NET_IFNAME"
        | "NCCL_FASTRAK_IFNAME"
        | "NCCL_GPUDIRECTTCPX_SOCKET_IFNAME" => Some(Selector::Other),
        _ => None,
    }
}

/// Whether one of NCCL's lists takes this interface, or this port as in `mlx5_0/1`. A list has
/// prefixes, each with an optional `:port`. A leading `^` excludes them, and a leading `=` asks for
/// whole names.
pub fn selects(list: &str, port: &str) -> bool {
    let (device, number) = port.split_once('/').unwrap_or((port, ""));
    let excludes = list.starts_with('^');
    let list = list.strip_prefix('^').unwrap_or(list);
    let is_exact = list.starts_with('=');
    let list = list.strip_prefix('=').unwrap_or(list);
    let mut entries = list
        .split(',')
        .map(|entry| entry.split(':'))
        .filter_map(|mut parts| Some((parts.next()?, parts.next().unwrap_or_default())))
        .filter(|(name, _)| !name.is_empty())
        .peekable();
    let names_the_port = |(name, wanted): (&str, &str)| {
        let names_the_device = device == name || (!is_exact && device.starts_with(name));
        names_the_device && (wanted.is_empty() || number.is_empty() || wanted == number)
    };
    // A list without entries names everything.
    (entries.peek().is_none() || entries.any(names_the_port)) != excludes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_differs_by_nature_is_not_compared() {
        for name in [
            "RANK",
            "CUDA_VISIBLE_DEVICES",
            "NCCL_DEBUG_FILE",
            "NCCL_HOSTID",
            "TPU_WORKER_ID",
            "TPU_PROCESS_PORT",
        ] {
            assert_eq!(compare(name), Compare::Never, "{name}");
        }
        assert_eq!(compare("NCCL_IB_DISABLE"), Compare::MustMatch);
        assert_eq!(compare("NCCL_IB_GID_INDEX"), Compare::Peers);
    }
}
