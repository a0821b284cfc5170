//! What JAX's Kubernetes path needs in order to start. Each fix is YAML with the job's own names.

use super::{Check, Exam, Fault, Rule, only_if};
use crate::judge::ledger::Subject;
use crate::model::{BootstrapMethod, Job, JobState, Launch, Permission, ServiceState, Severity};

const UNLESS_GIVEN: &str = "Unless the program passes its own arguments, jax.distributed.initialize() fails or waits until it times out.";
const RECREATE: &str =
    "These fields cannot be changed in place, so set them in your manifest and create the job anew";

pub const RULES: &[Rule] = &[
    Rule {
        id: "jax-owner",
        fires: "The pods are not controlled by a Job, or one cannot find itself by its IP",
        why: UNLESS_GIVEN,
        check: Check::Job(owner),
    },
    Rule {
        id: "jax-not-indexed",
        fires: "The Job is not Indexed, or its completions are not its parallelism",
        why: UNLESS_GIVEN,
        check: Check::Job(not_indexed),
    },
    Rule {
        id: "jax-headless-service",
        fires: "No headless Service gives the coordinator its name before the pods are ready",
        why: UNLESS_GIVEN,
        check: Check::Job(headless_service),
    },
    Rule {
        id: "jax-rbac",
        fires: "The pods' service account may not list pods and get jobs",
        why: UNLESS_GIVEN,
        check: Check::Job(rbac),
    },
];

fn on_kubernetes_path<'j>(exam: &Exam, job: &'j Job) -> Option<&'j Launch> {
    only_if(
        exam.ledger
            .bootstraps
            .get(&job.id)
            .is_some_and(|bootstrap| bootstrap.jax && bootstrap.method == BootstrapMethod::K8s),
    )?;
    job.launch
        .as_ref()
        .filter(|_| job.state != JobState::Finished)
}

fn namespace(job: &Job) -> &str {
    job.namespace.as_deref().unwrap_or("default")
}

/// A job whose ranks are all up may have passed its own arguments.
fn report(exam: &mut Exam, job: &Job, message: String, fix: String, verify: &[&str]) -> Option<()> {
    let is_suspect = job.restarting || job.state == JobState::Failed || exam.is_focus(job);
    let verify = exam.kubectl(&[verify, &["-n", namespace(job)]].concat());
    exam.report(
        Fault::new(
            if is_suspect {
                Severity::Warning
            } else {
                Severity::Info
            },
            message,
            fix,
        )
        .verify(verify),
    )
}

/// The job's manifest, down to its `spec:`.
fn manifest(job: &Job, launch: &Launch) -> String {
    let (api, kind, name) = match (&launch.job_set, &launch.batch_job) {
        (Some(set), _) => ("jobset.x-k8s.io/v1alpha2", "JobSet", set),
        (None, name) => ("batch/v1", "Job", name.as_ref().unwrap_or(&job.name)),
    };
    format!(
        "apiVersion: {api}\nkind: {kind}\nmetadata:\n  name: {name}\n  namespace: {}\nspec:\n",
        namespace(job)
    )
}

/// The manifest with `fields` in the spec of its Job.
fn with_job_spec(job: &Job, launch: &Launch, fields: &str) -> String {
    let replicated = launch
        .job_set
        .as_ref()
        .zip(launch.batch_job.as_ref())
        .map(|(set, name)| {
            let name = name
                .strip_prefix(set.as_str())
                .unwrap_or(name)
                .trim_start_matches('-');
            format!(
                "  replicatedJobs:\n  - name: {}\n    template:\n      spec:\n",
                name.rsplit_once('-').map_or(name, |(name, _)| name)
            )
        });
    let indent = " ".repeat(if replicated.is_some() { 8 } else { 2 });
    let fields: Vec<String> = fields
        .lines()
        .map(|line| format!("{indent}{line}"))
        .collect();
    format!(
        "{}{}{}",
        manifest(job, launch),
        replicated.unwrap_or_default(),
        fields.join("\n")
    )
}

fn indexed_fields(ranks: impl std::fmt::Display) -> String {
    format!("completionMode: Indexed\ncompletions: {ranks}\nparallelism: {ranks}")
}

fn owner(exam: &mut Exam, job: &Job, _: &[Subject]) -> Option<()> {
    let launch = on_kubernetes_path(exam, job)?;
    let (message, fix) = if launch.batch_job.is_none() {
        let fix = format!(
            "Run the pods from an Indexed Job:\n{}",
            with_job_spec(job, launch, &indexed_fields(job.size))
        );
        (
            format!(
                "JAX needs its pods controlled by a Job, and these belong to a {}",
                job.kind
            ),
            fix,
        )
    } else {
        let fix = format!(
            "{RECREATE}:\n{}",
            with_job_spec(job, launch, "template:\n  spec:\n    hostNetwork: false")
        );
        (
            format!(
                "JAX finds its pod by IP, and {} shares its IP with another pod",
                launch.shared_address.as_ref()?
            ),
            fix,
        )
    };
    report(exam, job, message, fix, &["get", "pods", "-o", "wide"])
}

fn not_indexed(exam: &mut Exam, job: &Job, _: &[Subject]) -> Option<()> {
    let launch = on_kubernetes_path(exam, job)?;
    let name = launch.batch_job.as_ref()?;
    let message = match launch.completions {
        _ if !launch.indexed => "the Job is not Indexed, so JAX has no process ids".into(),
        Some(completions) if completions != launch.parallelism => format!(
            "completions ({completions}) are not parallelism ({}), which JAX takes for its process count",
            launch.parallelism
        ),
        _ => return None,
    };
    let fix = format!(
        "{RECREATE}:\n{}",
        with_job_spec(job, launch, &indexed_fields(launch.parallelism))
    );
    report(
        exam,
        job,
        message,
        fix,
        &[
            "get",
            "job",
            name,
            "-o",
            "jsonpath={.spec.completionMode} {.spec.completions} {.spec.parallelism}",
        ],
    )
}

fn headless_service(exam: &mut Exam, job: &Job, _: &[Subject]) -> Option<()> {
    let launch = on_kubernetes_path(exam, job)?;
    let batch_job = launch.batch_job.as_ref()?;
    let name = launch
        .job_set
        .as_ref()
        .or(launch.subdomain.as_ref())
        .unwrap_or(batch_job);
    let message = match launch.service {
        _ if launch.subdomain.is_none() => {
            "the pods have no subdomain, so the coordinator has no name".into()
        }
        _ if launch.subdomain.as_ref() != Some(name) => {
            format!("JAX looks for the coordinator under {name}, which is not the pods' subdomain")
        }
        ServiceState::Good => return None,
        ServiceState::Unknown => {
            return exam.not_checked(format!(
                "the Services of {} may not be listed",
                namespace(job)
            ));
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
    let fix = if launch.job_set.is_some() {
        format!(
            "{RECREATE}:\n{}  network:\n    enableDNSHostnames: true\n    publishNotReadyAddresses: true\n    subdomain: {name}",
            manifest(job, launch)
        )
    } else {
        let service = format!(
            "apiVersion: v1\nkind: Service\nmetadata:\n  name: {name}\n  namespace: {}\nspec:\n  clusterIP: None\n  publishNotReadyAddresses: true\n  selector:\n    job-name: {batch_job}",
            namespace(job)
        );
        match (&launch.subdomain, launch.service) {
            (None, _) => format!(
                "Apply this Service, and create the job anew with its subdomain:\n{service}\n---\n{}",
                with_job_spec(
                    job,
                    launch,
                    &format!("template:\n  spec:\n    subdomain: {name}")
                )
            ),
            (_, ServiceState::NotHeadless) => format!("Delete the Service, and apply:\n{service}"),
            _ => format!("Apply:\n{service}"),
        }
    };
    report(
        exam,
        job,
        message,
        fix,
        &["get", "service", name, "-o", "yaml"],
    )
}

fn rbac(exam: &mut Exam, job: &Job, _: &[Subject]) -> Option<()> {
    let launch = on_kubernetes_path(exam, job)?;
    launch.batch_job.as_ref()?;
    let (account, namespace, name) = (
        &launch.service_account,
        namespace(job),
        format!("{}-jax", job.name),
    );
    let user = format!("--as=system:serviceaccount:{namespace}:{account}");
    let (message, fix) = match &launch.permission {
        _ if !launch.mounts_token => {
            let fields = "template:\n  spec:\n    automountServiceAccountToken: true";
            (
                "the pods have no service account token, which JAX needs to ask about its job".into(),
                format!("{RECREATE}:\n{}", with_job_spec(job, launch, fields)),
            )
        }
        Permission::Granted => return None,
        Permission::Unknown => return exam.not_checked(format!(
            "you may not ask what the service account of {} may do: that takes \"create localsubjectaccessreviews\"",
            job.id
        )),
        Permission::Lacks(rights) => {
            let head = |kind: &str| {
                format!(
                    "apiVersion: rbac.authorization.k8s.io/v1\nkind: {kind}\nmetadata:\n  name: {name}\n  namespace: {namespace}"
                )
            };
            let rules = "rules:\n- apiGroups: [\"\"]\n  resources: [pods, services]\n  verbs: [get, list]\n- apiGroups: [batch]\n  resources: [jobs]\n  verbs: [get]";
            let binding = format!(
                "subjects:\n- kind: ServiceAccount\n  name: {account}\n  namespace: {namespace}\nroleRef:\n  apiGroup: rbac.authorization.k8s.io\n  kind: Role\n  name: {name}"
            );
            (
                format!("service account {account} may not {}", rights.join(" or ")),
                format!("Apply:\n{}\n{rules}\n---\n{}\n{binding}", head("Role"), head("RoleBinding")),
            )
        }
    };
    report(
        exam,
        job,
        message,
        fix,
        &["auth", "can-i", "list", "pods", &user],
    )
}
