//! `goldiff reference`: pages and schemas made from the code's own tables. A test keeps `docs/` and
//! `assets/` equal to them.

use std::time::Duration;

use schemars::generate::SchemaSettings;

use crate::audit::ProbeScript;
use crate::model::catalog::{self, Compare, Row};
use crate::model::{Family, Key, ReadPlan, Scope, environment};
use crate::probe::View;
use crate::report::{format1, json};
use crate::{golden, judge, reach, tui};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum ReferencePage {
    Facts,
    Rules,
    Keys,
    ReportSchema,
    GoldenSchema,
    /// The script that runs on a host
    HostProbe,
    /// The script that runs in a container
    ContainerProbe,
    /// The Kubernetes role that lists nodes, pods and jobs
    RbacReader,
    /// The role that adds pod exec
    RbacExec,
    /// The role for one namespace
    RbacNamespace,
    /// The role for --via debug-pod
    RbacDebugPod,
}

impl ReferencePage {
    pub fn render(self) -> String {
        match self {
            Self::Facts => facts(),
            Self::Rules => rules(),
            Self::Keys => keys(),
            Self::ReportSchema => report_schema(),
            Self::GoldenSchema => json::pretty(&golden::schema::schema(&judge::check_ids())),
            Self::RbacReader => include_str!("../../assets/rbac/reader.yaml").into(),
            Self::RbacExec => include_str!("../../assets/rbac/exec.yaml").into(),
            Self::RbacNamespace => include_str!("../../assets/rbac/namespace.yaml").into(),
            Self::RbacDebugPod => include_str!("../../assets/rbac/debug-pod.yaml").into(),
            Self::HostProbe => probe(View::Host),
            Self::ContainerProbe => probe(View::Container { devices: 0 }),
        }
    }
}

fn facts() -> String {
    let header = ["Key", "Meaning", "Compared with peers"];
    let host = table(&header, facts_of(Scope::Host));
    let device = table(&header, catalog::device::ROWS.iter().map(fixed_fact));
    let workload = table(&header, facts_of(Scope::Workload));
    let modules = listed(catalog::kernel::MODULES);
    let distributions = listed(catalog::python::READ);
    let variables = listed(environment::READ);
    let launch = listed(environment::LAUNCH);
    let excused = environment::NEVER_COMPARED
        .iter()
        .map(|(reason, names)| format!("| {reason} | {} |", listed(names)));
    let excused = table(&["Reason", "Variables"], excused);
    format!(
        "## Host\n\n{host}\n\
         ## Device\n\n{device}\n\
         ## Workload\n\n{workload}\n\
         ## Read by default\n\n\
         - Modules: {modules}\n\
         - Python distributions: {distributions}\n\
         - Variables: {variables}\n\
         - Variables that describe the launch: {launch}\n\n\
         ## Variables that are never compared\n\n\
         These, the variables that describe the launch, and those that Kubernetes sets for each Service. \
         A golden can still test them.\n\n{excused}"
    )
}

fn facts_of(scope: Scope) -> impl Iterator<Item = String> {
    let families = catalog::families(scope).iter().map(|family| {
        let about = catalog::family_row(*family, "").about;
        let member = if family.has_paths() { "PATH" } else { "NAME" };
        let compared = if *family == Family::Label {
            "no"
        } else {
            "by name"
        };
        format!("| `{}{member}` | {about} | {compared} |", family.prefix())
    });
    let fixed = catalog::fixed_rows(scope).iter().map(fixed_fact);
    fixed.chain(families)
}

fn fixed_fact((key, row): &(&Key, Row)) -> String {
    let compared = match row.compare {
        Compare::Never => "no",
        Compare::Peers => "yes",
        Compare::Roughly => "within a tenth",
        Compare::MustMatch | Compare::WithinSlice => "must match",
    };
    let follows: Vec<&str> = row.follows.iter().map(|key| key.as_str()).collect();
    let given = if follows.is_empty() {
        String::new()
    } else {
        format!(", given {}", listed(&follows))
    };
    format!("| `{key}` | {} | {compared}{given} |", row.about)
}

fn rules() -> String {
    let rows = judge::rules::all().map(|rule| {
        let scope = rule.scope().name();
        format!(
            "| `{}` | {scope} | {} | {} |",
            rule.id, rule.fires, rule.why
        )
    });
    table(&["Rule", "Scope", "Fires when", "Why it matters"], rows)
}

fn keys() -> String {
    let rows = tui::keys::bindings()
        .map(|binding| format!("| `{}` | {} |", binding.keys.join("` `"), binding.help));
    table(&["Keys", "What they do"], rows)
}

fn report_schema() -> String {
    let schema = SchemaSettings::draft2020_12()
        .for_serialize()
        .into_generator()
        .into_root_schema_for::<format1::Report>();
    json::pretty(&schema)
}

fn probe(view: View) -> String {
    let script = ProbeScript {
        plan: &ReadPlan::default(),
        view,
        has_devices: true,
        timeout: Duration::from_secs(30),
    };
    reach::whole_text(&script, "SECTION")
}

fn table(header: &[&str], rows: impl Iterator<Item = String>) -> String {
    let rule = "---|".repeat(header.len());
    let rows: Vec<String> = rows.collect();
    format!("| {} |\n|{rule}\n{}\n", header.join(" | "), rows.join("\n"))
}

fn listed(names: &[&str]) -> String {
    format!("`{}`", names.join("`, `"))
}
