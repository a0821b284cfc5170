//! The route into a workload's own container, by pod exec.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::pod_shell::{InContainer, forbidden_in};
use crate::model::{Container, Failure, FailureKind};
use crate::reach::exec_places::ExecPlaces;
use crate::reach::gate::Gate;
use crate::reach::lock::locked;
use crate::reach::resources::Resources;
use crate::reach::route::Route;
use crate::reach::run::Run;
use crate::reach::script::{Delivery, Script};
use crate::reach::shell;
use crate::reach::wait::wait_for;

pub struct Containers {
    resources: Arc<Resources>,
    /// The places that a node borrows when its own are taken.
    shared_places: Semaphore,
    /// One for each namespace, since the right to exec is granted by namespace.
    gates: Mutex<BTreeMap<String, Arc<Gate>>>,
}

impl Containers {
    pub fn new(resources: Arc<Resources>, concurrency: usize) -> Self {
        Self {
            resources,
            shared_places: Semaphore::new(concurrency),
            gates: Mutex::default(),
        }
    }

    pub async fn run(
        &self,
        node: &str,
        container: &Container,
        places: &ExecPlaces,
        script: &dyn Script,
    ) -> Delivery {
        let Some(client) = self.resources.cluster.get() else {
            return Err(Route::Exec.failure(FailureKind::Other, "there is no Kubernetes cluster"));
        };
        let gate = self.gate_of(&container.namespace);
        let pass = wait_for("the first execs in this namespace", gate.enter()).await?;
        let settings = &self.resources.settings;
        let place = places.take(&self.shared_places, settings.timeout);
        let Some(place) = wait_for("a place among the execs", place).await else {
            return Err(Route::Exec.silence(settings.timeout));
        };

        let mut kept = self.resources.pool().take_exec(node, container);
        let stays = self.resources.pool().would_keep_exec(container);
        let run = Run {
            settings,
            site: &InContainer {
                client,
                container,
                command: shell::words(false),
            },
            script,
            deadline: place.deadline,
            stays,
        };
        let delivery = run.in_container(&mut kept).await;
        let is_unreachable =
            matches!(&delivery, Err(failure) if failure.kind == FailureKind::Unreachable);
        if !is_unreachable && Instant::now() < place.deadline {
            places.note_answer();
        }
        pass.record(delivery.as_ref().err(), false);
        if let Some(shell) = kept {
            self.resources.pool().keep_exec(node, container, shell);
        }
        delivery
    }

    fn gate_of(&self, namespace: &str) -> Arc<Gate> {
        let mut gates = locked(&self.gates);
        let new_gate = || Arc::new(Gate::new(self.resources.settings.refresh.is_some()));
        gates
            .entry(namespace.into())
            .or_insert_with(new_gate)
            .clone()
    }

    /// One failure for all the namespaces in which exec has never worked. A lack of the right is
    /// the only failure of an exec that a gate counts.
    pub fn complaint(&self) -> Option<Failure> {
        let gates = locked(&self.gates);
        let closed: Vec<&str> = gates
            .iter()
            .filter(|(_, gate)| gate.complaint().is_some())
            .map(|(namespace, _)| namespace.as_str())
            .collect();
        if closed.is_empty() {
            None
        } else {
            Some(forbidden_in(&closed))
        }
    }

    pub fn forgive(&self) {
        locked(&self.gates).clear();
    }
}
