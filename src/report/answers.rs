//! `goldiff get`: what the nodes replied, with equal replies folded.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::escape::{markdown, spreadsheet};
use super::{csv, json, plain_table};
use crate::model::asked::{self, AskedFact, Reply};
use crate::model::condition::ABSENT;
use crate::model::text::some_of;
use crate::model::{Report, SCHEMA, nodeset};

pub struct Answers<'a> {
    report: &'a Report,
    facts: &'a [AskedFact],
    /// The commonest first. A node whose workloads differ is in several.
    rows: Vec<Row<'a>>,
    /// By the reason.
    unknown: BTreeMap<String, Untold<'a>>,
}

#[derive(Default)]
struct Untold<'a> {
    keys: BTreeSet<&'a str>,
    nodes: BTreeSet<&'a str>,
}

struct Row<'a> {
    replies: Vec<Reply>,
    nodes: Vec<&'a str>,
}

fn in_words(reply: &Reply) -> String {
    match reply {
        Reply::Value {
            value,
            is_predicted: true,
        } => format!("{value} (predicted)"),
        Reply::Value { value, .. } if value.is_empty() => "\"\"".into(),
        Reply::Value { value, .. } => value.clone(),
        Reply::Absent => ABSENT.into(),
        Reply::NoWorkload => "no workload".into(),
        Reply::Unknown(_) => "unknown".into(),
    }
}

fn as_json(reply: &Reply) -> Value {
    match reply {
        Reply::Value {
            value,
            is_predicted: true,
        } => json!({"state": "present", "value": value, "predicted": true}),
        Reply::Value { value, .. } => json!({"state": "present", "value": value}),
        Reply::Absent => json!({"state": "absent"}),
        Reply::NoWorkload => json!({"state": "no-workload"}),
        Reply::Unknown(_) => json!({"state": "unknown"}),
    }
}

impl<'a> Answers<'a> {
    pub fn of(report: &'a Report, facts: &'a [AskedFact]) -> Self {
        let mut folded: BTreeMap<Vec<Reply>, Vec<&str>> = BTreeMap::new();
        let mut unknown: BTreeMap<String, Untold> = BTreeMap::new();
        for node in &report.nodes {
            for workload in asked::speakers(node) {
                let mut replies: Vec<Reply> =
                    facts.iter().map(|it| it.reply(node, workload)).collect();
                for (reply, fact) in replies.iter_mut().zip(facts) {
                    // A reason often names its node, and would keep equal replies apart.
                    if let Reply::Unknown(reason) = reply {
                        let untold = unknown.entry(std::mem::take(reason)).or_default();
                        untold.keys.insert(&fact.key);
                        untold.nodes.insert(&node.name);
                    }
                }
                let nodes = folded.entry(replies).or_default();
                if nodes.last() != Some(&node.name.as_str()) {
                    nodes.push(&node.name);
                }
            }
        }
        let mut rows: Vec<Row> = folded
            .into_iter()
            .map(|(replies, nodes)| Row { replies, nodes })
            .collect();
        let has_unknown = |row: &Row| row.replies.iter().any(|it| matches!(it, Reply::Unknown(_)));
        rows.sort_by_key(|row| (has_unknown(row), Reverse(row.nodes.len())));
        Self {
            report,
            facts,
            rows,
            unknown,
        }
    }

    /// How many nodes did not tell a fact, without those that are powered down on purpose.
    pub fn incomplete_nodes(&self) -> usize {
        let nodes: BTreeSet<&str> = self
            .unknown
            .values()
            .flat_map(|it| &it.nodes)
            .copied()
            .collect();
        let nodes = nodes.into_iter().filter_map(|name| self.report.node(name));
        nodes.filter(|node| node.skipped.is_none()).count()
    }

    /// Why the answer is not whole, a line a reason.
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        let unknown = self.unknown.iter().map(|(reason, untold)| {
            let (keys, nodes) = (some_of(&untold.keys), nodeset::fold(&untold.nodes));
            format!("{keys} unknown on {nodes}: {reason}")
        });
        self.report.gaps.iter().cloned().chain(unknown)
    }

    fn header(&self, count: &'a str, nodes: &'a str) -> Vec<&str> {
        let keys = self.facts.iter().map(|it| it.key.as_str());
        [count].into_iter().chain(keys).chain([nodes]).collect()
    }

    fn cells(row: &Row, count: String) -> Vec<String> {
        let replies = row.replies.iter().map(in_words);
        [count]
            .into_iter()
            .chain(replies)
            .chain([nodeset::fold(&row.nodes)])
            .collect()
    }

    fn counted_rows(&self) -> impl Iterator<Item = Vec<String>> {
        let all = self.report.nodes.len();
        self.rows
            .iter()
            .map(move |row| Self::cells(row, format!("{} of {all}", row.nodes.len())))
    }

    pub fn table(&self) -> String {
        plain_table(&self.header("COUNT", "NODES"), self.counted_rows())
    }

    pub fn markdown(&self) -> String {
        let header: Vec<String> = self
            .header("Count", "Nodes")
            .into_iter()
            .map(Into::into)
            .collect();
        let rule = vec!["---".to_owned(); header.len()];
        let line = |cells: Vec<String>| {
            let cells: Vec<String> = cells.iter().map(|cell| markdown(cell)).collect();
            format!("| {} |\n", cells.join(" | "))
        };
        [header, rule]
            .into_iter()
            .chain(self.counted_rows())
            .map(line)
            .collect()
    }

    pub fn csv(&self) -> String {
        let header = self.header("count", "nodes").into_iter().map(String::from);
        let record = |row: &Row| {
            let cells = Self::cells(row, row.nodes.len().to_string());
            cells.iter().map(|cell| spreadsheet(cell)).collect()
        };
        let records = std::iter::once(header.collect()).chain(self.rows.iter().map(record));
        csv::write(records.map(Vec::<String>::into_iter))
    }

    pub fn json(&self, exit_code: u8) -> String {
        let keys = || self.facts.iter().map(|it| it.key.to_string());
        let answer = |row: &Row| {
            let facts: Map<String, Value> = keys().zip(row.replies.iter().map(as_json)).collect();
            json!({"count": row.nodes.len(), "node_set": nodeset::fold(&row.nodes), "nodes": row.nodes, "facts": facts})
        };
        let unknown = self
            .unknown
            .iter()
            .map(|(reason, it)| json!({"reason": reason, "facts": it.keys, "nodes": it.nodes}));
        json::pretty(&json!({
            "schema": SCHEMA,
            "generated_at": self.report.generated_at,
            "cluster": self.report.cluster.name,
            "exit_code": exit_code,
            "facts": keys().collect::<Vec<_>>(),
            "total": self.report.nodes.len(),
            "answers": self.rows.iter().map(answer).collect::<Vec<_>>(),
            "unknown": unknown.collect::<Vec<_>>(),
            "gaps": self.report.gaps,
        }))
    }
}
