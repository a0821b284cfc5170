//! Tells the front end where the audit stands, and decides when a new report is due.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::handle::Update;
use super::settings::Cadence;
use crate::model::Report;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// Judging a large fleet must leave most of the time for reading it. The pause after a report is
/// this many times what the report took.
const PAUSE_FOR_EACH_SECOND: u32 = 3;

/// What a report would show that the last one did not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum News {
    /// Enough to draw the screen again.
    Progress,
    /// Enough to print a report under `--watch` too.
    Milestone,
}

pub struct Publisher {
    pub cadence: Cadence,
    updates: watch::Sender<Update>,
    is_report_wanted: bool,
    not_before: Instant,
    /// Whether a fact has changed since the last report.
    pub has_unreported_facts: bool,
}

impl Publisher {
    pub fn new(cadence: Cadence) -> (Self, watch::Receiver<Update>) {
        let (updates, receiver) = watch::channel(Update {
            is_listing: true,
            ..Update::default()
        });
        let publisher = Self {
            cadence,
            updates,
            is_report_wanted: false,
            not_before: Instant::now(),
            has_unreported_facts: false,
        };
        (publisher, receiver)
    }

    /// Asks for a report, if the cadence takes an interest in such news.
    pub fn want_report(&mut self, news: News) {
        self.is_report_wanted |= match self.cadence {
            Cadence::Once => false,
            Cadence::Milestones => news == News::Milestone,
            Cadence::Live => true,
        };
    }

    pub fn report_due(&self) -> Option<Instant> {
        self.is_report_wanted.then_some(self.not_before)
    }

    /// Sends a report whose making began at `started`, with whatever `describe` says beside it.
    pub fn send_report(
        &mut self,
        report: Arc<Report>,
        started: Instant,
        describe: impl FnOnce(&mut Update),
    ) {
        self.updates.send_modify(|update| {
            update.report = Some(report);
            describe(update);
        });
        self.is_report_wanted = false;
        self.has_unreported_facts = false;
        let pause = SHORTEST_PAUSE.max(started.elapsed() * PAUSE_FOR_EACH_SECOND);
        self.not_before = Instant::now() + pause;
    }

    /// Lets a task give notices of its own.
    pub fn notifier(&self) -> impl Fn(String) + use<> {
        let updates = self.updates.clone();
        move |notice| updates.send_modify(|update| update.notice = Some(notice))
    }

    /// Sends a change that needs no new report.
    pub fn send(&self, change: impl FnOnce(&mut Update)) {
        self.updates.send_modify(change);
    }
}
