//! The formats that a report is printed in.

use std::path::Path;

use super::events::Events;
use super::markdown::TicketSize;
use super::{brief, csv, json, junit, markdown, node_list, prometheus};
use crate::model::Report;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Markdown,
    /// Markdown with every finding in full, and no bound on its size.
    WholeMarkdown,
    Brief,
    Line,
    Json,
    Csv,
    Junit,
    /// The nodes at fault, as one folded set.
    Nodes,
    /// The same, a name a line.
    Names,
    Prometheus,
    Events,
}

impl Format {
    pub fn of_file(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "md" | "markdown" => Some(Self::Markdown),
            "json" => Some(Self::Json),
            "csv" => Some(Self::Csv),
            "xml" | "junit" => Some(Self::Junit),
            "prom" => Some(Self::Prometheus),
            _ => None,
        }
    }

    /// What `--all` makes of it.
    pub fn in_full(self) -> Self {
        match self {
            Self::Markdown => Self::WholeMarkdown,
            other => other,
        }
    }

    /// The same text as [`Self::render`] gives, in parts that need not all be held at once.
    pub fn parts(self, report: &Report) -> Box<dyn Iterator<Item = String> + '_> {
        match self {
            Self::Csv => Box::new(csv::parts(report)),
            _ => Box::new(std::iter::once(self.render(report))),
        }
    }

    pub fn render(self, report: &Report) -> String {
        match self {
            Self::Markdown => markdown::render(report, TicketSize::Ticket),
            Self::WholeMarkdown => markdown::render(report, TicketSize::All),
            Self::Brief => brief::render(report),
            Self::Line => brief::line(report),
            Self::Json => json::render(report),
            Self::Csv => csv::parts(report).collect(),
            Self::Junit => junit::render(report),
            Self::Nodes => node_list::folded(&node_list::at_fault(report)),
            Self::Names => node_list::one_a_line(&node_list::at_fault(report)),
            Self::Prometheus => prometheus::render(report),
            Self::Events => Events::default().follow(report),
        }
    }
}
