//! The variables that code asks for by name. Any other is `Family::Variable.key(name)`.

use super::row::{ByHand, Kind, Row};
use super::workload::COLLECTED_ENV;
use crate::model::{Key, Topic, Unit, environment};

macro_rules! variables {
    ($($name:ident)*) => {
        $(pub const $name: &Key = &Key::fixed(concat!("env.", stringify!($name)));)*
    };
}

variables! {
    RANK LOCAL_RANK NODE_RANK GROUP_RANK PMI_RANK CLOUD_TPU_TASK_ID
    WORLD_SIZE MASTER_ADDR MASTER_PORT JOB_COMPLETION_INDEX
    OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE
    SLURM_JOB_ID SLURM_STEP_ID SLURM_PROCID SLURM_NTASKS SLURM_LOCALID SLURM_STEP_NODELIST
    JAX_COORDINATOR_ADDRESS JAX_COORDINATOR_PORT JAX_NUM_PROCESSES JAX_PROCESS_ID
    LD_LIBRARY_PATH
    LD_PRELOAD
    NCCL_DMABUF_ENABLE NCCL_NET_GDR_LEVEL
    TPU_WORKER_ID TPU_WORKER_HOSTNAMES TPU_PROCESS_ADDRESSES TPU_SKIP_MDS_QUERY TPU_LIBRARY_PATH
    MEGASCALE_COORDINATOR_ADDRESS MEGASCALE_NUM_SLICES MEGASCALE_SLICE_ID
    NCCL_IB_DISABLE NCCL_IB_GID_INDEX NCCL_IB_HCA NCCL_SHM_DISABLE NCCL_NET_PLUGIN
    NCCL_NET NCCL_IBEXT_DISABLE NCCL_FASTRAK_IFNAME NCCL_GPUDIRECTTCPX_SOCKET_IFNAME FI_PROVIDER
    NCCL_SOCKET_IFNAME NCCL_SOCKET_FAMILY NCCL_COMM_ID GLOO_SOCKET_IFNAME
    NCCL_IB_ADDR_FAMILY NCCL_IB_ADDR_RANGE NCCL_IB_ROCE_VERSION_NUM
    NCCL_MNNVL_ENABLE NCCL_CUMEM_ENABLE NCCL_CROSS_NIC NCCL_ALGO NCCL_PROTO FI_EFA_SET_CUDA_SYNC_MEMOPS
    CUDA_VISIBLE_DEVICES NVIDIA_VISIBLE_DEVICES TPU_VISIBLE_CHIPS SLURM_STEP_GPUS SLURM_JOB_GPUS
}

pub const OMPI_HNP_URI: &Key = &Key::fixed("env.OMPI_MCA_orte_hnp_uri");

/// The variables that number a process within its job, best first.
pub const RANKS: &[&Key] = &[
    RANK,
    OMPI_COMM_WORLD_RANK,
    PMI_RANK,
    SLURM_PROCID,
    JAX_PROCESS_ID,
    TPU_WORKER_ID,
    CLOUD_TPU_TASK_ID,
];

/// Those of them that count across a whole job. The TPU's count within one slice.
pub const JOB_WIDE_RANKS: &[&Key] = RANKS.split_at(5).0;

/// A variable that numbers ranks, with the one that says how many there are.
pub type Numbering = (&'static Key, &'static Key);
pub const BY_TORCH: Numbering = (RANK, WORLD_SIZE);
pub const BY_JAX: Numbering = (JAX_PROCESS_ID, JAX_NUM_PROCESSES);
pub const BY_OPEN_MPI: Numbering = (OMPI_COMM_WORLD_RANK, OMPI_COMM_WORLD_SIZE);
const BY_SLURM: Numbering = (SLURM_PROCID, SLURM_NTASKS);
/// The first that a process has counts.
pub const NUMBERINGS: [Numbering; 4] = [BY_TORCH, BY_JAX, BY_OPEN_MPI, BY_SLURM];

/// The variables that name where a job's ranks meet.
pub const COORDINATORS: [&Key; 2] = [MASTER_ADDR, JAX_COORDINATOR_ADDRESS];

/// They agree within one job, and differ from job to job.
const OF_ONE_JOB: &[&str] = &[
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "NCCL_COMM_ID",
    "NCCL_SOCKET_MAGIC",
    "MEGASCALE_COORDINATOR_ADDRESS",
    "MEGASCALE_NUM_SLICES",
];

pub const ABOUT: &str = "A variable that the process started with, or that NCCL's conf files add";

pub(super) fn row(name: &str) -> Row {
    let row = Row::read(
        Topic::Workloads,
        Kind::Text,
        environment::compare(name),
        ABOUT,
    )
    .shown_under(COLLECTED_ENV)
    .within(Unit::Settings)
    .by_hand(ByHand::Variable);
    if OF_ONE_JOB.contains(&name) {
        row.transient()
    } else {
        row
    }
}
