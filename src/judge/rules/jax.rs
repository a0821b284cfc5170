//! What JAX's Kubernetes path needs in order to start. Each fix is YAML with the job's own names.

use super::exam::JobExam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::{JobState, Launch, LeftToKubernetes, Permission, ServiceState, Severity, Unit};

const UNLESS_GIVEN: &str = "Unless the program passes its own arguments, jax.distributed.initialize() fails or waits until it times out.";
const RECREATE: &str =
    "These fields cannot be changed in place, so set them in your manifest and create the job anew";

pub const RULES: &[Rule] = &[
    Rule {
        id: "jax-kubernetes-package",
        fires: "JAX would ask Kubernetes for its ranks, and lacks the Python package `kubernetes`",
        why: UNLESS_GIVEN,
        blame: Blame::BROKEN_JOB.within(Unit::Startup),
        check: Check::Job(kubernetes_package),
    },
    Rule {
        id: "jax-owner",
        fires: "The pods are not controlled by a Job, or one cannot find itself by its IP",
        why: UNLESS_GIVEN,
        blame: Blame::BROKEN_JOB.within(Unit::Startup),
        check: Check::Job(owner),
    },
    Rule {
        id: "jax-not-indexed",
        fires: "The Job is not Indexed, or its completions are not its parallelism",
        why: UNLESS_GIVEN,
        blame: Blame::BROKEN_JOB.within(Unit::Startup),
        check: Check::Job(not_indexed),
    },
    Rule {
        id: "jax-headless-service",
        fires: "No headless Service gives the coordinator its name before the pods are ready",
        why: UNLESS_GIVEN,
        blame: Blame::BROKEN_JOB.within(Unit::Startup),
        check: Check::Job(headless_service),
    },
    Rule {
        id: "jax-rbac",
        fires: "The pods' service account may not list pods and get jobs",
        why: UNLESS_GIVEN,
        blame: Blame::BROKEN_JOB.within(Unit::Startup),
        check: Check::Job(rbac),
    },
    Rule {
        id: "jax-split-jobset",
        fires: "A JobSet has several Jobs, and JAX counts the processes of each by itself",
        why: "Unless the program passes its own arguments, the Jobs do not train together.",
        blame: Blame::BROKEN_JOB.within(Unit::Startup),
        check: Check::Job(split_job_set),
    },
];

fn left_to_kubernetes(exam: &JobExam) -> LeftToKubernetes {
    exam.bootstrap
        .map_or(LeftToKubernetes::Nothing, |bootstrap| {
            bootstrap.left_to_kubernetes
        })
}

fn lacks_package(exam: &JobExam) -> bool {
    exam.bootstrap
        .is_some_and(|bootstrap| bootstrap.lacks_kubernetes_package)
}

/// Without its package JAX never takes the path, so no other fix would help.
fn on_kubernetes_path<'e>(exam: &JobExam<'e>) -> Result<&'e Launch, Stop> {
    applies_if(!lacks_package(exam))?;
    needing_kubernetes(exam)
}

fn needing_kubernetes<'e>(exam: &JobExam<'e>) -> Result<&'e Launch, Stop> {
    applies_if(left_to_kubernetes(exam) != LeftToKubernetes::Nothing)?;
    applies_if(exam.job.state != JobState::Finished)?;
    exam.job.launch.as_ref().ok_or(Stop::DoesNotApply)
}

/// Without a Job, `jax-owner` is the only finding.
fn batch_job(launch: &Launch) -> Result<&str, Stop> {
    launch.batch_job.as_deref().ok_or(Stop::DoesNotApply)
}

/// `verify` holds kubectl's arguments.
fn fault(exam: &JobExam, message: String, fix: String, verify: &[&str]) -> Fault {
    // A job whose ranks are all up may have passed its own arguments.
    let is_suspect = is_failing(exam) || exam.is_focus();
    let severity = if is_suspect {
        Severity::Warning
    } else {
        Severity::Info
    };
    let verify = exam.kubectl(&[verify, &["-n", exam.namespace()]].concat());
    Fault::new(severity, message, fix).verify(verify)
}

fn is_failing(exam: &JobExam) -> bool {
    exam.job.restarting || exam.job.state == JobState::Failed
}

/// For what many healthy jobs have, so that `--job` alone does not make it a warning.
fn mild_fault(exam: &JobExam, message: String, fix: &str, verify: &[&str]) -> Fault {
    let mut fault = fault(exam, message, fix.into(), verify);
    if !is_failing(exam) {
        fault.severity = Severity::Info;
    }
    fault
}

fn kubernetes_package(exam: &JobExam) -> Outcome {
    needing_kubernetes(exam)?;
    if !lacks_package(exam) {
        return HEALTHY;
    }
    let message =
        "the Python package kubernetes is not installed, so JAX cannot find its ranks by itself";
    let fix = "Install jax[k8s] in the image, or pass the coordinator, the count and the id to jax.distributed.initialize().";
    let mut fault = mild_fault(exam, message.into(), fix, &["get", "pods"]);
    if let Some(pod) = exam.job.members.first() {
        let command = [
            "exec",
            "-n",
            exam.namespace(),
            &pod.name,
            "--",
            "python3",
            "-c",
            "import kubernetes",
        ];
        fault = fault.verify(exam.kubectl(&command));
    }
    Ok(vec![fault])
}

fn split_job_set(exam: &JobExam) -> Outcome {
    let launch = on_kubernetes_path(exam)?;
    let set = launch.job_set.as_ref().ok_or(Stop::DoesNotApply)?;
    let running = exam
        .job
        .counts
        .get(&JobState::Running)
        .copied()
        .unwrap_or(0);
    let pods = exam.job.size.max(running);
    let in_one_job = launch.parallelism;
    if pods <= in_one_job as usize {
        return HEALTHY;
    }
    let message =
        format!("JAX counts only the pods of its own Job: {in_one_job} of the JobSet's {pods}");
    let fix = "If they are to train together, run them from one Job, or pass the coordinator, the count and the id to jax.distributed.initialize().";
    let selector = format!("jobset.sigs.k8s.io/jobset-name={set}");
    Ok(vec![mild_fault(
        exam,
        message,
        fix,
        &["get", "jobs", "-l", &selector],
    )])
}

/// The job's manifest, down to its `spec:`.
fn manifest(exam: &JobExam, launch: &Launch) -> String {
    let (api, kind, name) = match (&launch.job_set, &launch.batch_job) {
        (Some(set), _) => ("jobset.x-k8s.io/v1alpha2", "JobSet", set),
        (None, name) => ("batch/v1", "Job", name.as_ref().unwrap_or(&exam.job.name)),
    };
    format!(
        "apiVersion: {api}\nkind: {kind}\nmetadata:\n  name: {name}\n  namespace: {}\nspec:\n",
        exam.namespace()
    )
}

/// A JobSet names each of its Jobs `SET-NAME-INDEX`.
fn replicated_job(launch: &Launch) -> Option<&str> {
    let set = launch.job_set.as_deref()?;
    let name = launch.batch_job.as_deref()?;
    let name = name
        .strip_prefix(set)
        .unwrap_or(name)
        .trim_start_matches('-');
    Some(name.rsplit_once('-').map_or(name, |(name, _)| name))
}

/// The manifest with `fields` in the spec of its Job.
fn with_job_spec(exam: &JobExam, launch: &Launch, fields: &str) -> String {
    let (path, indent) = match replicated_job(launch) {
        Some(name) => (
            format!("  replicatedJobs:\n  - name: {name}\n    template:\n      spec:\n"),
            "        ",
        ),
        None => (String::new(), "  "),
    };
    let fields: Vec<String> = fields
        .lines()
        .map(|line| format!("{indent}{line}"))
        .collect();
    format!("{}{path}{}", manifest(exam, launch), fields.join("\n"))
}

fn recreate_with(exam: &JobExam, launch: &Launch, fields: &str) -> String {
    format!("{RECREATE}:\n{}", with_job_spec(exam, launch, fields))
}

fn indexed_fields(ranks: impl std::fmt::Display) -> String {
    format!("completionMode: Indexed\ncompletions: {ranks}\nparallelism: {ranks}")
}

fn owner(exam: &JobExam) -> Outcome {
    let launch = on_kubernetes_path(exam)?;
    let verify = ["get", "pods", "-o", "wide"];
    if launch.batch_job.is_none() {
        let kind = &exam.job.kind;
        let message =
            format!("JAX needs its pods controlled by a Job, and these belong to a {kind}");
        let spec = with_job_spec(exam, launch, &indexed_fields(exam.job.size));
        let fix = format!("Run the pods from an Indexed Job:\n{spec}");
        return Ok(vec![fault(exam, message, fix, &verify)]);
    }
    let Some(pod) = &launch.shared_address else {
        return HEALTHY;
    };
    let message = format!("JAX finds its pod by IP, and {pod} shares its IP with another pod");
    let fix = recreate_with(exam, launch, "template:\n  spec:\n    hostNetwork: false");
    Ok(vec![fault(exam, message, fix, &verify)])
}

fn not_indexed(exam: &JobExam) -> Outcome {
    let launch = on_kubernetes_path(exam)?;
    let name = batch_job(launch)?;
    let parallelism = launch.parallelism;
    let message = match launch.completions {
        _ if !launch.indexed => "the Job is not Indexed, so JAX has no process ids".into(),
        Some(completions) if completions != parallelism => format!(
            "completions ({completions}) are not parallelism ({parallelism}), which JAX takes for its process count"
        ),
        _ => return HEALTHY,
    };
    let fix = recreate_with(exam, launch, &indexed_fields(parallelism));
    let fields = "jsonpath={.spec.completionMode} {.spec.completions} {.spec.parallelism}";
    Ok(vec![fault(
        exam,
        message,
        fix,
        &["get", "job", name, "-o", fields],
    )])
}

fn headless_service(exam: &JobExam) -> Outcome {
    let launch = on_kubernetes_path(exam)?;
    applies_if(left_to_kubernetes(exam) == LeftToKubernetes::Everything)?;
    let batch_job = batch_job(launch)?;
    let subdomain = launch.subdomain.as_deref();
    let name = launch.job_set.as_deref().or(subdomain).unwrap_or(batch_job);
    let message = match launch.service {
        _ if subdomain.is_none() => {
            "the pods have no subdomain, so the coordinator has no name".into()
        }
        _ if subdomain != Some(name) => {
            format!("JAX looks for the coordinator under {name}, which is not the pods' subdomain")
        }
        ServiceState::Good => return HEALTHY,
        ServiceState::Unknown => {
            let reason = format!("the Services of {} may not be listed", exam.namespace());
            return Err(Stop::NotCovered(reason));
        }
        ServiceState::Missing => {
            format!("there is no Service {name}, so the coordinator has no name")
        }
        ServiceState::NotHeadless => {
            format!("Service {name} is not headless, so the coordinator has no name")
        }
        ServiceState::SelectsOtherPods => format!("Service {name} does not select the job's pods"),
        ServiceState::HidesUnreadyPods => {
            format!("Service {name} hides pods that are not ready, the coordinator among them")
        }
    };
    let fix = service_fix(exam, launch, name, batch_job);
    Ok(vec![fault(
        exam,
        message,
        fix,
        &["get", "service", name, "-o", "yaml"],
    )])
}

fn service_fix(exam: &JobExam, launch: &Launch, name: &str, batch_job: &str) -> String {
    if launch.job_set.is_some() {
        return format!(
            "{RECREATE}:\n{}  network:\n    enableDNSHostnames: true\n    publishNotReadyAddresses: true\n    subdomain: {name}",
            manifest(exam, launch)
        );
    }
    let service = format!(
        "apiVersion: v1\nkind: Service\nmetadata:\n  name: {name}\n  namespace: {}\nspec:\n  clusterIP: None\n  publishNotReadyAddresses: true\n  selector:\n    job-name: {batch_job}",
        exam.namespace()
    );
    if launch.subdomain.is_none() {
        let fields = format!("template:\n  spec:\n    subdomain: {name}");
        let spec = with_job_spec(exam, launch, &fields);
        format!(
            "Apply this Service, and create the job anew with its subdomain:\n{service}\n---\n{spec}"
        )
    } else if launch.service == ServiceState::NotHeadless {
        format!("Delete the Service, and apply:\n{service}")
    } else {
        format!("Apply:\n{service}")
    }
}

fn rbac(exam: &JobExam) -> Outcome {
    let launch = on_kubernetes_path(exam)?;
    batch_job(launch)?;
    let account = &launch.service_account;
    let user = format!("--as=system:serviceaccount:{}:{account}", exam.namespace());
    let verify = ["auth", "can-i", "list", "pods", &user];
    if !launch.mounts_token {
        let message =
            "the pods have no service account token, which JAX needs to ask about its job";
        let fields = "template:\n  spec:\n    automountServiceAccountToken: true";
        let fix = recreate_with(exam, launch, fields);
        return Ok(vec![fault(exam, message.into(), fix, &verify)]);
    }
    match &launch.permission {
        Permission::Granted => HEALTHY,
        Permission::NotAsked => Err(unknown_rights(exam, "they have not been asked about")),
        Permission::Unanswered(cause) => Err(unknown_rights(exam, cause)),
        Permission::Unknown => Err(unknown_rights(
            exam,
            "asking takes \"create localsubjectaccessreviews\"",
        )),
        Permission::Lacks(rights) => {
            let message = format!("service account {account} may not {}", rights.join(" or "));
            Ok(vec![fault(exam, message, role_fix(exam, account), &verify)])
        }
    }
}

fn unknown_rights(exam: &JobExam, cause: &str) -> Stop {
    let job = &exam.job.id;
    Stop::NotCovered(format!(
        "the rights of the service account of {job} are not known: {cause}"
    ))
}

fn role_fix(exam: &JobExam, account: &str) -> String {
    let namespace = exam.namespace();
    let name = format!("{}-jax", exam.job.name);
    let head = |kind: &str| {
        format!(
            "apiVersion: rbac.authorization.k8s.io/v1\nkind: {kind}\nmetadata:\n  name: {name}\n  namespace: {namespace}"
        )
    };
    let rules = "rules:\n- apiGroups: [\"\"]\n  resources: [pods, services]\n  verbs: [get, list]\n- apiGroups: [batch]\n  resources: [jobs]\n  verbs: [get]";
    let binding = format!(
        "subjects:\n- kind: ServiceAccount\n  name: {account}\n  namespace: {namespace}\nroleRef:\n  apiGroup: rbac.authorization.k8s.io\n  kind: Role\n  name: {name}"
    );
    format!(
        "Apply:\n{}\n{rules}\n---\n{}\n{binding}",
        head("Role"),
        head("RoleBinding")
    )
}
