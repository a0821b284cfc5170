//! `goldiff history`: the stored runs of this cluster.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use futures::StreamExt;
use jiff::Timestamp;
use serde_json::json;

use super::exit::{CommandResult, SUCCESS};
use super::since::age_in_words;
use super::source_choice::SourceChoice;
use super::{node_names, output, state};
use crate::discover;
use crate::history::StoredRun;
use crate::model::{Cluster, Listing};
use crate::report::{json, plain_table};

/// The history is most wanted when the cluster is down, so its name is not waited for long.
const TIME_TO_ANSWER: Duration = Duration::from_secs(5);

#[derive(Debug, Args)]
pub struct HistoryFlags {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The runs of every cluster
    #[arg(long)]
    all: bool,
    /// As for an audit [default: auto]
    #[arg(
        long,
        value_name = "SOURCE",
        value_delimiter = ',',
        ignore_case = true,
        env = "GOLDIFF_ORCHESTRATOR"
    )]
    orchestrator: Vec<SourceChoice>,
    /// As for an audit, where they tell which source is meant
    #[arg(short = 'w', long, value_name = "SET")]
    nodes: Vec<String>,
    /// As in kubectl
    #[arg(long)]
    context: Option<String>,
    /// As in kubectl
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub async fn run(flags: HistoryFlags) -> CommandResult {
    let history = state::history()?;
    let nodes = node_names::read(&flags.nodes)?;
    let cluster = if flags.all {
        None
    } else {
        Some(this_cluster(&flags, nodes).await)
    };
    let runs = match &cluster {
        Some(Ok(cluster)) => history.runs_of(cluster),
        Some(Err(reason)) => {
            output::note(&format!(
                "these are the runs of every cluster, since {reason}"
            ));
            history.runs_of_all_clusters()
        }
        None => history.runs_of_all_clusters(),
    };
    for note in &runs.notes {
        output::note(note);
    }
    if flags.json {
        output::print(&as_json(&runs.readable))?;
    } else if runs.readable.is_empty() && !history.runs_of_all_clusters().readable.is_empty() {
        output::note(
            "only other clusters have stored runs; pass --all, --orchestrator or --context",
        );
    } else if runs.readable.is_empty() {
        output::note("no run is stored yet; each audit of a live cluster stores one");
    } else {
        output::print(&table(&runs.readable))?;
    }
    Ok(SUCCESS)
}

/// The cluster that an audit would read, or why that is not known. No node is touched.
async fn this_cluster(flags: &HistoryFlags, nodes: Vec<String>) -> Result<Cluster, String> {
    if flags.orchestrator == [SourceChoice::Hosts] {
        return Ok(Cluster {
            name: "hosts".into(),
            orchestrator: "hosts".into(),
            ..Cluster::default()
        });
    }
    let choices = flags.orchestrator.iter();
    let options = discover::Options {
        orchestrators: choices.filter_map(|it| it.orchestrator()).collect(),
        nodes,
        context: flags.context.clone(),
        kubeconfig: flags.kubeconfig.clone(),
        timeout: TIME_TO_ANSWER,
        ..discover::Options::default()
    };
    let mut inventories = discover::open(&options).map_err(|error| error.to_string())?;
    let has_one_source = flags.orchestrator.len() <= 1;
    while let Some(inventory) = inventories.next().await {
        match inventory.listing {
            Listing::Failed(reason) => return Err(reason),
            Listing::Done => return Ok(inventory.cluster),
            _ if has_one_source && !inventory.cluster.name.is_empty() => {
                return Ok(inventory.cluster);
            }
            _ => {}
        }
    }
    Err("the cluster was not listed".into())
}

fn table(runs: &[StoredRun]) -> String {
    let now = Timestamp::now();
    let row = |run: &StoredRun| {
        let summary = &run.summary;
        vec![
            age_in_words(now.duration_since(summary.at)),
            summary.at.strftime("%F %T").to_string(),
            summary.cluster.clone(),
            summary.nodes.to_string(),
            summary.verdict.clone(),
            run.path.display().to_string(),
        ]
    };
    plain_table(
        &["AGE", "TIME (UTC)", "CLUSTER", "NODES", "VERDICT", "FILE"],
        runs.iter().map(row),
    )
}

fn as_json(runs: &[StoredRun]) -> String {
    let entry = |run: &StoredRun| {
        let summary = &run.summary;
        json!({
            "at": summary.at,
            "confirmed_at": Timestamp::try_from(run.confirmed).ok(),
            "cluster": summary.cluster,
            "nodes": summary.nodes,
            "status": summary.status,
            "verdict": summary.verdict,
            "command": summary.command,
            "file": run.path.to_string_lossy(),
        })
    };
    json::pretty(&runs.iter().map(entry).collect::<Vec<_>>())
}
