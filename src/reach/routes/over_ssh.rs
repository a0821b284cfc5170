//! The route over SSH, directly or through an IAP tunnel, on a kept login where there is one.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::Instant;

use crate::model::{Failure, FailureKind, Orchestrator, Target};
use crate::reach::host_route::HostRoute;
use crate::reach::pool::OpenLogin;
use crate::reach::resources::Resources;
use crate::reach::run::Run;
use crate::reach::script::{Delivery, Output, Script};
use crate::reach::ssh::{Connections, LoginRequest, SshRoute};

struct OverSsh {
    connections: Connections,
    resources: Arc<Resources>,
}

pub fn start(resources: Arc<Resources>) -> Box<dyn HostRoute> {
    let connections = Connections::new(
        resources.settings.clone(),
        resources.destinations.clone(),
        resources.reaper.clone(),
    );
    Box::new(OverSsh {
        connections,
        resources,
    })
}

impl HostRoute for OverSsh {
    fn run<'a>(&'a self, target: &'a Target, script: &'a dyn Script) -> BoxFuture<'a, Delivery> {
        self.run_with_fallback(target, script).boxed()
    }

    fn complaints(&self) -> Vec<Failure> {
        self.connections.complaints()
    }

    fn forget(&self, node: &str) {
        self.connections.forget(node);
    }

    fn forgive(&self) {
        self.connections.forgive();
    }
}

impl OverSsh {
    /// Tries each route until one logs in.
    async fn run_with_fallback(&self, target: &Target, script: &dyn Script) -> Delivery {
        let routes = self.resources.ssh_routes_to(target);
        let exec_covers = self.resources.enters_containers
            && target.node.orchestrator == Orchestrator::Kubernetes;
        let mut failures: Vec<(SshRoute, Failure)> = Vec::new();
        for (index, &route) in routes.iter().enumerate() {
            let is_ruled_out = |(tried, failure): &(SshRoute, Failure)| {
                rules_out(target, *tried, failure.kind, route)
            };
            if failures.iter().any(is_ruled_out) {
                continue;
            }
            let because = match failures.last() {
                Some((_, failure)) => &failure.what,
                None => "it is the likeliest",
            };
            tracing::debug!(route = %route.name(), because, "chose a route to the host");
            let covers_for_silence =
                |later: &SshRoute| !rules_out(target, route, FailureKind::Unreachable, *later);
            let has_fallback = exec_covers || routes[index + 1..].iter().any(covers_for_silence);
            match self.run_by(route, has_fallback, target, script).await {
                Ok(delivery) => return delivery,
                Err(failure) => failures.push((route, failure)),
            }
        }
        let failures = failures.into_iter().map(|(_, failure)| failure);
        let no_route = || Failure::new(FailureKind::Other, "ssh: no route leads there");
        Err(failures.reduce(joined).unwrap_or_else(no_route))
    }

    /// The error is a failure to log in. Whatever comes after a login is in the delivery.
    async fn run_by(
        &self,
        route: SshRoute,
        has_fallback: bool,
        target: &Target,
        script: &dyn Script,
    ) -> Result<Delivery, Failure> {
        let node = &target.node.name;
        let mut time_left = self.resources.settings.timeout;
        let mut may_share = true;
        let kept = self.resources.pool().take_login(node, route);
        if let Some(login) = kept {
            tracing::debug!("using the kept login");
            may_share = !login.connection.master.is_shared();
            let deadline = Instant::now() + time_left;
            match self.run_on(login, route, node, script, deadline).await {
                // The node may only have restarted its sshd since the last read.
                Err(failure) if failure.kind == FailureKind::Lost => {
                    time_left = deadline.saturating_duration_since(Instant::now());
                    tracing::debug!(?time_left, "the kept login has ended; logging in again");
                }
                delivery => return Ok(delivery),
            }
        }
        let mut request = LoginRequest {
            target,
            route,
            has_fallback,
            may_share,
            time_left,
        };
        loop {
            let (connection, deadline) = self.connections.open(request).await?;
            let is_shared = connection.master.is_shared();
            let login = OpenLogin {
                connection,
                shell: None,
            };
            match self.run_on(login, route, node, script, deadline).await {
                Err(failure)
                | Ok(Output {
                    cut_short: Some(failure),
                    ..
                }) if is_shared && failure.kind == FailureKind::Lost => {
                    tracing::debug!("the user's master is dead or full; logging in beside it");
                    request.may_share = false;
                    request.time_left = deadline.saturating_duration_since(Instant::now());
                }
                delivery => return Ok(delivery),
            }
        }
    }

    /// Offers the login to the pool if the whole output came.
    async fn run_on(
        &self,
        mut login: OpenLogin,
        route: SshRoute,
        node: &str,
        script: &dyn Script,
        deadline: Instant,
    ) -> Delivery {
        // Only the start of a shell shows that the user's master has lost its connection.
        let stays =
            !login.connection.master.is_shared() && self.resources.pool().would_keep_login_shell();
        let run = Run {
            settings: &self.resources.settings,
            site: &login.connection.master,
            script,
            deadline,
            stays,
        };
        let output = run.on_host(&mut login.shell).await?;
        if output.cut_short.is_none() {
            self.resources.pool().keep_login(node, route, login);
        }
        Ok(output)
    }
}

/// Whether a failure of this `kind` on the route that was `tried` makes the `next` not worth a try.
fn rules_out(target: &Target, tried: SshRoute, kind: FailureKind, next: SshRoute) -> bool {
    match kind {
        // The same key would be offered to the same sshd again.
        FailureKind::Refused | FailureKind::RefusedHere => {
            tried.uses_gcloud_s_key() && next.uses_gcloud_s_key()
        }
        FailureKind::Unreachable => {
            let is_known_to_be_down = target.access.warning.is_some();
            is_known_to_be_down || tried.host(target) == next.host(target)
        }
        _ => false,
    }
}

/// Tells of both routes, since mending either is enough.
fn joined(mut first: Failure, second: Failure) -> Failure {
    if !first.what.contains(&second.what) {
        first.what = format!("{}; {}", first.what, second.what);
    }
    first.remedy = match (first.remedy, second.remedy) {
        (Some(one), Some(other)) if !one.contains(&other) => Some(format!("{one}; or {other}")),
        (one, other) => one.or(other),
    };
    first
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FailureKind::{Forbidden, NoTunnel, Refused, Unreachable};
    use crate::model::TpuWorker;
    use crate::reach::ssh::SshRoute::{Direct, TpuExternal, Tunnel};

    #[test]
    fn plain_ssh_follows_any_failure_of_a_tunnel_but_the_silence_of_a_node_that_is_down() {
        let mut target = Target::default();
        for kind in [Forbidden, NoTunnel, Refused, Unreachable] {
            assert!(!rules_out(&target, Tunnel, kind, Direct), "{kind:?}");
        }
        target.access.warning = Some("node is NotReady".into());
        assert!(rules_out(&target, Tunnel, Unreachable, Direct));
    }

    #[test]
    fn no_second_route_repeats_a_refused_key_or_a_silent_address() {
        let mut target = Target::default();
        target.access.host = Some("203.0.113.1".into());
        target.access.tpu_worker = Some(TpuWorker {
            external_address: target.access.host.clone(),
            ..TpuWorker::default()
        });
        let follows =
            |kind| [Tunnel, Direct].map(|next| !rules_out(&target, TpuExternal, kind, next));
        assert_eq!(follows(Refused), [false, true]);
        assert_eq!(follows(Unreachable), [true, false]);
    }
}
