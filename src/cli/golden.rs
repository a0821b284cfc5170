//! `goldiff golden`.

use std::path::PathBuf;

use super::arguments::{FailOn, Fleet, GoldenPaths, Judging, Reach};
use super::source_choice::SourceChoice;
use super::{Outcome, output, setup};
use crate::audit::Cadence;
use crate::golden::{Golden, Loader, capture};
use crate::model::text::{count, nearest};
use crate::report::plain_table;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the machine types that have a golden
    List(GoldenPaths),
    /// Print a type's golden, with everything that lies under it
    Show {
        machine_type: String,
        #[command(flatten)]
        goldens: GoldenPaths,
    },
    /// Check golden files or folders, without a cluster
    Check {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Print a golden made from a node that is known to be good
    Capture {
        node: String,
        #[command(flatten)]
        goldens: GoldenPaths,
        #[command(flatten)]
        fleet: Box<Fleet>,
        #[command(flatten)]
        reach: Box<Reach>,
    },
}

pub async fn run(command: Command) -> Outcome {
    let text = match command {
        Command::List(paths) => {
            let goldens = setup::loader(&paths.golden, None)
                .load()
                .map_err(|error| error.to_string())?;
            plain_table(
                &["MACHINE TYPE", "CHECKS", "SOURCE"],
                goldens.list().map(|golden| {
                    vec![
                        golden.machine_type.clone(),
                        checks(golden).to_string(),
                        golden.origin().into(),
                    ]
                }),
            )
        }
        Command::Show {
            machine_type,
            goldens,
        } => show(
            &setup::loader(&goldens.golden, Some(&machine_type)),
            &machine_type,
        )?,
        Command::Check { files } => check(&files)?,
        Command::Capture {
            node,
            goldens,
            fleet,
            reach,
        } => {
            let judging = Judging {
                goldens,
                skip_diff: true,
                baseline: None,
                fail_on: FailOn::Never,
                max_unknown: 0,
                require_golden: false,
            };
            // This machine has one name, whatever the user calls it.
            let is_local = fleet.orchestrator.contains(&SourceChoice::Local);
            let fleet = Fleet {
                nodes: if is_local {
                    Vec::new()
                } else {
                    vec![node.clone()]
                },
                ..*fleet
            };
            let report = output::settle(
                setup::start(None, &fleet, &reach, &judging, Cadence::Once)?,
                true,
            )
            .await?;
            match &report.nodes[..] {
                [found]
                    if found
                        .facts
                        .value("driver.version")
                        .or(found.facts.value("tpu.chips"))
                        .is_some() =>
                {
                    capture::capture(found, report.generated_at)
                }
                [found] => {
                    return Err(format!(
                        "{node} gives nothing to capture: {}; choose a healthy node",
                        found.trouble().unwrap_or("it has no driver")
                    ));
                }
                _ => {
                    return Err(format!(
                        "{node} names {}; capture one",
                        count(report.nodes.len(), "node")
                    ));
                }
            }
        }
    };
    output::print(&text).map(|_| 0)
}

fn checks(golden: &Golden) -> usize {
    golden.blocks().map(|block| block.expectations.len()).sum()
}

fn show(loader: &Loader, machine_type: &str) -> Result<String, String> {
    let goldens = loader.load().map_err(|error| error.to_string())?;
    let Some(golden) = goldens.for_type(Some(machine_type)) else {
        let nearest = nearest(
            machine_type,
            goldens.list().map(|golden| golden.machine_type.as_str()),
        )
        .unwrap_or_default();
        return Err(format!(
            "there is no golden for {machine_type:?}; did you mean {nearest:?}? `goldiff golden list` has them all"
        ));
    };
    Ok(match &golden.layers[..] {
        [only] => only.text.clone(),
        layers => layers
            .iter()
            .map(|layer| {
                format!(
                    "# ---- {} (a later part wins, key by key) ----\n{}",
                    layer.origin, layer.text
                )
            })
            .collect::<Vec<_>>()
            .join("\n"),
    })
}

/// Together, as a run would load them, so that two files for one type are found too.
fn check(files: &[PathBuf]) -> Result<String, String> {
    let goldens = setup::loader(files, Some("MACHINE_TYPE"))
        .load()
        .map_err(|error| error.to_string())?;
    let own = goldens
        .list()
        .filter(|golden| golden.origin() != crate::golden::SHIPPED);
    Ok(own
        .map(|golden| {
            format!(
                "{}: ok, {} for {}\n",
                golden.origin(),
                count(checks(golden), "check"),
                golden.machine_type
            )
        })
        .collect::<Vec<_>>()
        .concat())
}
