//! Slurm, through one `sinfo` and one `squeue` for the whole cluster.

mod nodes;
mod queue;

use std::process::Stdio;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::watch;

use super::{Options, Orchestrator, Presence, Source, poll, variable};
use crate::input::find_program;
use crate::model::{Cluster, Inventory, Listing, Unchecked, text};

pub struct Slurm;

impl Source for Slurm {
    fn orchestrator(&self) -> Orchestrator {
        Orchestrator::Slurm
    }

    fn name(&self) -> &'static str {
        "slurm"
    }

    fn presence(&self, options: &Options) -> Presence {
        // A client without any configuration is only a package that happens to be installed.
        let is_configured = ["SLURM_CONF", "SLURM_CONF_SERVER"]
            .into_iter()
            .any(|name| variable(name).is_some())
            || [
                "/etc/slurm/slurm.conf",
                "/etc/slurm-llnl/slurm.conf",
                "/run/slurm/conf/slurm.conf",
            ]
            .into_iter()
            .any(|path| std::path::Path::new(path).exists());
        // A site's own build knows where its configuration is.
        let is_own_build =
            |path: &std::path::Path| !path.starts_with("/usr/bin") && !path.starts_with("/bin");
        if options.partition.is_some() {
            Presence::Asked("--partition".into())
        } else if find_program("sinfo").is_some_and(|path| is_configured || is_own_build(&path)) {
            Presence::Found("sinfo is installed".into())
        } else {
            Presence::Missing("no Slurm".into())
        }
    }

    fn run<'a>(
        &self,
        options: &'a Options,
        inventory: &'a watch::Sender<Inventory>,
    ) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            // These change only when the cluster is configured anew.
            let (described, config) = tokio::join!(
                call(options, "scontrol", &["--oneliner", "show", "nodes"]),
                call(options, "scontrol", &["show", "config"])
            );
            let name = config
                .iter()
                .flat_map(|config| config.lines())
                .find_map(|line| {
                    Some(
                        line.strip_prefix("ClusterName")?
                            .split_once('=')?
                            .1
                            .trim()
                            .to_owned(),
                    )
                });
            let (described, name) = (
                described.unwrap_or_default(),
                name.unwrap_or_else(|| "slurm".into()),
            );
            poll(options, inventory, || list(options, &name, &described)).await
        })
    }
}

async fn list(options: &Options, cluster: &str, described: &str) -> Result<Inventory, String> {
    let (sinfo, squeue) = tokio::join!(
        call(options, "sinfo", nodes::ARGUMENTS),
        call(options, "squeue", queue::ARGUMENTS)
    );
    let mut unchecked = Vec::new();
    let squeue = squeue.unwrap_or_else(|error| {
        unchecked.push(Unchecked::in_discovery(format!(
            "jobs were not listed: {error}"
        )));
        String::new()
    });
    let rows = nodes::parse(&sinfo?);
    if let Some(partition) = options
        .partition
        .as_ref()
        .filter(|wanted| !rows.iter().any(|row| row.is_in(wanted)))
    {
        let known: std::collections::BTreeSet<&str> = rows
            .iter()
            .flat_map(|row| &row.partitions)
            .map(String::as_str)
            .collect();
        return Err(format!(
            "no partition {partition:?} has a node with a GPU; the partitions that do are: {}",
            Vec::from_iter(known).join(", ")
        ));
    }
    let rows: Vec<_> = rows
        .into_iter()
        .filter(|row| {
            options
                .partition
                .as_ref()
                .is_none_or(|wanted| row.is_in(wanted))
        })
        .collect();
    let queue = queue::Queue::parse(
        &squeue,
        &rows,
        options.partition.as_deref(),
        variable("USER").as_deref(),
    );
    let instance_types = nodes::instance_types(described);
    let targets = rows
        .iter()
        .map(|row| {
            Arc::new(row.target(
                instance_types.get(row.name.as_str()).copied(),
                &options.known_types,
                &queue,
            ))
        })
        .collect();
    let cluster = Cluster {
        name: cluster.into(),
        ..Cluster::default()
    };
    Ok(Inventory {
        cluster,
        listing: Listing::Done,
        targets,
        jobs: queue.jobs,
        unchecked,
        ..Inventory::default()
    })
}

async fn call(options: &Options, program: &str, arguments: &[&str]) -> Result<String, String> {
    let mut command = tokio::process::Command::new(program);
    // They filter and reformat the output without a word.
    let is_filter = |name: &str| {
        name.starts_with("SINFO_")
            || name.starts_with("SQUEUE_")
            || name.starts_with("SCONTROL_")
            || name == "SLURM_CLUSTERS"
    };
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_filter)) {
        command.env_remove(name);
    }
    let output = tokio::time::timeout(
        options.timeout,
        command
            .args(arguments)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output(),
    )
    .await;
    match output {
        Ok(Ok(output)) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        }
        Ok(Ok(output)) => {
            let said = text::last_line(&String::from_utf8_lossy(&output.stderr));
            Err(format!(
                "{program} failed: {}; check with `scontrol ping`, or try --demo",
                if said.is_empty() { "no message" } else { &said }
            ))
        }
        Ok(Err(_)) => Err(format!(
            "{program} is not installed here; run goldiff on a login node, or pass --orchestrator hosts"
        )),
        Err(_) => Err(format!(
            "{program} did not answer in {} s; check with `scontrol ping`",
            options.timeout.as_secs_f32()
        )),
    }
}

/// The count in a GRES or TRES list such as `gpu:h100:8(S:0-1),shard:20` or `cpu=4,gres/gpu=2`.
fn gpus_in(list: &str) -> u64 {
    // Commas and colons occur inside the parentheses too.
    let mut depth = 0;
    let plain: String = (list.chars())
        .filter(|c| {
            let was_outside = depth == 0;
            depth += i32::from(*c == '(') - i32::from(*c == ')');
            was_outside && depth == 0
        })
        .collect();
    let entries = plain.split(',').map(|entry| {
        entry
            .trim_start_matches("gres")
            .trim_start_matches([':', '/'])
            .split([':', '='])
            .collect::<Vec<_>>()
    });
    let gpus: Vec<Vec<&str>> = entries.filter(|parts| parts[0] == "gpu").collect();
    let count = |parts: &Vec<&str>| {
        parts
            .last()
            .and_then(|count| count.parse().ok())
            .unwrap_or(1)
    };
    // A TRES list has the total and then each type.
    if plain.contains('=') {
        gpus.iter().map(count).max().unwrap_or(0)
    } else {
        gpus.iter().map(count).fold(0, u64::saturating_add)
    }
}

#[cfg(test)]
mod tests {
    use super::gpus_in;

    #[test]
    fn gres_lists_give_their_gpus() {
        for (list, gpus) in [
            ("gpu:4", 4),
            ("gpu:a100:8(S:0-1)", 8),
            (
                "gpu:a100:2(S:0,2),gpu:v100:no_consume:1,shard:8(-/5,5/5)",
                3,
            ),
            ("gres:gpu:2", 2),
            ("gres/gpu:h100:2", 2),
            ("gres/gpu", 1),
            ("cpu=4,gres/gpu=8,gres/gpu:h100=8", 8),
            ("gpu:0", 0),
            ("gpu:a:18446744073709551615,gpu:b:2", u64::MAX),
            ("gpumem:8", 0),
            ("(null)", 0),
        ] {
            assert_eq!(gpus_in(list), gpus, "{list}");
        }
    }
}
