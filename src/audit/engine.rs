//! The loop that takes in changes and answers, starts reads, and publishes reports.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use jiff::Timestamp;
use tokio::runtime::RuntimeFlavor;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, sleep_until};

use super::goldens::Judge;
use super::handle::{Command, Handle};
use super::inquiry::{Desk, Question, SecondAnswers};
use super::jax_rights::JaxRights;
use super::publisher::{News, Publisher};
use super::reader::NodeReader;
use super::reads::{Arrival, Reads};
use super::schedule::Schedule;
use super::settings::{AuditSettings, Cadence};
use super::spread::spread;
use super::wanted::Wanted;
use crate::fleet::Fleet;
use crate::model::{
    Inventory, JobId, Listing, ReadPlan, SelectionError, Snapshot, Target, Topic, nodeset,
};

const GOLDEN_POLL: Duration = Duration::from_millis(500);

struct Engine<R> {
    wanted: Wanted,
    /// What the user asks for, whatever the goldens name.
    asked: ReadPlan,
    fleet: Fleet,
    jax_rights: JaxRights,
    schedule: Schedule,
    reads: Reads<R>,
    desk: Desk,
    judge: Judge,
    publisher: Publisher,
    stage: Stage,
    is_paused: bool,
    /// How long to wait after the first sweep, while that has not ended.
    sample: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Too little is listed for any node to be read.
    Listing,
    FirstSweep,
    Steady,
    Ended,
}

pub fn start(
    settings: AuditSettings,
    judge: Judge,
    inventories: BoxStream<'static, Inventory>,
    reader: impl NodeReader,
) -> Handle {
    let goldens = &judge.criteria.goldens;
    let mut fleet = Fleet::default();
    let mut plan = settings.plan.clone().with_keys(goldens.plan().keys());
    let reads_twice = settings.sample.is_some() || settings.inquiry.is_wanted;
    if settings.cadence == Cadence::Once && !reads_twice {
        plan.topics = plan.topics.without(Topic::Counters);
    }
    fleet.plan = Arc::new(plan);
    let named_type = settings.selection.machine_type.clone();
    fleet.assumed_type = named_type.filter(|name| goldens.names_type(name));
    fleet.given_type.clone_from(&settings.selection.given_type);

    let (commands, inbox) = mpsc::unbounded_channel();
    let (publisher, updates) = Publisher::new(settings.cadence);
    let engine = Engine {
        wanted: Wanted::new(settings.selection),
        asked: settings.plan,
        fleet,
        jax_rights: JaxRights(settings.jax_jobs),
        schedule: Schedule::new(settings.refresh),
        reads: Reads::new(reader),
        desk: Desk::new(settings.inquiry),
        judge,
        publisher,
        stage: Stage::Listing,
        is_paused: false,
        sample: settings.sample,
    };
    Handle {
        updates,
        commands,
        task: tokio::spawn(engine.run(inventories, inbox)),
    }
}

impl<R: NodeReader> Engine<R> {
    async fn run(
        mut self,
        inventories: BoxStream<'static, Inventory>,
        mut inbox: mpsc::UnboundedReceiver<Command>,
    ) {
        let mut inventories = inventories.fuse();
        let follows_goldens = !self.reports_once() && self.judge.follows_files();
        let mut golden_poll = tokio::time::interval(GOLDEN_POLL);
        golden_poll.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while self.stage != Stage::Ended {
            let is_running = !self.is_paused;
            let is_steady = is_running && self.stage == Stage::Steady;
            let may_sweep = is_steady || (is_running && !self.desk.is_busy());
            tokio::select! {
                Some(inventory) = inventories.next(), if is_running => self.on_inventory(inventory),
                Some(arrival) = self.reads.next_arrival() => self.on_arrival(arrival),
                command = inbox.recv() => self.on_command(command.unwrap_or(Command::Stop)),
                () = at(self.publisher.report_due()) => self.publish(),
                Some(answers) = self.desk.answered() => self.on_inquiry_answered(&answers),
                () = at(self.schedule.next_sweep()), if may_sweep => self.start_routine_sweep(),
                () = at(self.schedule.next_due()), if is_steady => self.queue_due_nodes(),
                _ = golden_poll.tick(), if follows_goldens => self.on_golden_poll(),
            }
            self.start_reads();
            if self.is_sweep_over() {
                self.end_sweep();
            }
        }
        self.reads.close().await;
    }

    fn on_inventory(&mut self, inventory: Inventory) {
        if let Listing::Failed(message) = inventory.listing {
            self.fail(message);
            return;
        }
        tracing::debug!(
            listing = ?inventory.listing,
            nodes = inventory.targets.len(),
            jobs = inventory.jobs.len(),
            "the inventory has changed"
        );
        let difference = self.fleet.update(inventory);
        for node in &difference.gone {
            self.reads.reader.forget(node);
        }
        self.wanted.follow(&self.fleet.inventory.jobs);
        if self.fleet.inventory.listing >= self.wanted.listing_needed() {
            self.prepare_reader();
            if self.stage == Stage::Listing {
                self.stage = Stage::FirstSweep;
                self.start_sweep();
            } else {
                self.read_at_once(difference.to_read);
            }
        }
        self.announce(News::Milestone);
    }

    fn prepare_reader(&self) {
        if let Some(notice) = self.reads.reader.prepare(&mut self.wanted_targets()) {
            self.publisher.send(|update| update.notice = Some(notice));
        }
    }

    fn read_at_once(&mut self, changed: Vec<String>) {
        for node in changed {
            if is_wanted(&self.wanted, &self.fleet, &node) {
                tracing::debug!(node, "the node has changed, and is read at once");
                if self.stage == Stage::FirstSweep {
                    self.schedule.add_to_sweep(&node);
                }
                self.schedule.read_at_once(node);
            }
        }
    }

    fn on_arrival(&mut self, arrival: Arrival) {
        let node = &arrival.node;
        let has_new_facts = self.fleet.take(node, arrival.answer, arrival.is_early);
        self.publisher.has_unreported_facts |= has_new_facts;
        if let Some(read) = self.fleet.node(node) {
            self.jax_rights.note(read);
        }
        // The report of a sweep that is held up may be long in coming, so new facts do not wait.
        let is_overdue = self.publisher.has_unreported_facts && self.schedule.is_held_up();
        let news = if is_overdue || self.schedule.has_changed(node) {
            News::Milestone
        } else {
            News::Progress
        };
        if !arrival.is_early {
            self.schedule.finish(node);
        }
        if self.fleet.target(node).is_none() {
            // The node left the fleet during its read, which may have kept a login since then.
            self.reads.reader.forget(node);
        }
        self.announce(news);
    }

    fn on_command(&mut self, command: Command) {
        match command {
            Command::Reread if self.stage == Stage::Listing => {}
            Command::Reread => {
                self.is_paused = false;
                self.reads.reader.forgive();
                self.start_sweep();
                self.announce(News::Progress);
            }
            Command::Pause(is_paused) => {
                self.is_paused = is_paused;
                self.announce(News::Progress);
            }
            Command::Prefer(on_screen) => self.schedule.prefer(on_screen),
            Command::SshWords(node, reply) => {
                if let Some(target) = self.fleet.target(&node) {
                    self.reads.find_ssh_words(target.clone(), reply);
                }
            }
            Command::Inquire { job, wants_stacks } => {
                self.desk.ask_about(job, wants_stacks);
                self.start_inquiry();
            }
            Command::Tail(job, node, reply) => {
                if let Some(question) = self.questions(&[job]).pop() {
                    self.reads.read_tail(question.on(&node), reply);
                }
            }
            Command::Stop => {
                if self.reports_once() {
                    self.publish_unfinished();
                }
                self.stage = Stage::Ended;
            }
        }
    }

    fn questions(&mut self, jobs: &[JobId]) -> Vec<Question> {
        let snapshot = self.fleet.snapshot(Timestamp::now());
        let target_of = |name: &str| self.fleet.target(name).cloned();
        let about = |id| Question::about(id, &snapshot, target_of, self.desk.settings.clone());
        jobs.iter().filter_map(about).collect()
    }

    fn start_inquiry(&mut self) {
        let mut questions = self.questions(&self.desk.jobs.clone());
        // An inquiry knows only its own job's ranks, so it cannot vouch for a node that several share.
        if let [only] = &mut questions[..]
            && self.is_first_why()
        {
            only.topics_read_once = self.fleet.plan.topics.clone();
        }
        if !questions.is_empty() {
            let reader = self.reads.reader.clone();
            self.desk
                .start(reader, questions, self.publisher.notifier());
            self.publisher.send(|update| update.is_inquiring = true);
        }
    }

    fn is_first_why(&self) -> bool {
        self.stage == Stage::FirstSweep && self.desk.settings.is_wanted
    }

    /// `why` needs two readings of each node. A second sweep takes those that the inquiry has not
    /// read, and those on which it has seen a change.
    fn on_inquiry_answered(&mut self, second_answers: &SecondAnswers) {
        if self.is_first_why() {
            let mut nodes = self.wanted_names();
            if !second_answers.is_empty() {
                // A sweep of dead nodes alone would wait out their deadline once more.
                nodes.retain(|node| !self.fleet.did_not_answer(node));
            }
            nodes.retain(|node| {
                let second = second_answers.get(node);
                !second.is_some_and(|it| self.fleet.take_vitals(node, it))
            });
            self.sweep(nodes);
        }
        self.publisher.send(|update| update.is_inquiring = false);
        self.announce(News::Milestone);
    }

    /// Returns whether the first inquiry of `why` has begun, and the report is to wait for it.
    fn begin_why(&mut self) -> bool {
        if !self.desk.settings.is_wanted || !self.desk.jobs.is_empty() {
            return false;
        }
        let jobs = self.selected_snapshot().into_iter().flat_map(|it| it.jobs);
        self.desk.jobs = jobs.map(|job| job.id).collect();
        // Such a job is named after its first process, and so loses its name when that ends.
        if let [id @ JobId::Processes(_)] = &self.desk.jobs[..] {
            self.wanted.selection.job = Some(id.to_string());
        }
        self.start_inquiry();
        self.desk.is_busy() || self.stage == Stage::Ended
    }

    fn on_golden_poll(&mut self) {
        if !self.judge.reload_if_saved() {
            return;
        }
        // The fleet is read again only if the goldens now name a fact that has never been read.
        let named = self.judge.criteria.goldens.plan();
        let plan = self.asked.clone().with_keys(named.keys());
        if !self.fleet.plan.covers(&plan) {
            self.fleet.plan = Arc::new(plan);
            if self.stage != Stage::Listing {
                self.start_sweep();
            }
        }
        self.announce(News::Milestone);
    }

    fn start_sweep(&mut self) {
        self.sweep(self.wanted_names());
    }

    fn start_routine_sweep(&mut self) {
        let targets = self.wanted_targets();
        let due = targets.filter(|target| !self.reads.reader.is_resting(target));
        self.sweep(due.map(|target| target.node.name.clone()).collect());
    }

    fn sweep(&mut self, mut nodes: Vec<String>) {
        nodes.sort_by(|a, b| nodeset::natural_order(a, b));
        self.schedule
            .start_sweep(spread(nodes), |node| self.fleet.did_not_answer(node));
    }

    fn queue_due_nodes(&mut self) {
        self.schedule
            .queue_due_nodes(|node| is_wanted(&self.wanted, &self.fleet, node));
    }

    fn start_reads(&mut self) {
        if self.is_paused || self.stage == Stage::Ended {
            return;
        }
        while let Some(node) = self.schedule.start_next(self.reads.reader.concurrency()) {
            match self.fleet.target(&node) {
                Some(target) => self.reads.start(target.clone(), self.fleet.plan.clone()),
                // The node left the fleet while it waited for its turn.
                None => self.schedule.finish(&node),
            }
        }
    }

    fn is_sweep_over(&self) -> bool {
        let is_under_way = matches!(self.stage, Stage::FirstSweep | Stage::Steady)
            && self.schedule.next_sweep().is_none();
        // No later report would show a changed node, so the only one waits for it.
        let awaits_changes = self.reports_once() && self.schedule.awaits_changed_nodes();
        is_under_way
            && self.is_listed()
            && !self.schedule.awaits_answers()
            && !awaits_changes
            && !self.jax_rights.are_awaited(&self.fleet.inventory.jobs)
    }

    fn end_sweep(&mut self) {
        let is_idle = self
            .wanted_targets()
            .filter(|target| !self.reads.reader.is_resting(target))
            .all(|target| self.fleet.did_not_answer(&target.node.name));
        self.schedule.end_sweep(is_idle);
        if let Some(sample) = self.sample.take().filter(|_| !is_idle) {
            return self.schedule.sweep_again_in(sample);
        }
        if self.begin_why() {
            return;
        }
        self.desk.lose_interest();
        if self.stage == Stage::Steady && !self.desk.jobs.is_empty() && !self.desk.is_busy() {
            self.start_inquiry();
        }
        self.fleet.shared.tidy();
        self.publish();
        if self.reports_once() {
            self.stage = Stage::Ended;
        } else if self.stage == Stage::FirstSweep {
            self.stage = Stage::Steady;
        }
    }

    /// Tells the front end of a change: by a report, or while there is to be only one, by the
    /// figures for its progress bar.
    fn announce(&mut self, news: News) {
        // Before the first sweep has ended, a printed report would call healthy nodes unknown.
        self.publisher.want_report(match self.stage {
            Stage::Steady => news,
            _ => News::Progress,
        });
        if self.reports_once() {
            self.publisher.send(|update| {
                update.progress = self.schedule.progress();
                update.is_listing = self.stage == Stage::Listing;
            });
        }
    }

    /// Publishes what an interrupted audit has, and marks the rest as missing.
    fn publish_unfinished(&mut self) {
        if !self.is_listed() {
            let gap = "interrupted before the cluster was listed";
            self.fleet.inventory.gaps.push(gap.into());
        }
        if self.desk.is_busy() {
            let gap = "interrupted while the job was watched";
            self.fleet.inventory.gaps.push(gap.into());
        }
        self.fleet.abandon("interrupted before it was read");
        self.publish();
    }

    fn publish(&mut self) {
        let started = Instant::now();
        let Some(snapshot) = self.selected_snapshot() else {
            return;
        };
        let report = beside_other_tasks(|| self.judge.judge(snapshot));
        tracing::debug!(
            nodes = report.nodes.len(),
            findings = report.findings.len(),
            took = ?started.elapsed(),
            "judged"
        );
        let is_listing = !self.is_listed();
        self.publisher.send_report(report, started, |update| {
            update.is_listing = is_listing;
            update.progress = self.schedule.progress();
            update.is_paused = self.is_paused;
            update.golden_error = self.judge.error.as_ref().map(ToString::to_string);
        });
    }

    /// None if the audit ends because the selection matches nothing after the first sweep.
    fn selected_snapshot(&mut self) -> Option<Snapshot> {
        let mut snapshot = self.fleet.snapshot(Timestamp::now());
        self.reads.reader.note_limits(&mut snapshot);
        self.desk.attach(&mut snapshot);
        let Err(no_match) = self.wanted.selection.apply(&mut snapshot) else {
            return Some(snapshot);
        };
        let has_seen_all = self.is_listed() && !self.schedule.awaits_answers();
        match self.stage {
            Stage::FirstSweep if has_seen_all => {
                self.fail(self.wanted.why_nothing_matches(&no_match, snapshot));
                return None;
            }
            // That `--where` has ceased to hold, as when a roll-out ends, hides no node.
            Stage::Steady if matches!(no_match, SelectionError::HoldsNowhere { .. }) => {}
            // What matched before may come back, as a job does when it restarts.
            Stage::Steady => snapshot.gaps.push(no_match.to_string()),
            _ => {}
        }
        snapshot.nodes.clear();
        snapshot.jobs.clear();
        Some(snapshot)
    }

    fn fail(&mut self, message: String) {
        self.publisher.send(|update| update.fatal = Some(message));
        self.stage = Stage::Ended;
    }

    fn wanted_targets(&self) -> impl Iterator<Item = &Target> {
        let targets = self.fleet.targets().map(Arc::as_ref);
        targets.filter(|target| self.wanted.includes(target))
    }

    fn wanted_names(&self) -> Vec<String> {
        let targets = self.wanted_targets();
        targets.map(|target| target.node.name.clone()).collect()
    }

    fn is_listed(&self) -> bool {
        self.fleet.inventory.listing == Listing::Done
    }

    fn reports_once(&self) -> bool {
        self.publisher.cadence == Cadence::Once
    }
}

fn is_wanted(wanted: &Wanted, fleet: &Fleet, node: &str) -> bool {
    fleet
        .target(node)
        .is_some_and(|target| wanted.includes(target))
}

/// Waits until `time`, or for ever if there is none.
async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

/// Does long work while the runtime moves this thread's other tasks to another thread, if it has
/// another.
fn beside_other_tasks<T>(work: impl FnOnce() -> T) -> T {
    match tokio::runtime::Handle::current().runtime_flavor() {
        RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        _ => work(),
    }
}
