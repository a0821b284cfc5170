//! `goldiff golden`.

use std::collections::HashSet;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::exit::{CommandResult, SUCCESS};
use super::flags::{FleetFlags, GoldenPaths, JudgingFlags, ReachFlags};
use super::output;
use super::settle::settle;
use super::setup::{Setup, loader};
use super::source_choice::SourceChoice;
use super::values::FailOn;
use crate::audit::Cadence;
use crate::audit::inquiry::InquirySettings;
use crate::golden::{self, Golden, Ignore};
use crate::model::catalog::host::{DRIVER_VERSION, TPU_CHIPS};
use crate::model::text::{count, printable, shell_word, suggestion};
use crate::model::{Finding, Node, Report, check};
use crate::report::plain_table;

#[derive(Debug, clap::Subcommand)]
pub enum GoldenCommand {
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
        fleet: Box<FleetFlags>,
        #[command(flatten)]
        reach: Box<ReachFlags>,
    },
}

#[derive(Debug, thiserror::Error)]
enum GoldenCommandError {
    #[error("there is no golden for {machine_type:?}; {advice}")]
    NoSuchType {
        machine_type: String,
        advice: String,
    },
    #[error("{node} gives nothing to capture: {why}; choose a healthy node")]
    NothingToCapture { node: String, why: String },
    #[error("{name} names {}; capture one", count(*nodes, "node"))]
    NotOneNode { name: String, nodes: usize },
}

pub async fn run(command: GoldenCommand) -> CommandResult {
    let text = match command {
        GoldenCommand::List(goldens) => list(&goldens)?,
        GoldenCommand::Show {
            machine_type,
            goldens,
        } => show(&goldens, &machine_type)?,
        GoldenCommand::Check { files } => check(&files)?,
        GoldenCommand::Capture {
            node,
            goldens,
            fleet,
            reach,
        } => capture(node, goldens, *fleet, &reach).await?,
    };
    output::print(&text)?;
    Ok(SUCCESS)
}

fn checks(golden: &Golden) -> usize {
    golden.blocks().map(|block| block.expectations.len()).sum()
}

fn list(paths: &GoldenPaths) -> CommandResult<String> {
    let goldens = loader(&paths.golden, None).load()?;
    let rows = goldens.list().map(|golden| {
        vec![
            golden.machine_type.clone(),
            checks(golden).to_string(),
            golden.origin().into(),
        ]
    });
    Ok(plain_table(&["MACHINE TYPE", "CHECKS", "SOURCE"], rows))
}

fn show(paths: &GoldenPaths, machine_type: &str) -> CommandResult<String> {
    let goldens = loader(&paths.golden, Some(machine_type)).load()?;
    let Some(golden) = goldens.for_type(Some(machine_type)) else {
        let types = goldens.list().map(|golden| golden.machine_type.as_str());
        return Err(Box::new(GoldenCommandError::NoSuchType {
            machine_type: machine_type.into(),
            advice: suggestion(machine_type, types, "`goldiff golden list` has them all"),
        }));
    };
    if let [only] = &golden.layers[..] {
        return Ok(only.text.clone());
    }
    let parts = golden.layers.iter().map(|layer| {
        format!(
            "# ---- {} (a later part wins, key by key) ----\n{}",
            layer.origin, layer.text
        )
    });
    Ok(parts.collect::<Vec<_>>().join("\n"))
}

/// The files are loaded together, as a run would load them, so that two for one type are found too.
fn check(files: &[PathBuf]) -> CommandResult<String> {
    let goldens = loader(files, Some("MACHINE_TYPE")).load()?;
    let own = goldens
        .list()
        .filter(|golden| golden.origin() != golden::SHIPPED);
    let mut lines = Vec::new();
    let mut seen = HashSet::new();
    for golden in own {
        let checks = count(checks(golden), "check");
        let waivers = match golden.ignores().count() {
            0 => String::new(),
            number => format!(" and {}", count(number, "waiver")),
        };
        let files = golden.named_files().join(", ");
        lines.push(format!(
            "{files}: ok, {checks}{waivers} for {}\n",
            golden.machine_type
        ));
        for layer in golden
            .layers
            .iter()
            .filter(|layer| seen.insert(&layer.origin))
        {
            lines.extend(
                layer
                    .ignores
                    .iter()
                    .filter_map(|it| expired(&layer.origin, it)),
            );
        }
    }
    Ok(lines.concat())
}

fn expired(file: &str, ignore: &Ignore) -> Option<String> {
    let today = Timestamp::now().to_zoned(TimeZone::UTC).date();
    let last_day = ignore.until.filter(|last_day| *last_day < today)?;
    let words = format!(
        "{file}:{}: this waiver expired on {last_day}, so its findings count again; remove it, or move its until ({})",
        ignore.line, ignore.reason
    );
    Some(format!("{}\n", printable(&words)))
}

async fn capture(
    name: String,
    goldens: GoldenPaths,
    mut fleet: FleetFlags,
    reach: &ReachFlags,
) -> CommandResult<String> {
    // This machine has one name, whatever the user calls it.
    fleet.nodes = if fleet.orchestrator.contains(&SourceChoice::Local) {
        Vec::new()
    } else {
        vec![name.clone()]
    };
    let setup = Setup {
        inquiry: &InquirySettings::default(),
        machine_type: None,
        fleet: &fleet,
        reach,
        judging: &JudgingFlags::with(goldens, false, FailOn::Never),
        question: None,
        cadence: Cadence::Once,
    };
    let report = settle(setup.start()?, true).await?;
    let [node] = &report.nodes[..] else {
        let nodes = report.nodes.len();
        return Err(Box::new(GoldenCommandError::NotOneNode { name, nodes }));
    };
    let has_accelerators = [DRIVER_VERSION, TPU_CHIPS]
        .into_iter()
        .any(|key| node.facts.value(key).is_some());
    if !has_accelerators {
        return Err(Box::new(GoldenCommandError::NothingToCapture {
            node: name,
            why: node.trouble().unwrap_or("it has no driver").into(),
        }));
    }
    let faults = faults(&report, node);
    if let Some(first) = faults.first() {
        output::note(&format!(
            "warning: {} has {}, such as: {}. Their facts are left out; `goldiff -w {}` shows them all",
            node.name,
            count(faults.len(), "finding"),
            first.message,
            shell_word(&node.name),
        ));
    }
    let left_out = faults.iter().flat_map(|it| &it.facts_at_fault).cloned();
    Ok(golden::capture::capture(
        node,
        &left_out.collect(),
        report.generated_at,
    ))
}

/// A node that departs from the user's own golden may be the model for the next one.
fn faults<'a>(report: &'a Report, node: &Node) -> Vec<&'a Finding> {
    let is_shipped = report.golden_of(node.type_name()) == Some(golden::SHIPPED);
    let alarms = report
        .causes
        .iter()
        .flat_map(|cause| report.findings_of(cause));
    alarms
        .filter(|it| !it.nodes.is_empty() && (is_shipped || it.checks != [check::GOLDEN]))
        .collect()
}
