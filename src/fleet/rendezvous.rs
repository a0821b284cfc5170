//! Where a workload's processes meet the rest of their job, and so which workloads are one job.

use std::collections::{BTreeMap, HashMap};

use crate::model::address::is_loopback;
use crate::model::catalog::env;
use crate::model::{Connection, Facts, JobId, LaunchOptions, Process, SeenProcess};

/// The clues of one workload, the surest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rendezvous {
    /// The address that its variables name.
    coordinator: Option<String>,
    pub launcher: Option<LaunchOptions>,
    /// The connections that it accepted on a port to which it is connected itself. That tells a
    /// job's store from a service that another job only calls.
    served: Vec<Connection>,
    connections: Vec<Connection>,
    /// Its program, if a variable numbers its ranks.
    numbered_program: Option<String>,
}

impl Rendezvous {
    pub fn of<'a>(
        first_rank: &Process,
        processes: impl Iterator<Item = &'a SeenProcess> + Clone,
    ) -> Self {
        let connections: Vec<Connection> = processes
            .clone()
            .flat_map(|process| process.connections.clone())
            .collect();
        let ports: Vec<u16> = processes
            .clone()
            .flat_map(|process| process.listens_on.clone())
            .collect();
        let accepted = connections
            .iter()
            .filter(|connection| ports.contains(&connection.local.port()));
        let from_itself = accepted
            .clone()
            .filter(|connection| connections.contains(&other_end(connection)));
        let own_ports: Vec<u16> = from_itself
            .map(|connection| connection.local.port())
            .collect();
        let is_numbered = env::RANKS
            .iter()
            .any(|key| first_rank.facts.value(key).is_some());
        Self {
            coordinator: coordinator(&first_rank.facts),
            served: accepted
                .filter(|connection| own_ports.contains(&connection.local.port()))
                .copied()
                .collect(),
            connections,
            numbered_program: is_numbered.then(|| first_rank.name.clone()),
            ..Self::of_launchers(processes)
        }
    }

    /// Only what a workload's variables and its launcher's options state.
    pub fn stated(facts: &Facts, launcher: Option<&LaunchOptions>) -> Self {
        Self {
            coordinator: coordinator(facts),
            launcher: launcher.cloned(),
            ..Self::default()
        }
    }

    pub fn of_launchers<'a>(processes: impl Iterator<Item = &'a SeenProcess>) -> Self {
        // The last is the nearest to the ranks.
        let launcher = processes
            .filter_map(|process| process.launcher.clone())
            .last();
        Self {
            launcher,
            ..Self::default()
        }
    }

    /// Sockets come and go while a job runs, and that is no news.
    pub fn forget_connections(&mut self) {
        self.served = Vec::new();
        self.connections = Vec::new();
    }

    /// The rendezvous that its launcher was given, with the job's name there.
    fn launched_at(&self) -> Option<String> {
        let options = self.launcher.as_ref()?;
        let address = options.rendezvous.as_ref()?;
        Some(
            options
                .run
                .as_ref()
                .map_or_else(|| address.clone(), |run| format!("{address}/{run}")),
        )
    }

    /// Whether it names a coordinator, even one on its own node.
    pub fn has_coordinator(&self) -> bool {
        self.coordinator.is_some()
    }

    fn named_coordinator(&self) -> Option<&str> {
        self.coordinator
            .as_deref()
            .filter(|address| !is_loopback(address))
    }
}

fn other_end(connection: &Connection) -> Connection {
    Connection {
        local: connection.remote,
        remote: connection.local,
    }
}

fn coordinator(facts: &Facts) -> Option<String> {
    if let Some(address) = facts.value(env::JAX_COORDINATOR_ADDRESS) {
        return Some(address.into());
    }
    let first_tpu_worker = facts
        .value(env::TPU_WORKER_HOSTNAMES)
        .and_then(|hosts| hosts.split(',').next());
    let host = facts
        .value(env::MASTER_ADDR)
        .or(facts.value(env::MEGASCALE_COORDINATOR_ADDRESS))
        .or(first_tpu_worker)?;
    Some(
        facts
            .value(env::MASTER_PORT)
            .map_or(host.into(), |port| format!("{host}:{port}")),
    )
}

/// How many ranks a process says that its job has.
pub fn world_size(facts: &Facts) -> Option<u64> {
    let sizes = [
        env::WORLD_SIZE,
        env::OMPI_COMM_WORLD_SIZE,
        env::JAX_NUM_PROCESSES,
    ];
    sizes.into_iter().find_map(|key| facts.get(key).number())
}

/// The address at which each workload says that it meets others. Loopback is none.
pub fn addresses(workloads: &[&Rendezvous]) -> Vec<Option<String>> {
    // Under c10d the ranks name another address than their launcher, so one whose variables are hidden takes its peers'.
    let mut coordinators: HashMap<String, &str> = HashMap::new();
    for clues in workloads {
        if let (Some(launched_at), Some(coordinator)) =
            (clues.launched_at(), clues.named_coordinator())
        {
            coordinators.entry(launched_at).or_insert(coordinator);
        }
    }
    let address = |clues: &&Rendezvous| {
        if let Some(address) = clues.named_coordinator() {
            return Some(address.to_owned());
        }
        let launched_at = clues
            .launched_at()
            .filter(|address| !is_loopback(address))?;
        let of_peers = coordinators.get(&launched_at);
        Some(of_peers.map_or(launched_at, |address| (*address).to_owned()))
    };
    workloads.iter().map(address).collect()
}

/// The job of each workload that no scheduler places. Each comes with its node's name.
pub fn jobs(workloads: &[(&str, &Rendezvous)]) -> Vec<Option<JobId>> {
    let all_clues: Vec<&Rendezvous> = workloads.iter().map(|(_, clues)| *clues).collect();
    let stated = addresses(&all_clues);
    let by_connections = connected(workloads);
    let job = |(index, clues): (usize, &&Rendezvous)| {
        if let Some(address) = stated[index].as_ref().or(by_connections.get(&index)) {
            return Some(JobId::of_processes(address));
        }
        // A coordinator on loopback shows a job that has no other node.
        if clues.has_coordinator() {
            None
        } else {
            clues.numbered_program.as_deref().map(JobId::of_processes)
        }
    };
    all_clues.iter().enumerate().map(job).collect()
}

/// `NODE:PORT` of the store that each workload is connected to, by the workload's index. Both ends
/// of a connection must have been seen.
fn connected(workloads: &[(&str, &Rendezvous)]) -> HashMap<usize, String> {
    // Every node has the same loopback addresses.
    let place = |node, connection: Connection| {
        (
            connection.local.ip().is_loopback().then_some(node),
            connection,
        )
    };
    let mut servers = HashMap::new();
    for (index, (node, clues)) in workloads.iter().enumerate() {
        servers.extend(
            clues
                .served
                .iter()
                .map(|connection| (place(*node, other_end(connection)), index)),
        );
    }
    let mut clients: BTreeMap<(usize, u16), Vec<usize>> = BTreeMap::new();
    for (index, (node, clues)) in workloads.iter().enumerate() {
        for connection in &clues.connections {
            if let Some(server) = servers.get(&place(*node, *connection)) {
                clients
                    .entry((*server, connection.remote.port()))
                    .or_default()
                    .push(index);
            }
        }
    }
    // Ranks listen for each other too. The store is the port that the most of them are connected to.
    let mut ports: Vec<((usize, u16), Vec<usize>)> = clients.into_iter().collect();
    ports.retain(|((server, _), clients)| clients.iter().any(|client| client != server));
    ports.sort_by_key(|((_, port), clients)| (std::cmp::Reverse(clients.len()), *port));
    let mut stores: HashMap<usize, String> = HashMap::new();
    for ((server, port), clients) in ports {
        let known = std::iter::once(&server)
            .chain(&clients)
            .find_map(|index| stores.get(index))
            .cloned();
        let store = known.unwrap_or_else(|| format!("{}:{port}", workloads[server].0));
        for index in clients.into_iter().chain([server]) {
            stores.entry(index).or_insert_with(|| store.clone());
        }
    }
    stores
}
