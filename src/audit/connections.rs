//! SSH logins: how many start at once, and which are never tried again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::gate::Gate;
use super::{Cadence, Settings, locked};
use crate::model::Target;
use crate::model::nodeset::is_host_name;
use crate::reach::ssh::{Destination, Master};
use crate::reach::{Failure, FailureKind, Reaper, iap};

/// Past this, handshakes only wait for our own CPU, and healthy hosts time out.
const HANDSHAKES: usize = 32;
/// Under the screen, more than this for each core would keep it from answering keys within a frame.
const HANDSHAKES_A_CORE: usize = 6;
/// A default sshd starts to drop connections at 10 that have not logged in.
const HANDSHAKES_A_JUMP_HOST: usize = 8;
/// Each is a Python process for as long as it is open. Half of them may be kept warm.
pub const TUNNELS: usize = 16;
/// A handshake that takes longer waits for a dead node, not for a CPU, and gives up its place.
const STALLED: Duration = Duration::from_secs(5);
/// Where pod exec can cover, a firewall that drops SSH should not cost the whole deadline.
const PATIENCE_WITH_FALLBACK: Duration = Duration::from_secs(10);
const RETRIES_WHEN_BUSY: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Path {
    Direct,
    Tunnel,
}

pub struct Connection {
    pub master: Master,
    _tunnel: Option<OwnedSemaphorePermit>,
}

type Cached<T> = Mutex<HashMap<String, Arc<OnceCell<T>>>>;

pub struct Connections {
    settings: Settings,
    reaper: Arc<Reaper>,
    refused: Mutex<HashMap<(String, Path), Failure>>,
    handshakes: Semaphore,
    tunnels: Arc<Semaphore>,
    /// By the host's name without its digits: asking ssh about every host would cost a process each.
    proxies: Cached<Option<String>>,
    jump_hosts: Mutex<HashMap<String, Arc<Semaphore>>>,
    projects: Cached<iap::Project>,
    gates: [Gate; 2],
}

impl Connections {
    pub fn new(settings: &Settings, reaper: Arc<Reaper>) -> Self {
        let cores = std::thread::available_parallelism()
            .ok()
            .filter(|_| settings.cadence == Cadence::Live);
        let handshakes = cores.map_or(HANDSHAKES, |cores| {
            HANDSHAKES.min(cores.get() * HANDSHAKES_A_CORE)
        });
        Self {
            settings: settings.clone(),
            reaper,
            refused: Mutex::default(),
            handshakes: Semaphore::new(handshakes),
            tunnels: Arc::new(Semaphore::new(TUNNELS)),
            proxies: Mutex::default(),
            jump_hosts: Mutex::default(),
            projects: Mutex::default(),
            gates: Default::default(),
        }
    }

    pub fn forget(&self, node: &str) {
        for path in [Path::Direct, Path::Tunnel] {
            locked(&self.refused).remove(&(node.into(), path));
        }
    }

    /// Only the user's word makes us try a refused key again.
    pub fn forgive(&self) {
        locked(&self.refused).clear();
        self.gates.iter().for_each(Gate::reopen);
    }

    pub fn complaints(&self) -> impl Iterator<Item = Failure> {
        self.gates.iter().filter_map(Gate::complaint)
    }

    /// Logs in when the node's turn comes, and returns the deadline: `time` from then.
    pub async fn open(
        &self,
        target: &Target,
        path: Path,
        has_fallback: bool,
        time: Duration,
    ) -> Result<(Connection, Instant), Failure> {
        let key = (target.node.name.clone(), path);
        if let Some(refusal) = locked(&self.refused).get(&key) {
            return Err(refusal.clone());
        }
        let pass = self.gates[path as usize].enter().await?;
        let tunnel = if path == Path::Tunnel {
            self.tunnels.clone().acquire_owned().await.ok()
        } else {
            None
        };
        let opened = self.log_in(target, path, has_fallback, time).await;
        // A node that its orchestrator knows to be down says nothing about the route.
        pass.record(
            opened.as_ref().err(),
            has_fallback && target.access.warning.is_none(),
        );
        if let Some(refusal) = opened.as_ref().err().filter(|failure| {
            matches!(
                failure.kind,
                FailureKind::Refused | FailureKind::RefusedHere
            )
        }) {
            locked(&self.refused).insert(key, refusal.clone());
        }
        opened.map(|(master, deadline)| {
            (
                Connection {
                    master,
                    _tunnel: tunnel,
                },
                deadline,
            )
        })
    }

    async fn log_in(
        &self,
        target: &Target,
        path: Path,
        has_fallback: bool,
        time: Duration,
    ) -> Result<(Master, Instant), Failure> {
        let mut destination = self.destination(target, path).await?;
        let jump_host = if path == Path::Direct {
            self.jump_host(&destination.host).await
        } else {
            None
        };
        let at_jump_host = match &jump_host {
            Some(places) => places.acquire().await.ok(),
            None => None,
        };
        let places = (at_jump_host, self.handshakes.acquire().await.ok());

        let deadline = Instant::now() + time;
        let patience = if has_fallback && path == Path::Direct {
            self.settings.timeout.min(PATIENCE_WITH_FALLBACK)
        } else {
            self.settings.timeout
        };
        let explain = if path == Path::Tunnel {
            iap::explain
        } else {
            |_: &str| None
        };
        let mut address = target
            .access
            .address
            .as_ref()
            .filter(|address| path == Path::Direct && is_host_name(address));
        let attempts = async {
            let mut retries = 0;
            loop {
                match Master::connect(&self.reaper, &self.settings.login, &destination, explain)
                    .await
                {
                    Err(failure)
                        if failure.kind == FailureKind::Busy && retries < RETRIES_WHEN_BUSY =>
                    {
                        retries += 1;
                        tokio::time::sleep(Duration::from_millis(
                            fastrand::u64(50..150) << retries,
                        ))
                        .await;
                    }
                    // The name stays, so that the user's `Host` blocks still match it.
                    Err(failure)
                        if failure.kind == FailureKind::UnknownHost && address.is_some() =>
                    {
                        destination.arguments.extend(
                            address
                                .take()
                                .map(|address| format!("-oHostName={address}")),
                        );
                    }
                    outcome => return outcome,
                }
            }
        };
        let give_way = async {
            tokio::time::sleep(STALLED).await;
            drop(places);
            std::future::pending().await
        };
        let route = if path == Path::Tunnel { "iap" } else { "ssh" };
        let silent = || Failure::silence(route, patience);
        tokio::select! {
            master = timeout_at(deadline.min(Instant::now() + patience), attempts) => Ok((master.map_err(|_| silent())??, deadline)),
            never = give_way => never,
        }
    }

    pub async fn destination(&self, target: &Target, path: Path) -> Result<Destination, Failure> {
        let host = target
            .access
            .host
            .clone()
            .unwrap_or_else(|| target.node.name.clone());
        if path == Path::Direct {
            return Ok(Destination {
                host,
                arguments: Vec::new(),
            });
        }
        let mut instance =
            target
                .access
                .instance
                .clone()
                .unwrap_or_else(|| crate::model::CloudInstance {
                    name: host,
                    ..Default::default()
                });
        instance.project = self.settings.project.clone().unwrap_or(instance.project);
        instance.zone = self.settings.zone.clone().unwrap_or(instance.zone);
        if instance.project.is_empty() || instance.zone.is_empty() {
            return Err(Failure::new(
                FailureKind::Other,
                "iap: the node does not say where on Compute Engine it is",
            )
            .remedy("pass --project and --zone"));
        }
        let _ = timeout(
            self.settings.timeout,
            iap::describe(&self.reaper, &mut instance),
        )
        .await;
        if self.settings.login.user.is_some() {
            return iap::destination(&instance, None);
        }
        let project = locked(&self.projects)
            .entry(instance.project.clone())
            .or_default()
            .clone();
        let project = timeout(
            self.settings.timeout,
            project.get_or_init(|| iap::Project::look_up(&self.reaper, &instance.project)),
        )
        .await;
        iap::destination(
            &instance,
            project.ok().and_then(|project| project.user_on(&instance)),
        )
    }

    async fn jump_host(&self, host: &str) -> Option<Arc<Semaphore>> {
        let family = locked(&self.proxies)
            .entry(host.replace(|c: char| c.is_ascii_digit(), ""))
            .or_default()
            .clone();
        let ask = || async {
            timeout(STALLED, self.settings.login.proxy_of(&self.reaper, host))
                .await
                .ok()
                .flatten()
        };
        let proxy = family.get_or_init(ask).await.clone()?;
        Some(
            locked(&self.jump_hosts)
                .entry(proxy)
                .or_insert_with(|| Arc::new(Semaphore::new(HANDSHAKES_A_JUMP_HOST)))
                .clone(),
        )
    }
}
