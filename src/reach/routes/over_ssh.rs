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
use crate::reach::script::{Delivery, Script};
use crate::reach::ssh::{Connections, LoginRequest, SshRoute, Tunnels};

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
    async fn run_with_fallback(&self, target: &Target, script: &dyn Script) -> Delivery {
        let (route, because) = self.resources.destinations.route_to(target);
        tracing::debug!(route = %route.name(), because, "chose a route to the host");
        match self.run_by(route, target, script).await {
            // From inside the VPC, plain SSH works where IAP is not set up.
            Err(failure) if self.may_go_around(route) && is_the_tunnel_s_fault(failure.kind) => {
                tracing::debug!(failure = failure.what, "falling back on plain SSH");
                let direct = self.run_by(SshRoute::Direct, target, script).await;
                // The tunnel was the first choice, so its failure is the one to mend.
                direct.or(Err(failure))
            }
            delivery => delivery,
        }
    }

    /// Whether plain SSH may stand in for `route`.
    fn may_go_around(&self, route: SshRoute) -> bool {
        route == SshRoute::Tunnel && self.resources.destinations.tunnels == Tunnels::WherePossible
    }

    async fn run_by(&self, route: SshRoute, target: &Target, script: &dyn Script) -> Delivery {
        let node = &target.node.name;
        let mut time_left = self.resources.settings.timeout;
        let kept = self.resources.pool().take_login(node, route);
        if let Some(login) = kept {
            tracing::debug!("using the kept login");
            let deadline = Instant::now() + time_left;
            match self.run_on(login, route, node, script, deadline).await {
                // The node may only have restarted its sshd since the last read.
                Err(failure) if failure.kind == FailureKind::Lost => {
                    time_left = deadline.saturating_duration_since(Instant::now());
                    tracing::debug!(?time_left, "the kept login has ended; logging in again");
                }
                delivery => return delivery,
            }
        }
        let exec_covers = self.resources.enters_containers
            && target.node.orchestrator == Orchestrator::Kubernetes;
        let request = LoginRequest {
            target,
            route,
            has_fallback: exec_covers || self.may_go_around(route),
            time_left,
        };
        let (connection, deadline) = self.connections.open(request).await?;
        let login = OpenLogin {
            connection,
            shell: None,
        };
        self.run_on(login, route, node, script, deadline).await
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
        let stays = self.resources.pool().would_keep_login_shell();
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

/// Whether a login without the tunnel could succeed. It uses another key, user and file of host
/// keys. A node that is merely silent or busy would be so on either route.
fn is_the_tunnel_s_fault(kind: FailureKind) -> bool {
    matches!(
        kind,
        FailureKind::Forbidden
            | FailureKind::Refused
            | FailureKind::RefusedHere
            | FailureKind::NoTunnel
            | FailureKind::UnknownInstance
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reach::route::Route;
    use crate::reach::ssh::iap;

    #[test]
    fn plain_ssh_is_tried_after_every_close_code_but_not_after_a_silence() {
        for code in [4003, 4004, 4033, 4047] {
            let failure = iap::explain(&format!("Error while connecting [{code}: 'text']."));
            assert!(is_the_tunnel_s_fault(failure.unwrap().kind), "{code}");
        }
        let silence = Route::Iap.silence(std::time::Duration::from_secs(30));
        assert!(!is_the_tunnel_s_fault(silence.kind));
    }
}
