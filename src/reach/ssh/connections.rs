//! Opens SSH logins: when each may start, which failures get another try, and which never do.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::destination::{Destination, SshRoute};
use super::destinations::Destinations;
use super::handshakes::Handshakes;
use super::master::Master;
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
/// Where pod exec can cover, a firewall that drops SSH should not cost the whole deadline.
const PATIENCE_WITH_FALLBACK: Duration = Duration::from_secs(10);
const RETRIES_WHEN_BUSY: u32 = 4;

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
    /// The time for the login and the script. It starts to run when the node's turn comes.
    pub time_left: Duration,
}

pub struct Connections {
    settings: Arc<RouteSettings>,
    destinations: Arc<Destinations>,
    reaper: Arc<Reaper>,
    handshakes: Handshakes,
    tunnels: Arc<Semaphore>,
    /// By node and route. Offering a refused key again could get this machine blocked.
    refusals: Mutex<HashMap<(String, SshRoute), Failure>>,
    direct_gate: Gate,
    tunnel_gate: Gate,
}

impl Connections {
    pub fn new(
        settings: Arc<RouteSettings>,
        destinations: Arc<Destinations>,
        reaper: Arc<Reaper>,
    ) -> Self {
        Self {
            handshakes: Handshakes::new(settings.clone(), reaper.clone()),
            settings,
            destinations,
            reaper,
            tunnels: Arc::new(Semaphore::new(TUNNELS)),
            refusals: Mutex::default(),
            direct_gate: Gate::default(),
            tunnel_gate: Gate::default(),
        }
    }

    fn gate(&self, route: SshRoute) -> &Gate {
        match route {
            SshRoute::Direct => &self.direct_gate,
            SshRoute::Tunnel => &self.tunnel_gate,
        }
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
            .filter_map(|route| self.gate(route).complaint())
            .collect()
    }

    /// Logs in when the node's turn comes, and returns the node's deadline with the connection.
    pub async fn open(&self, request: LoginRequest<'_>) -> Result<(Connection, Instant), Failure> {
        let LoginRequest { target, route, .. } = request;
        let key = (target.node.name.clone(), route);
        if let Some(refusal) = locked(&self.refusals).get(&key) {
            tracing::debug!("the login was refused before, so it is not tried again");
            return Err(refusal.clone());
        }
        let pass = wait_for("the first logins on this route", self.gate(route).enter()).await?;
        let tunnel = match route {
            SshRoute::Direct => None,
            SshRoute::Tunnel => wait_for("a free tunnel", self.tunnels.clone().acquire_owned())
                .await
                .ok(),
        };
        let login = self.log_in(request).await;
        // The silence of a node that is known to be down says nothing about the route.
        let is_known_to_be_down = target.access.warning.is_some();
        pass.record(
            login.as_ref().err(),
            request.has_fallback && !is_known_to_be_down,
        );
        if let Err(failure) = &login
            && matches!(
                failure.kind,
                FailureKind::Refused | FailureKind::RefusedHere
            )
        {
            locked(&self.refusals).insert(key, failure.clone());
        }
        let (master, deadline) = login?;
        let connection = Connection {
            master,
            _tunnel: tunnel,
        };
        Ok((connection, deadline))
    }

    async fn log_in(&self, request: LoginRequest<'_>) -> Result<(Master, Instant), Failure> {
        let LoginRequest { target, route, .. } = request;
        let destination = wait_for("gcloud", self.destinations.of(target, route)).await?;
        let turn = self.handshakes.take_turn(&destination).await;

        let started = Instant::now();
        let patience = if request.has_fallback && route == SshRoute::Direct {
            self.settings.timeout.min(PATIENCE_WITH_FALLBACK)
        } else {
            self.settings.timeout
        };
        let allowed = patience.min(request.time_left);
        tracing::debug!(route = %route.name(), deadline_in = ?allowed, "logging in");
        let give_way = async {
            sleep(STALLED).await;
            tracing::debug!("the handshake has stalled, and gives up its place");
            drop(turn);
            std::future::pending().await
        };
        let ended = tokio::select! {
            ended = timeout(allowed, self.connect(target, destination)) => ended,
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

    /// Tries again after a busy server, and by the node's address if its name does not resolve.
    async fn connect(
        &self,
        target: &Target,
        mut destination: Destination,
    ) -> Result<Master, Failure> {
        let mut untried_address = match &target.access.address {
            Some(address) if destination.route == SshRoute::Direct && is_host_name(address) => {
                Some(address)
            }
            _ => None,
        };
        let mut retries = 0;
        loop {
            let failure = match Master::connect(&self.reaper, &self.settings, &destination).await {
                Ok(master) => return Ok(master),
                Err(failure) => failure,
            };
            if failure.kind == FailureKind::Busy && retries < RETRIES_WHEN_BUSY {
                retries += 1;
                let pause = Duration::from_millis(fastrand::u64(50..150) << retries);
                tracing::debug!(?pause, failure = failure.what, "trying again");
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
