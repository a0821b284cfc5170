//! What `jax.distributed.initialize()` would work out, by JAX's own order of detection (`jax/_src/clusters/`).

use std::collections::{BTreeMap, HashMap};

use crate::model::{Bootstrap, BootstrapMethod, Facts, Job, Snapshot, Workload, nodeset};

const KUBERNETES_PORT: u64 = 55527;
const TPU_PORT: u64 = 8482;
/// Open MPI's and Slurm's ports come from the job's number, in the top 4,096.
const JOB_PORTS: u64 = 4096;

pub fn work_out(snapshot: &Snapshot) -> HashMap<crate::model::JobId, Bootstrap> {
    let mut by_job: HashMap<&str, Vec<(&Workload, bool)>> = HashMap::new();
    for node in &snapshot.nodes {
        for workload in &node.workloads {
            if let Some(job) = &workload.job {
                by_job
                    .entry(job)
                    .or_default()
                    .push((workload, node.facts.value("tpu.chips").is_some()));
            }
        }
    }
    snapshot
        .jobs
        .iter()
        .filter(|job| job.size > 1)
        .filter_map(|job| {
            let ranks = by_job.get(job.id.as_str()).map_or(&[][..], Vec::as_slice);
            Some((job.id.clone(), bootstrap(job, ranks)?))
        })
        .collect()
}

struct Variables<'a>(&'a Facts);

impl<'a> Variables<'a> {
    fn get(&self, name: &str) -> Option<&'a str> {
        self.0
            .value(&format!("env.{name}"))
            .filter(|value| !value.is_empty())
    }

    fn number(&self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok()
    }

    fn tpu_workers(&self) -> Option<Vec<&'a str>> {
        Some(
            self.get("TPU_PROCESS_ADDRESSES")
                .or(self.get("TPU_WORKER_HOSTNAMES"))?
                .split(',')
                .collect(),
        )
    }
}

fn bootstrap(job: &Job, ranks: &[(&Workload, bool)]) -> Option<Bootstrap> {
    let was_read = |workload: &Workload| workload.facts.get("collected.env").is_known();
    let first = ranks
        .iter()
        .filter(|(workload, _)| was_read(workload))
        .min_by_key(|(workload, _)| (workload.rank, &workload.name));
    let launch = job.launch.as_ref();
    let variables = Variables(
        first
            .map(|(workload, _)| &workload.facts)
            .or(launch.map(|launch| &launch.facts))?,
    );
    let jax = ranks
        .iter()
        .any(|(workload, _)| workload.facts.value("python.jax").is_some())
        || (first.is_none() && launch.is_some_and(|launch| launch.names_jax));
    let has_tpu =
        ranks.iter().any(|(_, has_tpu)| *has_tpu) || launch.is_some_and(|launch| launch.holds_tpu);

    let detected = if launch.is_some() && !jax {
        BootstrapMethod::K8s
    } else if variables.get("OMPI_MCA_orte_hnp_uri").is_some() {
        BootstrapMethod::Ompi
    } else if [
        "SLURM_JOB_ID",
        "SLURM_STEP_NODELIST",
        "SLURM_NTASKS",
        "SLURM_PROCID",
        "SLURM_LOCALID",
    ]
    .iter()
    .all(|name| variables.get(name).is_some())
    {
        BootstrapMethod::Slurm
    } else if has_tpu && variables.tpu_workers().is_some() {
        BootstrapMethod::GkeTpu
    } else if has_tpu && variables.0.value("env.TPU_SKIP_MDS_QUERY").is_none() {
        BootstrapMethod::GceTpu
    } else {
        BootstrapMethod::K8s
    };
    let (host, port, count) = rendezvous(detected, job, &variables);
    let port = variables
        .get("JAX_COORDINATOR_PORT")
        .map_or_else(|| port.to_string(), String::from);
    let explicit = variables.get("JAX_COORDINATOR_ADDRESS").filter(|_| jax);
    if explicit.is_none() && detected == BootstrapMethod::K8s && launch.is_none() {
        return None;
    }

    let process_id = |workload: &Workload| {
        let own = Variables(&workload.facts);
        let given = own.number("JAX_PROCESS_ID").filter(|_| explicit.is_some());
        given.or_else(|| match detected {
            BootstrapMethod::Ompi => own.number("OMPI_COMM_WORLD_RANK"),
            BootstrapMethod::Slurm => own.number("SLURM_PROCID"),
            BootstrapMethod::GkeTpu => {
                let per_slice = u32::try_from(own.tpu_workers()?.len()).ok()?;
                own.number("MEGASCALE_SLICE_ID")
                    .unwrap_or(0)
                    .checked_mul(per_slice)?
                    .checked_add(own.number("TPU_WORKER_ID")?)
            }
            _ => own.number("JOB_COMPLETION_INDEX").or(workload
                .rank
                .filter(|_| launch.is_none_or(|launch| launch.indexed))),
        })
    };
    let process_ids: BTreeMap<String, u32> = ranks
        .iter()
        .filter_map(|(workload, _)| Some((workload.id(), process_id(workload)?)))
        .collect();
    Some(Bootstrap {
        method: if explicit.is_some() {
            BootstrapMethod::Explicit
        } else {
            detected
        },
        coordinator: explicit
            .map(String::from)
            .or(host.map(|host| format!("{host}:{port}"))),
        process_count: variables
            .number("JAX_NUM_PROCESSES")
            .filter(|_| explicit.is_some())
            .or(count),
        process_ids,
        jax,
    })
}

/// The coordinator's host and default port, and the number of processes.
fn rendezvous(
    method: BootstrapMethod,
    job: &Job,
    variables: &Variables,
) -> (Option<String>, u64, Option<u32>) {
    let job_port = |number: Option<u64>| number.unwrap_or(0) % JOB_PORTS + (65536 - JOB_PORTS);
    match method {
        BootstrapMethod::Ompi => {
            // 1531576320.0;tcp://10.96.0.1,10.148.0.1:34911
            let uri = variables.get("OMPI_MCA_orte_hnp_uri").unwrap_or_default();
            let after = |scheme, ends: [char; 2]| {
                uri.split_once(scheme)
                    .and_then(|(_, rest)| rest.split(ends).next())
            };
            let number = uri
                .split('.')
                .next()
                .and_then(|number| number.parse::<u64>().ok())
                .map(|number| number / JOB_PORTS);
            let host = after("tcp://", [',', ':']).or(after("tcp6://[", [',', ']']));
            (
                host.map(Into::into),
                job_port(number),
                variables.number("OMPI_COMM_WORLD_SIZE"),
            )
        }
        BootstrapMethod::Slurm => {
            let host = variables
                .get("SLURM_STEP_NODELIST")
                .and_then(|set| nodeset::expand(set).ok()?.into_iter().next());
            (
                host,
                job_port(variables.number("SLURM_JOB_ID").map(Into::into)),
                variables.number("SLURM_NTASKS"),
            )
        }
        BootstrapMethod::GkeTpu | BootstrapMethod::GceTpu => {
            let workers = variables.tpu_workers();
            let address = variables.get("MEGASCALE_COORDINATOR_ADDRESS").or(workers
                .as_ref()
                .and_then(|workers| workers.first().copied()));
            let per_slice = u32::try_from(workers.map_or(job.size, |workers| workers.len())).ok();
            let count = per_slice.and_then(|hosts| {
                hosts.checked_mul(variables.number("MEGASCALE_NUM_SLICES").unwrap_or(1))
            });
            (
                address
                    .and_then(|address| address.split(':').next())
                    .map(Into::into),
                TPU_PORT,
                count,
            )
        }
        BootstrapMethod::K8s | BootstrapMethod::Explicit => {
            let launch = job.launch.as_ref();
            let host = launch.and_then(|launch| {
                Some(format!(
                    "{}-0.{}",
                    launch.batch_job.as_ref()?,
                    launch.job_set.as_ref().or(launch.subdomain.as_ref())?
                ))
            });
            (
                host,
                KUBERNETES_PORT,
                launch
                    .filter(|launch| launch.batch_job.is_some())
                    .map(|launch| launch.parallelism),
            )
        }
    }
}
