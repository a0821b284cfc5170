//! The loop that takes in changes and answers, starts reads, and publishes reports.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::routes::Routes;
use super::schedule::Schedule;
use super::{Cadence, Command, Handle, Judge, Settings, Update, Via};
use crate::discover::SharedClient;
use crate::fleet::Answer;
use crate::fleet::Fleet;
use crate::model::{Focus, Inventory, Listing, Snapshot, Target, Unchecked, nodeset};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const GOLDEN_POLL: Duration = Duration::from_millis(500);
/// Past this many nodes, the time between sweeps grows with the fleet.
const NODES_AT_FULL_PACE: f64 = 512.0;

/// A sweep that has had no answer for this long waits for a sick node, and the others are read again without it.
const STALL: Duration = Duration::from_secs(2);

struct Engine {
    settings: Settings,
    judge: Judge,
    routes: Arc<Routes>,
    fleet: Fleet,
    schedule: Schedule,
    reads: JoinSet<()>,
    /// A node's name, its answer, and whether a fuller one follows.
    answers: mpsc::UnboundedSender<(String, Answer, bool)>,
    publisher: watch::Sender<Update>,
    stage: Stage,
    is_paused: bool,
    /// Nodes that are being read because they changed.
    changed: HashSet<String>,
    /// The job that `--job` named, as last seen.
    focus: Option<Focus>,
    report_due: Option<Instant>,
    not_before: Instant,
    sweep_due: Option<Instant>,
    sweep_started: Instant,
    /// When the others were last queued again, if this sweep has stalled.
    overtaken: Option<Instant>,
    last_answer: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Listing,
    FirstSweep,
    Steady,
    Ended,
}

pub fn start(
    settings: Settings,
    judge: Judge,
    source: BoxStream<'static, Inventory>,
    client: SharedClient,
) -> Result<Handle, String> {
    let routes = Routes::new(&settings, client).map_err(|error| {
        format!("cannot make a private folder for SSH's sockets: {error}; check TMPDIR")
    })?;
    let (commands, inbox) = mpsc::unbounded_channel();
    let (answers, answered) = mpsc::unbounded_channel();
    let (publisher, updates) = watch::channel(Update {
        is_listing: true,
        ..Update::default()
    });
    let mut fleet = Fleet::default();
    fleet.plan = Arc::new(judge.criteria.goldens.plan());
    fleet.assumed_type = settings
        .selection
        .machine_type
        .clone()
        .filter(|name| judge.criteria.goldens.names_type(name));
    let engine = Engine {
        settings,
        judge,
        routes: Arc::new(routes),
        fleet,
        schedule: Schedule::default(),
        reads: JoinSet::new(),
        answers,
        publisher,
        stage: Stage::Listing,
        is_paused: false,
        changed: HashSet::new(),
        focus: None,
        report_due: None,
        not_before: Instant::now(),
        sweep_due: None,
        sweep_started: Instant::now(),
        overtaken: None,
        last_answer: Instant::now(),
    };
    Ok(Handle {
        updates,
        commands,
        task: tokio::spawn(engine.run(source, inbox, answered)),
    })
}

async fn at(due: Option<Instant>) {
    match due {
        Some(due) => sleep_until(due).await,
        None => std::future::pending().await,
    }
}

impl Engine {
    async fn run(
        mut self,
        source: BoxStream<'static, Inventory>,
        mut inbox: mpsc::UnboundedReceiver<Command>,
        mut answered: mpsc::UnboundedReceiver<(String, Answer, bool)>,
    ) {
        let (mut source, mut goldens) = (source.fuse(), tokio::time::interval(GOLDEN_POLL));
        goldens.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        while self.stage != Stage::Ended {
            tokio::select! {
                Some(inventory) = source.next(), if !self.is_paused => self.on_inventory(inventory),
                Some((node, answer, is_early)) = answered.recv() => self.on_answer(&node, answer, is_early),
                command = inbox.recv() => self.on_command(command.unwrap_or(Command::Stop)),
                () = at(self.report_due) => self.publish(),
                () = at(self.sweep_due), if !self.is_paused => self.sweep(),
                () = at(self.overtaking_due()), if !self.is_paused => self.overtake(),
                _ = goldens.tick(), if self.settings.cadence != Cadence::Once && self.judge.follows_files() => self.on_golden_poll(),
            }
            self.start_reads();
            self.notice_end_of_sweep();
        }
        self.reads.shutdown().await;
        self.routes.close().await;
    }

    fn on_inventory(&mut self, inventory: Inventory) {
        if let Listing::Failed(message) = inventory.listing {
            return self.fail(message);
        }
        let was_listed = self.fleet.inventory.listing == Listing::Done;
        let difference = self.fleet.update(inventory);
        difference
            .gone
            .iter()
            .for_each(|node| self.routes.forget(node));
        if let Ok(Some(id)) = self.settings.selection.focus(&self.fleet.inventory.jobs) {
            self.focus = Focus::on(&id, &self.fleet.inventory.jobs);
        }
        // Which job a pod belongs to is known only once the jobs are listed too.
        let enough = if self.settings.selection.job.is_some() {
            Listing::Done
        } else {
            Listing::Readable
        };
        if self.fleet.inventory.listing >= enough {
            let is_live = |target: &&Arc<Target>| {
                self.is_wanted(target)
                    && target.access.warning.is_none()
                    && target.node.orchestrator == crate::model::Orchestrator::Kubernetes
            };
            if let Some(notice) = self.routes.prepare(|| {
                self.fleet
                    .targets()
                    .filter(is_live)
                    .map(|target| target.node.name.clone())
                    .collect()
            }) {
                self.publisher
                    .send_modify(|update| update.notice = Some(notice));
            }
            if self.stage == Stage::Listing {
                self.stage = Stage::FirstSweep;
                self.sweep();
            } else {
                for node in difference.to_read {
                    if self
                        .fleet
                        .target(&node)
                        .is_some_and(|target| self.is_wanted(target))
                    {
                        self.changed.insert(node.clone());
                        self.schedule.at_once(node);
                    }
                }
            }
        }
        self.want_report(was_listed);
    }

    fn is_wanted(&self, target: &Target) -> bool {
        // On plain hosts only the probe can tell which nodes run the job.
        let is_findable = self.settings.selection.job.is_none()
            || self.focus.is_some()
            || matches!(
                target.node.orchestrator,
                crate::model::Orchestrator::Hosts
                    | crate::model::Orchestrator::Local
                    | crate::model::Orchestrator::CloudTpu
            );
        target.node.skipped.is_none()
            && is_findable
            && self
                .settings
                .selection
                .admits(&target.node, self.focus.as_ref())
    }

    fn on_answer(&mut self, node: &str, answer: Answer, is_early: bool) {
        // While a sweep is stalled its own report is not due, so news does not wait for it.
        let is_news = self.fleet.take(node, answer, is_early) && self.overtaken.is_some();
        self.last_answer = Instant::now();
        let was_caused_by_change = self.changed.contains(node);
        if !is_early {
            self.schedule.finished(node);
            if !self.schedule.has_pending(node) {
                self.changed.remove(node);
            }
            while self.reads.try_join_next().is_some() {}
        }
        self.want_report(was_caused_by_change || is_news);
    }

    fn on_command(&mut self, command: Command) {
        match command {
            Command::Reread if self.stage > Stage::Listing => {
                self.is_paused = false;
                self.routes.forgive();
                self.sweep();
                self.want_report(false);
            }
            Command::Reread => {}
            Command::Pause(pause) => {
                self.is_paused = pause;
                self.want_report(false);
            }
            Command::Prefer(nodes) => self.schedule.prefer(nodes),
            Command::SshWords(node, answer) => {
                let (routes, target) = (self.routes.clone(), self.fleet.target(&node).cloned());
                self.reads.spawn(async move {
                    if let Some(target) = target {
                        let _ = answer.send(
                            routes
                                .ssh_command(&target)
                                .await
                                .map_err(|failure| failure.in_full()),
                        );
                    }
                });
            }
            Command::Stop => {
                if self.settings.cadence == Cadence::Once {
                    if self.fleet.inventory.listing != Listing::Done {
                        self.fleet
                            .inventory
                            .gaps
                            .push("interrupted before the cluster was listed".into());
                    }
                    self.fleet.abandon("interrupted before it was read");
                    self.publish();
                }
                self.stage = Stage::Ended;
            }
        }
    }

    fn on_golden_poll(&mut self) {
        if self.judge.reload_if_saved() {
            // Only a fact that has never been read makes us read again.
            let plan = self.judge.criteria.goldens.plan();
            if !self.fleet.plan.covers(&plan) {
                self.fleet.plan = Arc::new(plan);
                if self.stage > Stage::Listing {
                    self.sweep();
                }
            }
            self.want_report(self.stage == Stage::Steady);
        }
    }

    fn wanted_nodes(&self) -> Vec<String> {
        let wanted = self.fleet.targets().filter(|target| self.is_wanted(target));
        let mut nodes: Vec<String> = wanted.map(|target| target.node.name.clone()).collect();
        nodes.sort_by(|a, b| nodeset::natural_order(a, b));
        nodes
    }

    fn sweep(&mut self) {
        let now = Instant::now();
        (
            self.sweep_due,
            self.sweep_started,
            self.last_answer,
            self.overtaken,
        ) = (None, now, now, None);
        self.schedule
            .sweep(self.wanted_nodes(), |node| self.fleet.did_not_answer(node));
    }

    /// The time between two reads of a node, which grows with the fleet.
    fn interval(&self) -> Duration {
        let nodes = f64::from(u32::try_from(self.schedule.progress().1).unwrap_or(u32::MAX));
        self.settings
            .refresh
            .mul_f64((nodes / NODES_AT_FULL_PACE).max(1.0))
    }

    fn overtaking_due(&self) -> Option<Instant> {
        let next_read = self.overtaken.unwrap_or(self.sweep_started) + self.interval();
        (self.stage == Stage::Steady && self.schedule.only_waits())
            .then(|| next_read.max(self.last_answer + STALL))
    }

    fn overtake(&mut self) {
        (self.overtaken, self.last_answer) = (Some(Instant::now()), Instant::now());
        self.schedule.enqueue(self.wanted_nodes());
    }

    fn start_reads(&mut self) {
        while let Some(node) = (!self.is_paused)
            .then(|| self.schedule.next(self.routes.concurrency))
            .flatten()
        {
            let Some(target) = self.fleet.target(&node).cloned() else {
                self.schedule.finished(&node);
                continue;
            };
            let (routes, plan, answers) = (
                self.routes.clone(),
                self.fleet.plan.clone(),
                self.answers.clone(),
            );
            self.reads.spawn(async move {
                let started = Instant::now();
                let answer = routes
                    .read(&target, &plan, |early| {
                        drop(answers.send((node.clone(), early, true)))
                    })
                    .await;
                tracing::info!(node, took = ?started.elapsed(), errors = ?answer.errors, "read");
                let _ = answers.send((node, answer, false));
            });
        }
    }

    fn notice_end_of_sweep(&mut self) {
        let is_under_way =
            matches!(self.stage, Stage::FirstSweep | Stage::Steady) && self.sweep_due.is_none();
        if !is_under_way
            || self.schedule.is_sweeping()
            || self.fleet.inventory.listing != Listing::Done
        {
            return;
        }
        if self.settings.cadence == Cadence::Once && !self.changed.is_empty() {
            return;
        }
        self.fleet.shared.tidy();
        self.publish();
        self.stage = if self.settings.cadence == Cadence::Once {
            Stage::Ended
        } else {
            self.stage.max(Stage::Steady)
        };
        let jitter = 0.9 + fastrand::f64() / 5.0;
        // Even under `--refresh 0`, a sweep with nothing to read, or only refusals to repeat, must not spin.
        let is_idle = self
            .fleet
            .targets()
            .all(|target| !self.is_wanted(target) || self.fleet.did_not_answer(&target.node.name));
        let interval = self.interval().mul_f64(jitter).max(if is_idle {
            Duration::from_secs(1)
        } else {
            Duration::ZERO
        });
        self.sweep_due = Some(self.overtaken.take().unwrap_or(self.sweep_started) + interval);
    }

    fn want_report(&mut self, is_milestone: bool) {
        match self.settings.cadence {
            Cadence::Once => self.publisher.send_modify(|update| {
                (update.progress, update.is_listing) =
                    (self.schedule.progress(), self.stage == Stage::Listing);
            }),
            Cadence::Milestones if !is_milestone => {}
            _ => self.report_due = Some(self.not_before),
        }
    }

    fn publish(&mut self) {
        let started = Instant::now();
        self.report_due = None;
        let Some(snapshot) = self.selected() else {
            return;
        };
        let report = Some(tokio::task::block_in_place(|| self.judge.judge(snapshot)));
        self.publisher.send_modify(|update| {
            let (is_listing, progress) = (
                self.fleet.inventory.listing != Listing::Done,
                self.schedule.progress(),
            );
            *update = Update {
                report,
                is_listing,
                progress,
                is_paused: self.is_paused,
                golden_error: self.judge.error.clone(),
                ..update.clone()
            };
        });
        // Judging a large fleet must leave most of the time for reading it.
        self.not_before = Instant::now() + SHORTEST_PAUSE.max(started.elapsed() * 3);
    }

    /// None if the selection matches nothing, which ends a run that has only just begun.
    fn selected(&mut self) -> Option<Snapshot> {
        let mut snapshot = self.fleet.snapshot();
        snapshot.degraded.extend(self.routes.degraded());
        if self.settings.via == Via::DebugPod {
            snapshot.unchecked.push(Unchecked::in_discovery(
                "nvidia-smi was not run: the debug pod is not given the GPUs",
            ));
        }
        if let Err(message) = self.settings.selection.apply(&mut snapshot) {
            let is_settled =
                self.fleet.inventory.listing == Listing::Done && !self.schedule.is_sweeping();
            if self.stage == Stage::FirstSweep && is_settled {
                self.fail(
                    [message.to_string()]
                        .into_iter()
                        .chain(snapshot.gaps)
                        .collect::<Vec<_>>()
                        .join("; "),
                );
                return None;
            }
            (snapshot.nodes, snapshot.jobs) = Default::default();
            snapshot
                .gaps
                .extend((self.stage >= Stage::Steady).then_some(message.to_string()));
        }
        Some(snapshot)
    }

    fn fail(&mut self, message: String) {
        self.publisher
            .send_modify(|update| update.fatal = Some(message));
        self.stage = Stage::Ended;
    }
}
