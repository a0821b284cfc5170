//! A running audit that a test feeds with inventories and commands.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::fake_reader::{Conduct, FakeReader};
use crate::audit::inquiry::InquirySettings;
use crate::audit::{AuditSettings, Cadence, Command, Handle, Judge, Update, start};
use crate::golden::Loader;
use crate::judge::Criteria;
use crate::model::catalog::host::KERNEL_RELEASE;
use crate::model::{Inventory, Listing, Orchestrator, Report, Selection, Target};

type Reports = Arc<Mutex<Vec<Arc<Report>>>>;

pub struct RigSettings {
    pub cadence: Cadence,
    pub refresh_seconds: u64,
    pub concurrency: usize,
    pub selection: Selection,
    pub inquiry: InquirySettings,
}

impl RigSettings {
    pub fn once() -> Self {
        Self {
            cadence: Cadence::Once,
            ..Self::watching(30)
        }
    }

    pub fn watching(refresh_seconds: u64) -> Self {
        Self {
            cadence: Cadence::Milestones,
            refresh_seconds,
            concurrency: 64,
            selection: Selection::default(),
            inquiry: InquirySettings::default(),
        }
    }

    pub fn start(self) -> Rig {
        let settings = AuditSettings {
            plan: crate::model::ReadPlan::default(),
            sample: None,
            inquiry: self.inquiry,
            jax_jobs: crate::discover::JaxJobs::default(),
            cadence: self.cadence,
            selection: self.selection,
            refresh: Duration::from_secs(self.refresh_seconds),
        };
        let judge = Judge::new(Criteria::default(), Loader::default(), "goldiff".into());
        let (inventories, mut script) = mpsc::unbounded_channel();
        let script = futures::stream::poll_fn(move |context| script.poll_recv(context));
        let reader = FakeReader::new(self.concurrency);
        let handle = start(settings, judge, script.boxed(), reader.clone());
        let reports = Reports::default();
        tokio::spawn(collect(handle.updates.clone(), reports.clone()));
        Rig {
            reader,
            handle,
            inventories,
            reports,
            started: Instant::now(),
        }
    }
}

async fn collect(mut updates: watch::Receiver<Update>, reports: Reports) {
    while updates.changed().await.is_ok() {
        let Some(report) = updates.borrow_and_update().report.clone() else {
            continue;
        };
        let mut reports = reports.lock().unwrap();
        if !reports
            .last()
            .is_some_and(|last| Arc::ptr_eq(last, &report))
        {
            reports.push(report);
        }
    }
}

pub struct Rig {
    pub reader: FakeReader,
    pub handle: Handle,
    inventories: mpsc::UnboundedSender<Inventory>,
    reports: Reports,
    started: Instant,
}

impl Rig {
    pub fn tell(&self, inventory: Inventory) {
        self.inventories.send(inventory).unwrap();
    }

    pub fn list(&self, nodes: &str) {
        self.tell(inventory(nodes));
    }

    pub fn command(&self, command: Command) {
        self.handle.commands.send(command).unwrap();
    }

    pub fn make(&self, node: &str, conduct: Conduct) {
        self.reader.notes().conduct.insert(node.into(), conduct);
    }

    /// When each read of the node started, in seconds since the start of the audit.
    pub fn reads_of(&self, node: &str) -> Vec<f32> {
        let notes = self.reader.notes();
        let its_reads = notes.reads.iter().filter(|(name, _)| name == node);
        its_reads
            .map(|(_, at)| (*at - self.started).as_secs_f32())
            .collect()
    }

    /// The nodes in the order that their reads started.
    pub fn order(&self) -> String {
        let notes = self.reader.notes();
        let order: Vec<&str> = notes.reads.iter().map(|(node, _)| node.as_str()).collect();
        order.join(" ")
    }

    pub fn reports(&self) -> Vec<Arc<Report>> {
        self.reports.lock().unwrap().clone()
    }

    /// Each node with its kernel or its error, as the latest report has them.
    pub fn latest(&self) -> String {
        let report = self.reports().pop().expect("there is no report");
        let nodes = report.nodes.iter().map(|node| {
            let error = node.errors.first().map(String::as_str);
            let told = error.or(node.facts.value(KERNEL_RELEASE));
            format!("{}: {}", node.name, told.unwrap_or("unread"))
        });
        nodes.collect::<Vec<_>>().join(", ")
    }

    /// Waits for the audit to end without being stopped, and returns its last update.
    pub async fn end(&mut self) -> Update {
        let ended = timeout(Duration::from_hours(1), &mut self.handle.task).await;
        ended.expect("the audit goes on").unwrap();
        // The last report has yet to be collected.
        pass(0.001).await;
        self.handle.updates.borrow().clone()
    }
}

/// A whole listing of these hosts. `a@x` is the host `a` at the address `x`.
pub fn inventory(nodes: &str) -> Inventory {
    let target = |word: &str| {
        let (name, address) = word.split_once('@').unwrap_or((word, ""));
        let mut target = Target::default();
        target.node.name = name.into();
        target.node.orchestrator = Orchestrator::Hosts;
        target.access.address = Some(address.into());
        Arc::new(target)
    };
    Inventory {
        listing: Listing::Done,
        targets: nodes.split_whitespace().map(target).collect(),
        ..Inventory::default()
    }
}

/// Lets this many seconds pass on the paused clock.
pub async fn pass(seconds: f64) {
    sleep(Duration::from_secs_f64(seconds)).await;
}
