//! How a job's ranks find each other: what `jax.distributed.initialize()` would work out, by JAX's
//! own order of detection (`jax/_src/clusters/`), or the rendezvous that PyTorch's variables name.

use std::collections::{BTreeMap, HashMap};

use super::case::Case;
use super::places;
use super::subject::Subject;
use crate::model::catalog::workload::COLLECTED_ENV;
use crate::model::catalog::{env, host, python};
use crate::model::{Bootstrap, BootstrapMethod, Facts, Job, JobId, Key, LeftToKubernetes, nodeset};

const KUBERNETES_PORT: u64 = 55527;
const TPU_PORT: u64 = 8482;
/// Open MPI's and Slurm's ports come from the job's number, in the top 4,096.
const JOB_PORTS: u64 = 4096;
/// JAX takes the Slurm path where all of these are set.
const IN_SLURM_STEP: [&Key; 5] = [
    env::SLURM_JOB_ID,
    env::SLURM_STEP_NODELIST,
    env::SLURM_NTASKS,
    env::SLURM_PROCID,
    env::SLURM_LOCALID,
];

pub type Bootstraps = HashMap<JobId, Bootstrap>;

pub fn work_out(case: &Case) -> Bootstraps {
    let mut by_job: HashMap<&JobId, Vec<Subject>> = HashMap::new();
    for set in case.rank_sets() {
        if let Some(job) = &set.workload.job {
            by_job.entry(job).or_default().extend(&set.ranks);
        }
    }
    let on_several_nodes = case.jobs.iter().filter(|job| job.size > 1);
    let bootstraps = on_several_nodes.filter_map(|job| {
        let ranks = by_job.get(&job.id).map_or(&[][..], Vec::as_slice);
        Some((job.id.clone(), bootstrap(case, job, ranks)?))
    });
    bootstraps.collect()
}

#[derive(Clone, Copy)]
struct Variables<'a>(&'a Facts);

impl<'a> Variables<'a> {
    fn get(self, key: &Key) -> Option<&'a str> {
        self.0.value(key).filter(|value| !value.is_empty())
    }

    fn number(self, key: &Key) -> Option<u32> {
        self.get(key)?.parse().ok()
    }

    fn tpu_workers(self) -> Option<impl Iterator<Item = &'a str>> {
        let addresses = self.get(env::TPU_PROCESS_ADDRESSES);
        Some(
            addresses
                .or(self.get(env::TPU_WORKER_HOSTNAMES))?
                .split(','),
        )
    }

    fn torch_coordinator(self) -> Option<String> {
        let host = self.get(env::MASTER_ADDR)?;
        Some(format!("{host}:{}", self.get(env::MASTER_PORT)?))
    }
}

/// The variables by which a program names its own rendezvous.
struct Named {
    coordinator: String,
    count: &'static Key,
    id: &'static Key,
}

/// Where a detected method would meet.
struct Rendezvous {
    host: Option<String>,
    port: u64,
    count: Option<u32>,
}

fn bootstrap(case: &Case, job: &Job, ranks: &[Subject]) -> Option<Bootstrap> {
    let launch = job.launch.as_ref();
    let first = ranks
        .iter()
        .copied()
        .filter(|rank| case.fact(*rank, COLLECTED_ENV).is_known())
        .min_by_key(|rank| case.workload(*rank).map(|it| (it.rank, &it.name)));
    let variables = match first {
        Some(first) => Variables(case.facts(first)),
        None => Variables(&launch?.facts),
    };
    let has_jax = |rank: &Subject| case.facts(*rank).value(python::JAX).is_some();
    let names_jax = first.is_none() && launch.is_some_and(|launch| launch.names_jax);
    let jax = names_jax || ranks.iter().any(has_jax);
    let is_on_tpu = |rank: &Subject| case.facts(rank.host()).value(host::TPU_CHIPS).is_some();
    let has_tpu = launch.is_some_and(|launch| launch.holds_tpu) || ranks.iter().any(is_on_tpu);

    let detected = if launch.is_some() && !jax {
        BootstrapMethod::K8s
    } else {
        detect(variables, has_tpu)
    };
    let named = named_rendezvous(job, variables, jax);
    let found_nothing = detected == BootstrapMethod::K8s && launch.is_none();
    let method = match named {
        Some(_) if jax || found_nothing => BootstrapMethod::Explicit,
        None if found_nothing => return None,
        _ => detected,
    };

    let process_id = |rank: Subject| {
        let own = Variables(case.facts(rank));
        let given = named.as_ref().and_then(|named| own.number(named.id));
        let number = case.process(rank).and_then(|process| process.rank);
        let of_torch = if named.is_some() && !jax {
            number
        } else {
            None
        };
        given
            .or(of_torch)
            .or_else(|| detected_id(case, job, detected, rank))
            .or(number)
    };
    let process_ids = name_processes(case, ranks, process_id);

    let rendezvous = rendezvous(detected, job, variables);
    let named_count = named
        .as_ref()
        .and_then(|named| variables.number(named.count));
    // A spec may take the id from the pod's own fields, so only a process can be seen to lack it.
    let has_named_id = first.is_none() || variables.get(env::JAX_PROCESS_ID).is_some();
    let left_to_kubernetes = match named {
        _ if !jax || detected != BootstrapMethod::K8s => LeftToKubernetes::Nothing,
        None => LeftToKubernetes::Everything,
        Some(_) if named_count.is_some() && has_named_id => LeftToKubernetes::Nothing,
        Some(_) => LeftToKubernetes::Numbers,
    };
    let lacks_package =
        |rank: &Subject| has_jax(rank) && case.facts(*rank).get(python::KUBERNETES).is_absent();
    let port = match variables.get(env::JAX_COORDINATOR_PORT) {
        Some(port) => port.into(),
        None => rendezvous.port.to_string(),
    };
    Some(Bootstrap {
        method,
        coordinator: match named {
            Some(named) => Some(named.coordinator),
            None => rendezvous.host.map(|host| format!("{host}:{port}")),
        },
        process_count: named_count.or(rendezvous.count),
        process_ids,
        jax,
        left_to_kubernetes,
        lacks_kubernetes_package: ranks.iter().any(lacks_package),
    })
}

fn detect(variables: Variables, has_tpu: bool) -> BootstrapMethod {
    if variables.get(env::OMPI_HNP_URI).is_some() {
        BootstrapMethod::Ompi
    } else if IN_SLURM_STEP.iter().all(|key| variables.get(key).is_some()) {
        BootstrapMethod::Slurm
    } else if has_tpu && variables.tpu_workers().is_some() {
        BootstrapMethod::GkeTpu
    } else if has_tpu && variables.0.value(env::TPU_SKIP_MDS_QUERY).is_none() {
        BootstrapMethod::GceTpu
    } else {
        BootstrapMethod::K8s
    }
}

fn named_rendezvous(job: &Job, variables: Variables, jax: bool) -> Option<Named> {
    match job.id {
        // JAX itself reads only the address. The other two hold where the program passes them on.
        _ if jax => Some(Named {
            coordinator: variables.get(env::JAX_COORDINATOR_ADDRESS)?.into(),
            count: env::JAX_NUM_PROCESSES,
            id: env::JAX_PROCESS_ID,
        }),
        JobId::Kubernetes(_) => None,
        JobId::Slurm(_) | JobId::Processes(_) => Some(Named {
            coordinator: variables.torch_coordinator()?,
            count: env::WORLD_SIZE,
            id: env::RANK,
        }),
    }
}

fn detected_id(case: &Case, job: &Job, method: BootstrapMethod, rank: Subject) -> Option<u32> {
    let own = Variables(case.facts(rank));
    match method {
        BootstrapMethod::Ompi => own.number(env::OMPI_COMM_WORLD_RANK),
        BootstrapMethod::Slurm => own.number(env::SLURM_PROCID),
        BootstrapMethod::GkeTpu => {
            let per_slice = u32::try_from(own.tpu_workers()?.count()).ok()?;
            let slice = own.number(env::MEGASCALE_SLICE_ID).unwrap_or(0);
            let before = slice.checked_mul(per_slice)?;
            before.checked_add(own.number(env::TPU_WORKER_ID)?)
        }
        BootstrapMethod::GceTpu | BootstrapMethod::K8s | BootstrapMethod::Explicit => {
            let has_places = job.launch.as_ref().is_none_or(|launch| launch.indexed);
            let place = if has_places {
                case.rank_number(rank)
            } else {
                None
            };
            own.number(env::JOB_COMPLETION_INDEX).or(place)
        }
    }
}

/// Each rank's id under a name of its own. A name that several nodes have gets its node in front.
fn name_processes(
    case: &Case,
    ranks: &[Subject],
    process_id: impl Fn(Subject) -> Option<u32>,
) -> BTreeMap<String, u32> {
    let mut by_name: BTreeMap<String, Vec<(Subject, u32)>> = BTreeMap::new();
    for rank in ranks {
        if let Some((name, id)) = process_name(case, *rank).zip(process_id(*rank)) {
            by_name.entry(name).or_default().push((*rank, id));
        }
    }
    let mut ids = BTreeMap::new();
    for (name, namesakes) in by_name {
        if let [(_, id)] = namesakes[..] {
            ids.insert(name, id);
            continue;
        }
        for (rank, id) in namesakes {
            ids.insert(format!("{}/{name}", case.node(rank).name), id);
        }
    }
    ids
}

/// A workload's first rank goes by the workload's name, and each other rank by its pid as well.
fn process_name(case: &Case, rank: Subject) -> Option<String> {
    let set = case.rank_set_of(rank)?;
    if rank == set.first() {
        return Some(set.workload.id());
    }
    let process = case.process(rank)?;
    let pid = places::pid(set.workload, process);
    Some(match set.workload.container {
        Some(_) => format!("{}[{pid}]", set.workload.id()),
        None => format!("{}[{pid}]", process.name),
    })
}

fn rendezvous(method: BootstrapMethod, job: &Job, variables: Variables) -> Rendezvous {
    match method {
        BootstrapMethod::Ompi => in_open_mpi(variables),
        BootstrapMethod::Slurm => in_slurm(variables),
        BootstrapMethod::GkeTpu | BootstrapMethod::GceTpu => on_tpu(job, variables),
        BootstrapMethod::K8s | BootstrapMethod::Explicit => in_kubernetes(job),
    }
}

fn port_of_job(number: u64) -> u64 {
    number % JOB_PORTS + (65536 - JOB_PORTS)
}

/// The URI looks like `1531576320.0;tcp://10.96.0.1,10.148.0.1:34911`.
fn in_open_mpi(variables: Variables) -> Rendezvous {
    let uri = variables.get(env::OMPI_HNP_URI).unwrap_or_default();
    let between = |scheme, ends: [char; 2]| uri.split_once(scheme)?.1.split(ends).next();
    let host = between("tcp://", [',', ':']).or(between("tcp6://[", [',', ']']));
    let number = uri.split('.').next().unwrap_or_default();
    Rendezvous {
        host: host.map(Into::into),
        port: port_of_job(number.parse().unwrap_or(0) / JOB_PORTS),
        count: variables.number(env::OMPI_COMM_WORLD_SIZE),
    }
}

fn in_slurm(variables: Variables) -> Rendezvous {
    let nodes = variables.get(env::SLURM_STEP_NODELIST);
    Rendezvous {
        host: nodes.and_then(|set| nodeset::expand(set).ok()?.into_iter().next()),
        port: port_of_job(variables.number(env::SLURM_JOB_ID).unwrap_or(0).into()),
        count: variables.number(env::SLURM_NTASKS),
    }
}

fn on_tpu(job: &Job, variables: Variables) -> Rendezvous {
    let first_worker = variables
        .tpu_workers()
        .and_then(|mut workers| workers.next());
    let address = variables
        .get(env::MEGASCALE_COORDINATOR_ADDRESS)
        .or(first_worker);
    let per_slice = variables.tpu_workers().map_or(job.size, Iterator::count);
    let slices = variables.number(env::MEGASCALE_NUM_SLICES).unwrap_or(1);
    Rendezvous {
        host: address.and_then(|address| Some(address.split(':').next()?.into())),
        port: TPU_PORT,
        count: u32::try_from(per_slice)
            .ok()
            .and_then(|hosts| hosts.checked_mul(slices)),
    }
}

fn in_kubernetes(job: &Job) -> Rendezvous {
    let launch = job
        .launch
        .as_ref()
        .filter(|launch| launch.batch_job.is_some());
    let host = launch.and_then(|launch| {
        let domain = launch.job_set.as_ref().or(launch.subdomain.as_ref())?;
        Some(format!("{}-0.{domain}", launch.batch_job.as_ref()?))
    });
    Rendezvous {
        host,
        port: KUBERNETES_PORT,
        count: launch.map(|launch| launch.parallelism),
    }
}
