//! Opens SSH logins: when each may start, which failures get another try, and which never do.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::destination::{Destination, SshRoute};
use super::destinations::Destinations;
use super::handshakes::Handshakes;
use super::master::Master;
use super::refusal::Refusal;
use super::user_config::{SharedSocket, UserConfig};
use crate::model::nodeset::is_host_name;
use crate::model::{Failure, FailureKind, Target};
use crate::reach::gate::Gate;
use crate::reach::lock::locked;
use crate::reach::reaper::Reaper;
use crate::reach::settings::RouteSettings;
use crate::reach::wait::wait_for;

/// The most tunnels at once. Each is a Python process for as long as it is open.
pub const TUNNELS: usize = 16;
/// A handshake that takes longer waits for a dead node, not for a CPU, and gives up its turn.
const STALLED: Duration = Duration::from_secs(5);
/// Where another route can cover, a firewall that drops SSH should not cost the whole deadline.
const PATIENCE_WITH_FALLBACK: Duration = Duration::from_secs(10);
/// A tunnel needs longer, since gcloud must start first.
const PATIENCE_WITH_TUNNEL: Duration = Duration::from_secs(15);
const RETRIES_WHEN_BUSY: u32 = 4;
/// The ssh that `ProxyJump` starts inherits no `-o`, so only this gets past its `LogLevel QUIET`.
const MAKE_JUMP_HOST_SPEAK: &str = "-v";

pub struct Connection {
    pub master: Master,
    _tunnel: Option<OwnedSemaphorePermit>,
}

#[derive(Clone, Copy)]
pub struct LoginRequest<'a> {
    pub target: &'a Target,
    pub route: SshRoute,
    /// Whether another route can read the node if this one fails.
    pub has_fallback: bool,
    /// Whether a master that the user's config shares may serve.
    pub may_share: bool,
    /// The time for the login and the script. It starts to run when the node's turn comes.
    pub time_left: Duration,
}

pub struct Connections {
    settings: Arc<RouteSettings>,
    destinations: Arc<Destinations>,
    reaper: Arc<Reaper>,
    user_config: UserConfig,
    handshakes: Handshakes,
    tunnels: Arc<Semaphore>,
    /// By node and route. Offering a refused key again could get this machine blocked.
    refusals: Mutex<HashMap<(String, SshRoute), Refusal>>,
    /// In the order of the routes' declaration.
    gates: [Gate; SshRoute::ALL.len()],
}

impl Connections {
    pub fn new(
        settings: Arc<RouteSettings>,
        destinations: Arc<Destinations>,
        reaper: Arc<Reaper>,
    ) -> Self {
        Self {
            user_config: UserConfig::new(settings.clone(), reaper.clone()),
            handshakes: Handshakes::new(&settings),
            gates: SshRoute::ALL.map(|_| Gate::new(settings.refresh.is_some())),
            settings,
            destinations,
            reaper,
            tunnels: Arc::new(Semaphore::new(TUNNELS)),
            refusals: Mutex::default(),
        }
    }

    fn gate(&self, route: SshRoute) -> &Gate {
        &self.gates[route as usize]
    }

    pub fn forget(&self, node: &str) {
        for route in SshRoute::ALL {
            locked(&self.refusals).remove(&(node.into(), route));
        }
    }

    /// Allows refused keys to be offered again. Only the user may ask for that.
    pub fn forgive(&self) {
        locked(&self.refusals).clear();
        for route in SshRoute::ALL {
            self.gate(route).reopen();
        }
    }

    pub fn complaints(&self) -> Vec<Failure> {
        SshRoute::ALL
            .into_iter()
            .filter(|route| !self.is_spare(*route))
            .filter_map(|route| self.gate(route).complaint())
            .collect()
    }

    /// A TPU is set up for one of its several routes, so it is no news that the others fail.
    fn is_spare(&self, route: SshRoute) -> bool {
        SshRoute::ALL.into_iter().any(|other| {
            let concerns_tpus = route.is_only_for_tpus() || other.is_only_for_tpus();
            concerns_tpus && self.gate(other).has_worked()
        })
    }

    /// Logs in when the node's turn comes, and returns the node's deadline with the connection.
    pub async fn open(&self, request: LoginRequest<'_>) -> Result<(Connection, Instant), Failure> {
        let LoginRequest { target, route, .. } = request;
        let shared = self.shared_socket(request).await;
        if let Some(socket) = &shared
            && let Some(master) = Master::borrow(&self.settings, &socket.path).await
        {
            tracing::debug!("using the master that the user has open");
            let connection = Connection {
                master,
                _tunnel: None,
            };
            return Ok((connection, Instant::now() + request.time_left));
        }
        let key = (target.node.name.clone(), route);
        if let Some(refusal) = locked(&self.refusals).get(&key)
            && refusal.stands()
        {
            tracing::debug!("the login was refused before, so it is not tried again");
            return Err(refusal.failure.clone());
        }
        // The gate comes last, so that a node that has queued for a tunnel learns what came of others.
        let tunnel = match route {
            SshRoute::Tunnel => wait_for("a free tunnel", self.tunnels.clone().acquire_owned())
                .await
                .ok(),
            _ => None,
        };
        let pass = wait_for("the first logins on this route", self.gate(route).enter()).await?;
        let to_leave_open = shared.filter(|it| it.persists).map(|it| it.path);
        let login = self.log_in(request, to_leave_open).await;
        // The silence of a node that is known to be down says nothing about the route.
        let is_known_to_be_down = target.access.warning.is_some();
        pass.record(
            login.as_ref().err(),
            request.has_fallback && !is_known_to_be_down,
        );
        self.remember(key, login.as_ref().err());
        let (master, deadline) = login?;
        let connection = Connection {
            master,
            _tunnel: tunnel,
        };
        Ok((connection, deadline))
    }

    async fn shared_socket(&self, request: LoginRequest<'_>) -> Option<SharedSocket> {
        let LoginRequest { target, route, .. } = request;
        if !request.may_share || route != SshRoute::Direct {
            return None;
        }
        let destination = self.destinations.of(target, route).await.ok()?;
        self.user_config.shared_socket(&destination).await
    }

    fn remember(&self, key: (String, SshRoute), failure: Option<&Failure>) {
        let mut refusals = locked(&self.refusals);
        let earlier = refusals.remove(&key);
        if let Some(refusal) = failure.and_then(|failure| Refusal::of(failure, earlier.as_ref())) {
            refusals.insert(key, refusal);
        }
    }

    async fn log_in(
        &self,
        request: LoginRequest<'_>,
        shared: Option<PathBuf>,
    ) -> Result<(Master, Instant), Failure> {
        let LoginRequest { target, route, .. } = request;
        let patience = self.patience(request);
        let looking_up = wait_for("gcloud", self.destinations.of(target, route));
        // A gcloud that hangs could open no tunnel either. Other routes can do without its answers.
        let mut destination = if route == SshRoute::Tunnel {
            let in_time = timeout(patience, looking_up).await;
            in_time.map_err(|_| route.name().silence(patience))??
        } else {
            looking_up.await?
        };
        let proxy = self.user_config.proxy(&destination).await;
        let turn = self.handshakes.take_turn(proxy).await;
        if turn.is_behind_proxy() {
            make_jump_host_speak(&mut destination);
        }

        let started = Instant::now();
        let allowed = patience.min(request.time_left);
        tracing::debug!(route = %route.name(), deadline_in = ?allowed, "logging in");
        let give_way = async {
            sleep(STALLED).await;
            tracing::debug!("the handshake has stalled, and gives up its place");
            drop(turn);
            std::future::pending().await
        };
        let ended = tokio::select! {
            ended = timeout(allowed, self.connect(target, destination, shared.as_deref())) => ended,
            never = give_way => never,
        };
        let login = ended.unwrap_or_else(|_| Err(route.name().silence(patience)));
        let took = started.elapsed();
        match &login {
            Ok(_) => tracing::debug!(?took, "logged in"),
            Err(failure) => tracing::debug!(?took, failure = failure.what, "cannot log in"),
        }
        Ok((login?, started + request.time_left))
    }

    /// How long a login may take.
    fn patience(&self, request: LoginRequest<'_>) -> Duration {
        let whole = self.settings.timeout;
        match request.route {
            _ if !request.has_fallback => whole,
            SshRoute::Tunnel => whole.min(PATIENCE_WITH_TUNNEL).max(whole / 2),
            _ => whole.min(PATIENCE_WITH_FALLBACK).max(whole / 3),
        }
    }

    /// Tries again after a busy server, and by the node's address if its name does not resolve.
    async fn connect(
        &self,
        target: &Target,
        mut destination: Destination,
        shared: Option<&Path>,
    ) -> Result<Master, Failure> {
        let mut untried_address = match &target.access.address {
            Some(address) if destination.route == SshRoute::Direct && is_host_name(address) => {
                Some(address)
            }
            _ => None,
        };
        let mut retries = 0;
        loop {
            let (reaper, settings) = (&self.reaper, &self.settings);
            let login = match shared {
                Some(socket) => {
                    Master::connect_shared(reaper, settings, &destination, socket).await
                }
                None => Master::connect(reaper, settings, &destination).await,
            };
            let failure = match login {
                Ok(master) => return Ok(master),
                Err(failure) => failure,
            };
            if failure.kind == FailureKind::Busy && retries < RETRIES_WHEN_BUSY {
                retries += 1;
                let pause = Duration::from_millis(fastrand::u64(50..150) << retries);
                tracing::debug!(?pause, failure = failure.what, "trying again");
                // A silent jump host that refuses the key looks just like a busy server.
                make_jump_host_speak(&mut destination);
                sleep(pause).await;
            } else if failure.kind == FailureKind::UnknownHost
                && let Some(address) = untried_address.take()
            {
                tracing::debug!(address, "the name does not resolve; trying the address");
                // The name stays, so that the user's `Host` blocks still match it.
                destination.options.push(format!("-oHostName={address}"));
            } else {
                return Err(failure);
            }
        }
    }
}

fn make_jump_host_speak(destination: &mut Destination) {
    let options = &mut destination.options;
    if !options.iter().any(|option| option == MAKE_JUMP_HOST_SPEAK) {
        options.push(MAKE_JUMP_HOST_SPEAK.into());
    }
}
