//! Everything that the screen knows.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;

use super::board::Board;
use super::drawn::{Drawn, DrawnFleet};
use super::lists::{Lists, Narrowing};
use super::offers::Offers;
use super::place::{About, Tab};
use super::viewpoint::Viewpoint;
use crate::audit::Update;
use crate::audit::inquiry::Tail;
use crate::model::{Cause, Finding, JobId, JudgedJob, JudgedNode, JudgedWorkload, Report};

#[derive(Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch of its own")]
pub struct Options {
    pub has_color: bool,
    /// A saved report, whose age does not grow.
    pub is_replay: bool,
    pub has_baseline: bool,
    /// The page of the selected job is yet to be opened, as under `why`.
    pub opens_on_the_job: bool,
    /// Whether reading stacks may send a py-spy.
    pub has_py_spy: bool,
}

/// A page that lies over the tabs.
pub struct Page {
    pub about: About,
    pub scroll: usize,
    pub filter: String,
    /// Which workload a node's page shows, counted from the one that is worst off.
    pub workload: usize,
}

#[derive(Default)]
pub struct Cursor {
    pub index: usize,
    /// The first row on screen.
    pub offset: usize,
    /// What the user chose, so that the selection follows it when rows move. Until then it stays on top.
    anchor: Option<About>,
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
    cursors: [Cursor; Tab::ALL.len()],
    pub pages: Vec<Page>,
    pub narrowing: Narrowing,
    pub shows_all_columns: bool,
    /// In the selected row's table; 0 is the nodes.
    pub column: usize,
    pub marked: Vec<String>,
    pub is_typing: bool,
    pub viewpoint: Viewpoint,
    /// What has been typed after `:`.
    pub prompt: Option<String>,
    pub copying: Option<Offers>,
    /// The last key was a first `t`, which only says what a second would send.
    pub has_been_warned: bool,
    /// What the open page of a log shows, once it has arrived.
    pub log: Option<Tail>,
    pub message: Option<(String, Timestamp)>,
    pub needs_drawing: bool,

    /// The last frame, and the fleet's tables when they last showed.
    pub drawn: Drawn,
    pub drawn_fleet: DrawnFleet,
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

    pub fn report(&self) -> Option<&Report> {
        Some(&self.board.as_ref()?.report)
    }

    /// Of the tab that is on top.
    pub fn cursor(&self) -> &Cursor {
        &self.cursors[self.tab as usize]
    }

    pub fn cursor_mut(&mut self) -> &mut Cursor {
        &mut self.cursors[self.tab as usize]
    }

    fn last_row(&self, tab: Tab) -> usize {
        let length = match tab {
            Tab::Fleet => self.lists.fleet.len(),
            Tab::Causes => self.lists.entries.len(),
            Tab::Jobs => self.lists.jobs.len(),
            Tab::Changes => self.lists.changes.len(),
        };
        length.saturating_sub(1)
    }

    fn about_selected_row(&self) -> Option<About> {
        let report = self.report()?;
        let lists = &self.lists;
        let row = self.cursor().index;
        Some(match self.tab {
            Tab::Fleet => About::Node(report.nodes[lists.fleet.get(row)?.nodes[0]].name.clone()),
            Tab::Causes => lists.entries.get(row)?.about(report)?,
            Tab::Jobs => About::Job(report.jobs[*lists.jobs.get(row)?].id.clone()),
            Tab::Changes => About::Node(
                report.changes[*lists.changes.get(row)?]
                    .nodes
                    .first()?
                    .clone(),
            ),
        })
    }

    fn row_about(&self, tab: Tab, about: &About) -> Option<usize> {
        let report = self.report()?;
        let lists = &self.lists;
        match (tab, about) {
            (Tab::Fleet, About::Node(name)) => {
                let is_named = |index: &usize| report.nodes[*index].name == *name;
                lists
                    .fleet
                    .iter()
                    .position(|row| row.nodes.iter().any(is_named))
            }
            (Tab::Causes, _) => {
                let mut entries = lists.entries.iter();
                entries.position(|entry| entry.about(report).as_ref() == Some(about))
            }
            (Tab::Jobs, About::Job(id)) => lists
                .jobs
                .iter()
                .position(|index| report.jobs[*index].id == *id),
            _ => None,
        }
    }

    /// What the open page, or else the selected row, is about.
    pub fn about(&self) -> Option<About> {
        match self.pages.last() {
            Some(page) => Some(page.about.clone()),
            None => self.about_selected_row(),
        }
    }

    pub fn cause(&self, id: &str) -> Option<&Cause> {
        self.report()?.causes.iter().find(|cause| cause.id == id)
    }

    pub fn finding(&self, id: &str) -> Option<&Finding> {
        self.report()?
            .findings
            .iter()
            .find(|finding| finding.id == id)
    }

    pub fn job(&self, id: &JobId) -> Option<&JudgedJob> {
        self.report()?.job(id)
    }

    /// The node of the rank that a job waits for, or lost first.
    fn blamed_node(&self, job: &JobId) -> Option<&String> {
        let mut findings = self.report()?.findings.iter();
        findings
            .find(|it| it.is_about_progress && it.job.as_deref() == Some(job))?
            .nodes
            .first()
    }

    /// The node that a key acts on: for a cause or a finding its first, and for a job the one that is worst off.
    pub fn node(&self) -> Option<&JudgedNode> {
        let report = self.report()?;
        match self.about()? {
            About::Node(name) | About::Diff(name, _) | About::Log(_, name) => report.node(&name),
            About::Cause(id) => report.node(self.cause(&id)?.nodes.first()?),
            About::Finding(id) => report.node(self.finding(&id)?.nodes.first()?),
            About::Job(id) if let Some(blamed) = self.blamed_node(&id) => report.node(blamed),
            About::Job(id) => {
                let members = self.job(&id)?.members.iter();
                let nodes = members.filter_map(|member| report.node(member.node.as_ref()?));
                nodes.min_by_key(|node| {
                    let own = node
                        .workloads
                        .iter()
                        .filter(|workload| workload.job.as_ref() == Some(&id));
                    let in_job = own.map(JudgedWorkload::worst).max();
                    Reverse((in_job, node.verdicts.values().max()))
                })
            }
            About::Help => None,
        }
    }

    /// The workload that a key acts on: that of the selected job, or else the one that the page shows.
    pub fn workload(&self) -> Option<&JudgedWorkload> {
        let node = self.node()?;
        let about = self.about()?;
        let job = match &about {
            About::Job(id) | About::Log(id, _) => Some(id.as_str()),
            About::Cause(id) => {
                let mut findings = self.report()?.findings_of(self.cause(id)?);
                findings.find_map(|finding| finding.job.as_deref())
            }
            About::Finding(id) => self.finding(id)?.job.as_deref(),
            _ => None,
        };
        let of_job = node
            .workloads
            .iter()
            .find(|workload| job.is_some() && workload.job.as_deref() == job);
        of_job.or_else(|| self.shown_workload(node).map(|(_, workload)| workload))
    }

    /// The workload that the open page shows of this node, and its place when the worst come first.
    pub fn shown_workload<'a>(&self, node: &'a JudgedNode) -> Option<(usize, &'a JudgedWorkload)> {
        let mut workloads: Vec<&JudgedWorkload> = node.workloads.iter().collect();
        workloads.sort_by_key(|workload| Reverse(workload.worst()));
        let chosen = self.pages.last().map_or(0, |page| page.workload);
        let place = chosen.min(workloads.len().checked_sub(1)?);
        Some((place, workloads[place]))
    }

    /// Makes the rows anew, and keeps each selection on what it was on.
    pub fn relist(&mut self) {
        self.lists = match &self.board {
            Some(board) => Lists::of(board, &self.narrowing, self.now),
            None => Lists::default(),
        };
        for tab in Tab::ALL {
            let cursor = &self.cursors[tab as usize];
            let anchored = cursor
                .anchor
                .as_ref()
                .and_then(|anchor| self.row_about(tab, anchor));
            let index = anchored.unwrap_or(cursor.index).min(self.last_row(tab));
            self.cursors[tab as usize].index = index;
        }
    }

    pub fn select(&mut self, index: usize) {
        self.cursor_mut().index = index.min(self.last_row(self.tab));
        self.cursor_mut().anchor = self.about_selected_row();
    }

    pub fn open(&mut self, about: About) {
        // Coming back must find the row that was left, however the rows have moved.
        self.select(self.cursor().index);
        if self.pages.last().is_none_or(|page| page.about != about) {
            self.pages.push(Page {
                about,
                scroll: 0,
                filter: String::new(),
                workload: 0,
            });
        }
    }

    pub fn say(&mut self, message: impl Into<String>) {
        self.message = Some((message.into(), self.now));
    }

    /// The filter of whatever is on top.
    pub fn filter(&self) -> &str {
        self.pages
            .last()
            .map_or(&self.narrowing.filter, |page| &page.filter)
    }

    pub fn edit_filter(&mut self, edit: impl FnOnce(&mut String)) {
        const LONGEST: usize = 200;
        let filter = match self.pages.last_mut() {
            Some(page) => &mut page.filter,
            None => &mut self.narrowing.filter,
        };
        edit(filter);
        filter.truncate(filter.floor_char_boundary(LONGEST));
        self.relist();
    }
}
