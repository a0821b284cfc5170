//! Turns flags into a running audit. Everything that can be wrong with them is found before any
//! node is touched.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::exit::CommandResult;
use super::flags::{FleetFlags, JudgingFlags, ReachFlags};
use super::since::Since;
use super::source_choice::SourceChoice;
use super::{demo, node_names, read_plan, saved_report, state, values};
use crate::audit::inquiry::{self, InquirySettings};
use crate::audit::{self, AuditSettings, Cadence, Handle, Judge, ProbeReader};
use crate::golden::Loader;
use crate::judge::{self, Criteria, Narrowing};
use crate::model::asked::AskedFact;
use crate::model::text::shell_line;
use crate::model::{Inquiry, ReadPlan, Scope, Selection, Snapshot};
use crate::reach::{Reach, RouteSettings};
use crate::{discover, input};

#[derive(Debug, thiserror::Error)]
#[error("{} does not exist; check --ssh-config", .0.display())]
struct MissingSshConfig(PathBuf);

#[derive(Debug, thiserror::Error)]
#[error(
    "--orchestrator local keeps no history for --since; save a report with --out, and pass it as --baseline"
)]
struct NoLocalHistory;

pub struct Setup<'a> {
    pub machine_type: Option<String>,
    pub fleet: &'a FleetFlags,
    pub reach: &'a ReachFlags,
    pub judging: &'a JudgingFlags,
    pub inquiry: &'a InquirySettings,
    /// The facts to read, where nothing is to be judged.
    pub question: Option<&'a [AskedFact]>,
    pub cadence: Cadence,
}

pub fn loader(paths: &[PathBuf], machine_type: Option<&str>) -> Loader {
    Loader {
        paths: paths.to_vec(),
        unless_named: None,
        machine_type: machine_type.map(Into::into),
        checks: judge::check_ids(),
    }
}

impl Setup<'_> {
    /// Whether `why` was given saved dumps or logs, and no job.
    pub fn has_only_files(&self) -> bool {
        self.inquiry.is_wanted && self.fleet.job.is_none()
    }

    /// Whether it reads a cluster. A node that checks itself leaves nothing behind.
    pub fn has_history(&self) -> bool {
        let is_local = self.fleet.orchestrator.contains(&SourceChoice::Local);
        !is_local && !self.is_replay()
    }

    pub fn is_replay(&self) -> bool {
        self.fleet.demo || self.fleet.from.is_some() || self.has_only_files()
    }

    /// Under `why`, a saved job that was never sampled must not pass for one that moves.
    fn ask_about(&self, snapshot: &mut Snapshot) {
        for job in snapshot.jobs.iter_mut().filter(|_| self.inquiry.is_wanted) {
            let omission =
                "this report holds no samples or logs; save one with `goldiff why JOB --json`";
            job.inquiry.get_or_insert(Arc::new(Inquiry {
                omissions: vec![omission.into()],
                ..Inquiry::default()
            }));
        }
    }

    fn selection(&self, nodes: &[String]) -> Selection {
        let mut conditions = self.fleet.conditions.clone();
        if let Some(scope) = self.fleet.scope {
            for condition in &mut conditions {
                condition.fact.prefer(scope);
            }
        }
        let asks_workloads = self
            .question
            .is_some_and(|it| it.iter().any(AskedFact::is_of_workloads));
        Selection {
            machine_type: self.machine_type.clone(),
            nodes: (!nodes.is_empty()).then(|| nodes.iter().cloned().collect()),
            job: self.fleet.job.clone(),
            given_type: self.fleet.given_type.clone(),
            conditions,
            may_hold_nowhere: self.question.is_some(),
            has_only_hosts: self.fleet.scope == Some(Scope::Host) && !asks_workloads,
        }
    }

    fn plan(&self, selection: &Selection) -> ReadPlan {
        let tested = selection.conditions.iter().map(|it| &it.fact);
        let facts: Vec<&AskedFact> = tested.chain(self.question.unwrap_or_default()).collect();
        match self.question {
            Some(_) => read_plan::of_question(self.fleet, &facts, self.machine_type.is_some()),
            None => read_plan::of_audit(self.fleet, &facts, &self.judging.only),
        }
    }

    pub fn start(&self) -> CommandResult<Handle> {
        let nodes = node_names::read(&self.fleet.nodes)?;
        let selection = self.selection(&nodes);
        let mut judge = self.judge()?;
        if let Some(baseline) = &judge.criteria.baseline {
            // What this run leaves out has not gone. A baseline that lacks the wanted part says nothing.
            let mut baseline = Snapshot::clone(baseline);
            if selection.apply(&mut baseline).is_ok() {
                judge.hold_against(baseline);
            }
        }
        if self.has_only_files() {
            let snapshot = inquiry::of_files(self.inquiry);
            return Ok(audit::replay(snapshot, None, judge, self.cadence));
        }
        if self.fleet.demo {
            let (mut first, mut later) = demo::snapshots()?;
            selection.apply(&mut first)?;
            selection.apply(&mut later)?;
            self.ask_about(&mut first);
            self.ask_about(&mut later);
            let later = Some((demo::CHANGE_AFTER, later));
            return Ok(audit::replay(first, later, judge, self.cadence));
        }
        if let Some(path) = &self.fleet.from {
            let mut snapshot = saved_report::read_to_judge(path, &selection)?;
            saved_report::note_other_goldens(&mut snapshot, &judge.criteria);
            selection.apply(&mut snapshot)?;
            self.ask_about(&mut snapshot);
            return Ok(audit::replay(snapshot, None, judge, self.cadence));
        }
        self.start_live(nodes, selection, judge)
    }

    fn judge(&self) -> CommandResult<Judge> {
        let flags = self.judging;
        let named_type = self
            .machine_type
            .as_ref()
            .or(self.fleet.given_type.as_ref());
        let mut loader = loader(&flags.goldens.golden, named_type.map(String::as_str));
        if self.fleet.demo {
            loader.unless_named = Some(demo::GOLDEN);
        }
        let goldens = loader.load()?;
        let baseline = match &flags.baseline {
            Some(path) => Some(Arc::new(saved_report::read(path)?)),
            None => None,
        };
        let criteria = Criteria {
            goldens,
            goldens_must_fit: flags.goldens.are_typed_in,
            baseline,
            narrowing: Narrowing {
                only: flags.only.clone(),
                except: flags.except.clone(),
                scope: self.fleet.scope,
            },
            skip_diff: flags.skip_diff,
            require_golden: flags.require_golden,
            fail_on: flags.fail_on.severity(),
            max_unknown: flags.max_unknown,
        };
        let plan = criteria.goldens.plan();
        let may_inquire =
            self.inquiry.is_wanted || self.is_replay() || self.cadence == Cadence::Live;
        criteria
            .narrowing
            .check(&plan, flags.has_baseline(), may_inquire)?;
        let mut judge = Judge::new(criteria, loader, own_command_line());
        judge.namespace.clone_from(&self.fleet.namespace);
        if let Some(age) = flags.since {
            if !self.has_history() {
                return Err(Box::new(NoLocalHistory));
            }
            judge.recall = Some(Box::new(Since::new(
                state::history()?,
                age,
                self.cadence != Cadence::Live,
            )));
        }
        if self.cadence == Cadence::Live {
            judge.keep_changes();
        }
        Ok(judge)
    }

    fn start_live(
        &self,
        nodes: Vec<String>,
        selection: Selection,
        judge: Judge,
    ) -> CommandResult<Handle> {
        if let Some(path) = &self.reach.ssh_config
            && !path.exists()
        {
            return Err(Box::new(MissingSshConfig(path.clone())));
        }
        let has_gcloud = input::find_program("gcloud").is_some();
        let options = self.discovery(nodes, &judge.criteria, has_gcloud);
        let inventories = discover::open(&options)?;
        let routes = self.route_settings(has_gcloud);
        let reader = ProbeReader {
            reach: Reach::start(&self.reach.via, routes, options.client.clone())?,
            scheduler: options.clone(),
            timeout: self.reach.timeout,
            enters_system_pods: !self.reach.no_system_pods,
            is_in_a_pod: input::variable("KUBERNETES_SERVICE_HOST").is_some()
                && !Path::new("/goldiff-host/etc").exists(),
        };
        let settings = AuditSettings {
            cadence: self.cadence,
            plan: self.plan(&selection),
            selection,
            refresh: self.reach.refresh,
            // An inquiry has a wait of its own.
            sample: self.reach.sample.filter(|_| !self.inquiry.is_wanted),
            inquiry: self.inquiry.clone(),
            jax_jobs: options.jax_jobs,
        };
        Ok(audit::start(settings, judge, inventories, reader))
    }

    fn discovery(
        &self,
        nodes: Vec<String>,
        criteria: &Criteria,
        has_gcloud: bool,
    ) -> discover::Options {
        let Self { fleet, reach, .. } = self;
        let mut known_types = Vec::from_iter(self.machine_type.clone());
        let goldens = criteria.goldens.list();
        known_types.extend(goldens.map(|golden| golden.machine_type.clone()));
        let choices = fleet.orchestrator.iter();
        discover::Options {
            orchestrators: choices.filter_map(|choice| choice.orchestrator()).collect(),
            implied: reach.via.source.clone(),
            nodes,
            job: fleet.job.clone(),
            job_namespace: fleet.job.as_deref().and_then(namespace_of),
            kubeconfig: fleet.kubeconfig.clone(),
            context: fleet.context.clone(),
            namespace: fleet.namespace.clone(),
            selector: fleet.selector.clone(),
            workload_container: fleet.workload_container.clone(),
            partition: fleet.partition.clone(),
            tpu: fleet.tpu.clone(),
            project: reach.project.clone(),
            zone: reach.zone.clone(),
            known_types,
            timeout: reach.timeout,
            refresh: self.refresh(),
            may_prompt: self.cadence != Cadence::Live && std::io::stdin().is_terminal(),
            wants_tunnels: has_gcloud && reach.via.may_log_in_as_gcloud(),
            client: discover::SharedClient::default(),
            jax_jobs: discover::JaxJobs::default(),
        }
    }

    fn route_settings(&self, has_gcloud: bool) -> RouteSettings {
        let Self { fleet, reach, .. } = self;
        RouteSettings {
            ssh_user: reach.ssh_user.clone(),
            ssh_config: reach.ssh_config.clone(),
            sudo: reach.sudo,
            account: reach.account.clone(),
            qos: reach.qos.clone(),
            has_gcloud,
            project: reach.project.clone(),
            zone: reach.zone.clone(),
            debug_image: reach.debug_image.clone(),
            debug_namespace: reach.debug_namespace.clone().or(fleet.namespace.clone()),
            timeout: reach.timeout,
            concurrency: reach.concurrency.into(),
            refresh: self
                .refresh()
                .or(reach.sample)
                .or(self.inquiry.is_wanted.then_some(inquiry::USUAL_SAMPLE)),
            has_screen: self.cadence == Cadence::Live,
        }
    }

    /// None if nothing is read twice.
    fn refresh(&self) -> Option<Duration> {
        match self.cadence {
            Cadence::Once => None,
            Cadence::Milestones | Cadence::Live => Some(self.reach.refresh),
        }
    }
}

/// The namespace in a Kubernetes job's id.
fn namespace_of(job: &str) -> Option<String> {
    let (namespace, _) = job.split_once('/')?;
    values::namespace(namespace).ok()
}

/// The command that makes the same report again.
fn own_command_line() -> String {
    let arguments = std::env::args_os().skip(1);
    let arguments = arguments.map(|word| word.to_string_lossy().into_owned());
    shell_line(std::iter::once("goldiff".into()).chain(arguments))
}
