//! Reads one node: which routes to try, in what order, and each under its deadline.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use futures::future::{Either, join_all, select};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::connections::{Connections, Path};
use super::debug_fleet::DebugFleet;
use super::gate::Gate;
use super::pool::{Pool, descriptor_limit};
use super::runner::Run;
use super::srun_batches::SrunBatches;
use super::{Settings, Via, locked, nonce};
use crate::discover::SharedClient;
use crate::fleet::{Answer, Attempt, Attempts};
use crate::model::{Container, ReadPlan, Target, WorkloadSource};
use crate::probe::{Probe, View};
use crate::reach::debug_pod::{self, DebugPods};
use crate::reach::{Failure, FailureKind, Place, Reaper, Shell, iap};

/// One read holds a master's pipe and pidfd, a mux socket, three pipes, and a websocket or two.
const DESCRIPTORS_A_READ: usize = 12;
const SPARE_DESCRIPTORS: usize = 64;

pub struct Routes {
    settings: Settings,
    /// Nodes at once, within the limit on descriptors.
    pub concurrency: usize,
    reaper: Arc<Reaper>,
    client: SharedClient,
    has_gcloud: bool,
    connections: Connections,
    pool: Mutex<Pool>,
    srun: SrunBatches,
    debug_fleet: OnceLock<DebugFleet>,
    execs: Semaphore,
    /// By namespace, as the right to exec is.
    exec_gates: Mutex<HashMap<String, Arc<Gate>>>,
}

impl Routes {
    pub fn new(settings: &Settings, client: SharedClient) -> std::io::Result<Self> {
        let reaper = Arc::new(Reaper::start()?);
        let descriptors = descriptor_limit().saturating_sub(SPARE_DESCRIPTORS);
        let concurrency = settings
            .concurrency
            .min(descriptors / DESCRIPTORS_A_READ)
            .max(1);
        Ok(Self {
            settings: settings.clone(),
            // One srun serves any number of nodes.
            concurrency: if settings.via == Via::Srun {
                usize::MAX
            } else {
                concurrency
            },
            client,
            has_gcloud: iap::is_available(),
            connections: Connections::new(settings, reaper.clone()),
            pool: Mutex::new(Pool::new(
                settings,
                descriptors.saturating_sub(concurrency * DESCRIPTORS_A_READ),
            )),
            srun: SrunBatches::new(reaper.clone()),
            reaper,
            debug_fleet: OnceLock::new(),
            execs: Semaphore::new(concurrency),
            exec_gates: Mutex::default(),
        })
    }

    /// Under `--via debug-pod`, puts a pod on each of these nodes. The first time, it returns what it creates.
    pub fn prepare(&self, nodes: impl FnOnce() -> Vec<String>) -> Option<String> {
        let client = self
            .client
            .get()
            .filter(|_| self.settings.via == Via::DebugPod)?;
        let nodes = Some(nodes()).filter(|nodes| !nodes.is_empty())?;
        if let Some(fleet) = self.debug_fleet.get() {
            fleet.cover(nodes);
            return None;
        }
        let objects = DebugPods::new(
            client.clone(),
            self.settings.debug_namespace.clone(),
            self.settings.debug_image.clone(),
        );
        let announcement = objects.announcement();
        self.debug_fleet
            .get_or_init(|| DebugFleet::start(objects, nodes));
        Some(announcement)
    }

    pub async fn close(&self) {
        if let Some(fleet) = self.debug_fleet.get() {
            fleet.remove().await;
        }
    }

    /// Each route that fails alike everywhere, once, with its remedy.
    pub fn degraded(&self) -> Vec<String> {
        let mut execs: Vec<(String, Failure)> = locked(&self.exec_gates)
            .iter()
            .filter_map(|(namespace, gate)| Some((namespace.clone(), gate.complaint()?)))
            .collect();
        execs.sort_by(|a, b| a.0.cmp(&b.0));
        let everywhere = execs
            .iter()
            .map(|(namespace, _)| namespace.as_str())
            .collect::<Vec<_>>()
            .join(", ");
        let exec = execs.first().map(|(namespace, failure)| Failure {
            what: failure
                .what
                .replace(&format!(" in {namespace}"), &format!(" in {everywhere}")),
            ..failure.clone()
        });
        let debug = self.debug_fleet.get().and_then(DebugFleet::complaint);
        self.connections
            .complaints()
            .chain(exec)
            .chain(debug)
            .map(|failure| failure.in_full())
            .collect()
    }

    pub fn forget(&self, node: &str) {
        self.connections.forget(node);
        locked(&self.pool).forget(node);
    }

    pub fn forgive(&self) {
        self.connections.forgive();
        locked(&self.exec_gates).clear();
    }

    /// Host and containers are read at the same time. `early` gets what the first of them to answer knows.
    pub async fn read(
        &self,
        target: &Target,
        plan: &ReadPlan,
        early: impl FnOnce(Answer),
    ) -> Answer {
        let by_exec = matches!(self.settings.via, Via::Auto | Via::Exec);
        locked(&self.pool).forget_ended_containers(target);
        let host = std::pin::pin!(self.read_host(target, plan));
        let containers = target
            .access
            .containers()
            .iter()
            .zip(&target.node.workloads)
            .filter(|_| by_exec);
        let containers = join_all(containers.map(|(container, workload)| {
            let devices = workload.facts.get("devices.held").number().unwrap_or(0);
            self.read_container(
                target,
                container,
                Probe::new(plan, View::Container { devices }, nonce()),
            )
        }));
        let mut attempts = Attempts::default();
        match select(host, containers).await {
            Either::Left((host, containers)) => {
                attempts.host = host;
                if by_exec && !target.node.workloads.is_empty() && attempts.has_reading() {
                    early(attempts.answer(target, plan));
                }
                attempts.containers = containers.await;
            }
            Either::Right((containers, host)) => {
                attempts.containers = containers;
                if self.settings.via == Via::Auto && attempts.has_reading() {
                    early(attempts.answer(target, plan));
                }
                attempts.host = host.await;
            }
        }
        // A node that did not answer within its deadline gets no second one.
        let is_worth_a_look = by_exec && !attempts.has_reading() && target.access.warning.is_none();
        if let Some(lookout) = target.access.lookout.as_ref().filter(|_| is_worth_a_look) {
            attempts.lookout = Some(
                self.read_container(target, lookout, Probe::new(plan, View::Lookout, nonce()))
                    .await,
            );
        }
        attempts.answer(target, plan)
    }

    async fn read_host(&self, target: &Target, plan: &ReadPlan) -> Option<Attempt> {
        let view = match &target.access.workloads {
            WorkloadSource::Processes => View::Host,
            WorkloadSource::Containers(containers) => View::HostAnd(
                containers
                    .iter()
                    .map(|container| container.id.clone())
                    .collect(),
            ),
        };
        let probe = Probe::new(plan, view, nonce());
        Some(match self.settings.via {
            _ if target.node.orchestrator == crate::model::Orchestrator::Local => {
                let deadline = Instant::now() + self.settings.timeout;
                self.run(Place::Local(&self.reaper), &probe, deadline)
                    .on_host(&mut None)
                    .await
            }
            _ if target.access.is_gone => Err(Failure::new(
                FailureKind::Unreachable,
                "there is no machine to read",
            )),
            Via::Exec => return None,
            Via::Srun => self.srun.read(target, plan, &self.settings).await,
            Via::DebugPod => {
                self.read_through_debug_pod(target, probe.without_devices())
                    .await
            }
            Via::Ssh | Via::Iap | Via::Auto => match self.path(target) {
                Path::Tunnel if self.settings.via == Via::Auto => {
                    match self.read_over_ssh(target, &probe, Path::Tunnel).await {
                        // From inside the VPC, plain SSH works where IAP is not set up.
                        Err(failure)
                            if matches!(
                                failure.kind,
                                FailureKind::Forbidden | FailureKind::Refused
                            ) || failure.remedy.is_some() =>
                        {
                            self.read_over_ssh(target, &probe, Path::Direct)
                                .await
                                .map_err(|_| failure)
                        }
                        attempt => attempt,
                    }
                }
                path => self.read_over_ssh(target, &probe, path).await,
            },
        })
    }

    fn path(&self, target: &Target) -> Path {
        match self.settings.via {
            Via::Iap => Path::Tunnel,
            Via::Auto if self.has_gcloud && target.access.instance.is_some() => Path::Tunnel,
            _ => Path::Direct,
        }
    }

    /// The words that open an interactive session on the node.
    pub async fn ssh_command(&self, target: &Target) -> Result<Vec<String>, Failure> {
        let destination = self
            .connections
            .destination(target, self.path(target))
            .await?;
        Ok(std::iter::once("ssh".into())
            .chain(self.settings.login.arguments(&destination)?)
            .collect())
    }

    async fn read_over_ssh(&self, target: &Target, probe: &Probe<'_>, path: Path) -> Attempt {
        let has_fallback = self.settings.via == Via::Auto
            && (path == Path::Tunnel
                || target.node.orchestrator == crate::model::Orchestrator::Kubernetes);
        let (mut warm, mut time) = (
            locked(&self.pool).take_login(&target.node.name, path),
            self.settings.timeout,
        );
        loop {
            let was_warm = warm.is_some();
            let ((connection, mut shell), deadline) = if let Some(login) = warm.take() {
                (login, Instant::now() + time)
            } else {
                let (connection, deadline) = self
                    .connections
                    .open(target, path, has_fallback, time)
                    .await?;
                ((connection, None), deadline)
            };
            let stays = locked(&self.pool).would_keep_login_shell();
            let attempt = Run {
                stays,
                ..self.run(Place::Ssh(&connection.master), probe, deadline)
            }
            .on_host(&mut shell)
            .await;
            match &attempt {
                Ok(reading) if reading.problem.is_none() => {
                    locked(&self.pool).keep_login(&target.node.name, path, (connection, shell));
                }
                // The node may only have restarted its sshd since the last sweep. It gets no second deadline.
                Err(failure) if was_warm && failure.kind == FailureKind::Lost => {
                    time = deadline.saturating_duration_since(Instant::now());
                    continue;
                }
                _ => {}
            }
            return attempt;
        }
    }

    fn run<'a>(&'a self, place: Place<'a>, probe: &'a Probe<'a>, deadline: Instant) -> Run<'a> {
        Run {
            settings: &self.settings,
            place,
            probe,
            deadline,
            stays: false,
        }
    }

    async fn read_container(
        &self,
        target: &Target,
        container: &Container,
        probe: Probe<'_>,
    ) -> Attempt {
        let gate = locked(&self.exec_gates)
            .entry(container.namespace.clone())
            .or_default()
            .clone();
        let pass = gate.enter().await?;
        let _turn = self.execs.acquire().await;
        let mut shell = locked(&self.pool).take_exec(&target.node.name, container);
        let deadline = Instant::now() + self.settings.timeout;
        let attempt = self
            .exec(container, &["sh", "-s"], &probe, deadline, &mut shell)
            .await;
        pass.record(attempt.as_ref().err(), false);
        if let Some(shell) = shell {
            locked(&self.pool).keep_exec(&target.node.name, container, shell);
        }
        attempt
    }

    async fn read_through_debug_pod(&self, target: &Target, probe: Probe<'_>) -> Attempt {
        let fleet = self.debug_fleet.get().filter(|_| {
            target.access.warning.is_none()
                && target.node.orchestrator == crate::model::Orchestrator::Kubernetes
        });
        let fleet = fleet.ok_or_else(|| {
            Failure::new(
                FailureKind::Unreachable,
                "debug-pod: no pod can start there",
            )
        })?;
        let deadline = Instant::now() + self.settings.timeout;
        self.exec(
            &fleet.container(&target.node.name, deadline).await?,
            debug_pod::COMMAND,
            &probe,
            deadline,
            &mut None,
        )
        .await
    }

    async fn exec(
        &self,
        container: &Container,
        command: &[&str],
        probe: &Probe<'_>,
        deadline: Instant,
        kept: &mut Option<Shell>,
    ) -> Attempt {
        let client = self.client.get().ok_or_else(|| {
            Failure::new(FailureKind::Other, "exec: there is no Kubernetes cluster")
        })?;
        let stays = locked(&self.pool).would_keep_exec(container);
        Run {
            stays,
            ..self.run(Place::Pod(client, container, command), probe, deadline)
        }
        .in_pod(kept)
        .await
    }
}
