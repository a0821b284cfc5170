//! The flags that the screen's `:` stands for.

use clap::ValueEnum;

use super::flags::FleetFlags;
use super::source_choice::SourceChoice;
use super::values;
use crate::tui::Viewpoint;

pub fn of(flags: &FleetFlags) -> Viewpoint {
    Viewpoint {
        context: flags.context.clone(),
        namespace: flags.namespace.clone(),
        sources: None,
    }
}

/// The nodes and the job that `first` chose belong to where the screen started, and are left behind.
pub fn flags_for(viewpoint: &Viewpoint, first: &FleetFlags) -> Result<FleetFlags, String> {
    let choose = |name: &str| {
        let choice = SourceChoice::from_str(name, true);
        choice.map_err(|_| {
            format!("{name:?} is no source; type k8s, slurm, tpu or local, or ctx NAME")
        })
    };
    let names = viewpoint.sources.iter().flat_map(|names| names.split(','));
    let orchestrator = names.map(choose).collect::<Result<Vec<_>, _>>()?;
    let has = |source| orchestrator.contains(&source);
    let mut flags = FleetFlags::default();
    if has(SourceChoice::Kubernetes) {
        let namespace = viewpoint.namespace.as_deref().map(values::namespace);
        flags.namespace = namespace.transpose().map_err(|error| error.to_string())?;
        flags.context.clone_from(&viewpoint.context);
        flags.kubeconfig.clone_from(&first.kubeconfig);
        flags
            .workload_container
            .clone_from(&first.workload_container);
    }
    if has(SourceChoice::Tpu) {
        flags.tpu.clone_from(&first.tpu);
    }
    Ok(FleetFlags {
        orchestrator,
        scope: first.scope,
        ..flags
    })
}
