//! Turns flags into a running audit. Everything that can be wrong with them is found before any node is touched.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::arguments::{Fleet, Judging, Reach};
use super::{demo, node_names};
use crate::audit::{self, Cadence, Handle, Judge, Settings, Via};
use crate::discover;
use crate::golden::Loader;
use crate::judge::{self, Criteria};
use crate::model::text::shell_line;
use crate::model::{Orchestrator, Selection, Snapshot, Unchecked};
use crate::reach::{iap, ssh};
use crate::{input, report};

pub fn loader(paths: &[std::path::PathBuf], machine_type: Option<&str>) -> Loader {
    Loader {
        paths: paths.to_vec(),
        unless_named: None,
        machine_type: machine_type.map(Into::into),
        checks: judge::check_ids(),
    }
}

pub fn start(
    machine_type: Option<String>,
    fleet: &Fleet,
    reach: &Reach,
    judging: &Judging,
    cadence: Cadence,
) -> Result<Handle, String> {
    let loader = Loader {
        unless_named: fleet.demo.then_some(demo::GOLDEN),
        ..loader(&judging.goldens.golden, machine_type.as_deref())
    };
    let nodes = node_names::read(&fleet.nodes)?;
    let selection = Selection {
        machine_type,
        nodes: (!nodes.is_empty()).then(|| nodes.iter().cloned().collect()),
        job: fleet.job.clone(),
    };
    let criteria = Criteria {
        goldens: loader.load().map_err(|error| error.to_string())?,
        baseline: judging
            .baseline
            .as_deref()
            .map(saved_report)
            .transpose()?
            .map(Arc::new),
        skip_diff: judging.skip_diff,
        require_golden: judging.require_golden,
        fail_on: judging.fail_on.severity(),
        max_unknown: judging.max_unknown,
    };
    let known_types = selection
        .machine_type
        .iter()
        .cloned()
        .chain(
            criteria
                .goldens
                .list()
                .map(|golden| golden.machine_type.clone()),
        )
        .collect();
    let words = std::env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned());
    let judge = Judge::new(
        criteria,
        loader,
        shell_line(std::iter::once("goldiff".into()).chain(words)),
    );
    let selected = |mut snapshot: Snapshot| {
        selection
            .apply(&mut snapshot)
            .map(|()| snapshot)
            .map_err(|error| error.to_string())
    };
    if fleet.demo {
        let (first, later) = demo::snapshots()?;
        return Ok(audit::replay(
            selected(first)?,
            Some((demo::CHANGE_AFTER, selected(later)?)),
            judge,
            cadence,
        ));
    }
    if let Some(path) = &fleet.from {
        let mut snapshot = saved_report(path)?;
        note_other_goldens(&mut snapshot, &judge.criteria);
        return Ok(audit::replay(selected(snapshot)?, None, judge, cadence));
    }

    if let Some(path) = reach.ssh_config.as_ref().filter(|path| !path.exists()) {
        return Err(format!(
            "{} does not exist; check --ssh-config",
            path.display()
        ));
    }
    let options = discover::Options {
        nodes,
        known_types,
        ..discovery(fleet, reach, cadence)
    };
    let settings = Settings {
        cadence,
        selection,
        via: reach.via,
        login: ssh::Login {
            user: reach.ssh_user.clone(),
            config: reach.ssh_config.clone(),
        },
        sudo: reach.sudo,
        project: reach.project.clone(),
        zone: reach.zone.clone(),
        debug_image: reach.debug_image.clone(),
        debug_namespace: reach
            .debug_namespace
            .clone()
            .or_else(|| fleet.namespace.clone()),
        timeout: reach.timeout,
        concurrency: reach.concurrency.into(),
        refresh: reach.refresh,
    };
    audit::start(
        settings,
        judge,
        discover::open(&options).map_err(|error| error.to_string())?,
        options.client,
    )
}

fn discovery(fleet: &Fleet, reach: &Reach, cadence: Cadence) -> discover::Options {
    discover::Options {
        orchestrators: fleet
            .orchestrator
            .iter()
            .filter_map(|choice| choice.orchestrator())
            .collect(),
        implied: match reach.via {
            Via::Exec | Via::DebugPod => Some(Orchestrator::Kubernetes),
            Via::Srun => Some(Orchestrator::Slurm),
            Via::Auto | Via::Ssh | Via::Iap => None,
        },
        kubeconfig: fleet.kubeconfig.clone(),
        context: fleet.context.clone(),
        namespace: fleet.namespace.clone(),
        selector: fleet.selector.clone(),
        workload_container: fleet.workload_container.clone(),
        partition: fleet.partition.clone(),
        tpu: fleet.tpu.clone(),
        project: reach.project.clone(),
        zone: reach.zone.clone(),
        timeout: reach.timeout,
        refresh: (cadence != Cadence::Once).then_some(reach.refresh),
        may_prompt: cadence != Cadence::Live && std::io::IsTerminal::is_terminal(&std::io::stdin()),
        wants_tunnels: matches!(reach.via, Via::Auto | Via::Iap) && iap::is_available(),
        ..discover::Options::default()
    }
}

fn saved_report(path: &Path) -> Result<Snapshot, String> {
    report::json::read(
        &path.display().to_string(),
        &input::read_text(path, report::json::MAX_BYTES).map_err(|error| error.to_string())?,
    )
    .map_err(|error| error.to_string())
}

/// A report holds what was read, not the goldens that judged it.
fn note_other_goldens(snapshot: &mut Snapshot, criteria: &Criteria) {
    const NOTE: &str = "the saved report was judged against";
    snapshot
        .unchecked
        .retain(|unchecked| !unchecked.reason.starts_with(NOTE));
    let sources: BTreeSet<&str> = snapshot
        .goldens
        .iter()
        .map(|used| used.source.as_str())
        .filter(|source| *source != crate::golden::SHIPPED)
        .collect();
    if !sources.is_empty() && criteria.goldens.own_files().next().is_none() && !criteria.skip_diff {
        let sources = Vec::from_iter(sources).join(", ");
        snapshot.unchecked.push(Unchecked::in_discovery(format!(
            "{NOTE} {sources}; pass --golden to use that again"
        )));
    }
}
