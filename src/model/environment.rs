//! Which environment variables are read, and which must agree between ranks.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::catalog::Compare;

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
    "NVIDIA_VISIBLE_DEVICES",
];

pub fn is_read_by_default(name: &str) -> bool {
    LAUNCH.contains(&name) || READ.iter().any(|pattern| super::text::fits(name, pattern))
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

const PER_SLICE: &[&str] = &["TPU_WORKER_HOSTNAMES", "TPU_PROCESS_ADDRESSES", "TPU_NAME"];

/// A name with one of these words is about one process, one host, or logging.
#[rustfmt::skip]
const OWN_WORDS: &[&str] = &[
    "DEBUG", "LOG", "LOGS", "TRACE", "DUMP", "VERBOSE", "VMODULE", "CACHE", "DIR", "RANK", "ID", "IDS", "HOSTID",
    "HOSTNAME", "UUID", "VISIBLE", "RAS", "SERVICE", "PORT", "PORTS", "IP",
];

pub fn compare(name: &str) -> Compare {
    if MUST_MATCH.contains(&name) {
        Compare::MustMatch
    } else if PER_SLICE.contains(&name) {
        Compare::WithinSlice
    } else if LAUNCH.contains(&name)
        // The rule on ranks judges these two.
        || matches!(name, "JAX_COORDINATOR_ADDRESS" | "JAX_NUM_PROCESSES")
        || name.split('_').any(|word| OWN_WORDS.contains(&word))
    {
        Compare::Never
    } else {
        Compare::Peers
    }
}

/// NCCL's guide gives each of these the default 0.
const OFF_BY_DEFAULT: &[&str] = &[
    "NCCL_IB_DISABLE",
    "NCCL_P2P_DISABLE",
    "NCCL_SHM_DISABLE",
    "NCCL_COLLNET_ENABLE",
];

/// One text for all the ways to spell a setting, where None is unset.
pub fn meaning<'a>(name: &str, value: Option<&'a str>) -> Option<Cow<'a, str>> {
    match value? {
        "0" if OFF_BY_DEFAULT.contains(&name) => None,
        list if matches!(name, "NCCL_PROTO" | "NCCL_ALGO") && !list.contains(['^', ';', ':']) => {
            let items: BTreeSet<String> = list.split(',').map(str::to_lowercase).collect();
            Some(Vec::from_iter(items).join(",").into())
        }
        text => Some(text.into()),
    }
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
