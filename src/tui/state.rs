//! Everything that the screen knows.

use std::sync::Arc;

use jiff::Timestamp;
use ratatui::layout::Rect;

use super::Options;
use super::board::Board;
use super::copy::Choices;
use super::lists::{Lists, Narrowing};
use crate::audit::Update;
use crate::model::{Finding, JudgedJob, JudgedNode, JudgedWorkload};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tab {
    #[default]
    Fleet,
    Findings,
    Jobs,
    Changes,
}

pub const TABS: [Tab; 4] = [Tab::Fleet, Tab::Findings, Tab::Jobs, Tab::Changes];

#[derive(Clone, Debug, PartialEq)]
pub enum Topic {
    Node(String),
    Finding(String),
    Job(String),
    /// Against another node, or else against the golden and the peers.
    Diff(String, Option<String>),
    Help,
}

/// A page that lies over the tabs.
pub struct Page {
    pub topic: Topic,
    pub scroll: usize,
    pub filter: String,
    /// The first workload that a node's page shows.
    pub workload: usize,
    /// Set by drawing: the lines at which its sections start.
    pub sections: Vec<usize>,
}

#[derive(Default)]
pub struct Cursor {
    pub index: usize,
    /// The first line on screen.
    pub offset: usize,
    /// What the user chose, so that the selection follows it when rows move. Until then it stays on top.
    pub anchor: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Clickable {
    Tab(Tab),
    Row(usize),
    /// By its index in the report.
    Finding(usize),
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch of its own")]
pub struct State {
    pub options: Options,
    pub has_unicode: bool,
    pub now: Timestamp,
    pub audit: Update,
    pub board: Option<Arc<Board>>,
    pub lists: Lists,

    pub tab: Tab,
    pub cursors: [Cursor; 4],
    pub pages: Vec<Page>,
    pub narrowing: Narrowing,
    pub shows_all_columns: bool,
    /// In the selected row's table; 0 is the nodes.
    pub column: usize,
    pub marked: Vec<String>,
    pub is_typing: bool,
    pub copying: Option<Choices>,
    pub message: Option<(String, Timestamp)>,
    pub needs_drawing: bool,

    // Set by drawing.
    pub page_height: usize,
    pub headers: Vec<String>,
    pub clickable: Vec<(Rect, Clickable)>,
    pub on_screen: Vec<String>,
}

impl State {
    pub fn new(options: Options, has_unicode: bool, now: Timestamp) -> Self {
        Self {
            options,
            has_unicode,
            now,
            needs_drawing: true,
            audit: Update {
                is_listing: true,
                ..Update::default()
            },
            ..Self::default()
        }
    }

    pub fn cursor(&mut self) -> &mut Cursor {
        &mut self.cursors[self.tab as usize]
    }

    pub fn length(&self, tab: Tab) -> usize {
        match tab {
            Tab::Fleet => self.lists.fleet.len(),
            Tab::Findings => self.lists.findings.len(),
            Tab::Jobs => self.lists.jobs.len(),
            Tab::Changes => self.lists.changes.len(),
        }
    }

    /// What a row of a tab is about.
    pub fn topic_at(&self, tab: Tab, index: usize) -> Option<Topic> {
        let board = self.board.as_ref()?;
        Some(match tab {
            Tab::Fleet => Topic::Node(
                board.report.nodes[self.lists.fleet.get(index)?.nodes[0]]
                    .name
                    .clone(),
            ),
            Tab::Findings => Topic::Finding(
                board.report.findings[*self.lists.findings.get(index)?]
                    .id
                    .clone(),
            ),
            Tab::Jobs => Topic::Job(
                board.report.jobs[board.jobs[*self.lists.jobs.get(index)?].0]
                    .id
                    .to_string(),
            ),
            Tab::Changes => Topic::Node(
                board.changes[*self.lists.changes.get(index)?]
                    .nodes
                    .first()?
                    .clone(),
            ),
        })
    }

    /// What the open page, or else the selected row, is about.
    pub fn topic(&self) -> Option<Topic> {
        self.pages
            .last()
            .map(|page| page.topic.clone())
            .or_else(|| self.topic_at(self.tab, self.cursors[self.tab as usize].index))
    }

    pub fn finding(&self, id: &str) -> Option<&Finding> {
        self.board
            .as_ref()?
            .report
            .findings
            .iter()
            .find(|finding| finding.id == id)
    }

    pub fn job(&self, id: &str) -> Option<&JudgedJob> {
        self.board.as_ref()?.report.job(id)
    }

    /// The node that a key acts on: for a finding its first, and for a job that of the rank that is worst off.
    pub fn node(&self) -> Option<&JudgedNode> {
        let report = &self.board.as_ref()?.report;
        match self.topic()? {
            Topic::Node(name) | Topic::Diff(name, _) => report.node(&name),
            Topic::Finding(id) => report.node(self.finding(&id)?.nodes.first()?),
            Topic::Job(id) => {
                let nodes = self
                    .job(&id)?
                    .members
                    .iter()
                    .filter_map(|member| report.node(member.node.as_ref()?));
                nodes.rev().max_by_key(|node| {
                    node.workloads
                        .iter()
                        .filter(|workload| workload.job.as_deref() == Some(&id))
                        .map(JudgedWorkload::worst)
                        .max()
                })
            }
            Topic::Help => None,
        }
    }

    pub fn workload(&self) -> Option<&JudgedWorkload> {
        let node = self.node()?;
        let job = match self.topic()? {
            Topic::Job(id) => Some(id),
            Topic::Finding(id) => self.finding(&id)?.job.clone(),
            _ => None,
        };
        let of_job = node
            .workloads
            .iter()
            .find(|workload| job.is_some() && workload.job.as_deref() == job.as_deref());
        of_job.or_else(|| {
            worst_first(node)
                .get(self.pages.last().map_or(0, |page| page.workload))
                .copied()
        })
    }

    /// Makes the rows anew, and keeps each selection on what it was on.
    pub fn relist(&mut self) {
        let Some(board) = self.board.clone() else {
            return;
        };
        self.lists = Lists::of(&board, &self.narrowing, self.now);
        for tab in TABS {
            let found = self.cursors[tab as usize]
                .anchor
                .as_ref()
                .and_then(|anchor| match tab {
                    Tab::Fleet => self.lists.fleet.iter().position(|row| {
                        row.nodes
                            .iter()
                            .any(|index| board.report.nodes[*index].name == *anchor)
                    }),
                    Tab::Findings => self
                        .lists
                        .findings
                        .iter()
                        .position(|index| board.report.findings[*index].id == *anchor),
                    Tab::Jobs => self.lists.jobs.iter().position(|index| {
                        board.report.jobs[board.jobs[*index].0].id.as_str() == anchor
                    }),
                    Tab::Changes => None,
                });
            let last = self.length(tab).saturating_sub(1);
            let cursor = &mut self.cursors[tab as usize];
            cursor.index = found.unwrap_or(cursor.index).min(last);
        }
    }

    pub fn select(&mut self, index: usize) {
        let index = index.min(self.length(self.tab).saturating_sub(1));
        let anchor = self
            .topic_at(self.tab, index)
            .and_then(|topic| match topic {
                Topic::Node(id) | Topic::Finding(id) | Topic::Job(id) => Some(id),
                _ => None,
            });
        (self.cursor().index, self.cursor().anchor) = (index, anchor);
    }

    pub fn open(&mut self, topic: Topic) {
        // Coming back must find the row that was left, however the rows have moved.
        self.select(self.cursors[self.tab as usize].index);
        if self.pages.last().is_none_or(|page| page.topic != topic) {
            self.pages.push(Page {
                topic,
                scroll: 0,
                filter: String::new(),
                workload: 0,
                sections: Vec::new(),
            });
        }
    }

    pub fn say(&mut self, message: impl Into<String>) {
        self.message = Some((message.into(), self.now));
    }

    /// The filter of whatever is on top.
    pub fn filter(&mut self) -> &mut String {
        self.pages
            .last_mut()
            .map_or(&mut self.narrowing.filter, |page| &mut page.filter)
    }
}

pub fn worst_first(node: &JudgedNode) -> Vec<&JudgedWorkload> {
    let mut workloads: Vec<&JudgedWorkload> = node.workloads.iter().collect();
    workloads.sort_by_key(|workload| std::cmp::Reverse(workload.worst()));
    workloads
}
