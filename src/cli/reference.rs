//! `goldiff reference`: pages and schemas made from the code's own tables. A test keeps `docs/` and `assets/` equal to them.

use std::time::Duration;

use schemars::generate::SchemaSettings;

use crate::model::catalog::{self, Compare};
use crate::model::{ReadPlan, Scope, environment};
use crate::probe::{Probe, View};
use crate::report::json;
use crate::{golden, judge, tui};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Page {
    Facts,
    Rules,
    Keys,
    ReportSchema,
    GoldenSchema,
    /// The script that runs on a host
    HostProbe,
    /// The script that runs in a container
    ContainerProbe,
}

impl Page {
    pub fn render(self) -> String {
        match self {
            Self::Facts => facts(),
            Self::Rules => rules(),
            Self::Keys => {
                let keys = |binding: &tui::keys::Binding| {
                    format!("| `{}` | {} |", binding.keys.join("` `"), binding.help)
                };
                table(&["Keys", "What they do"], tui::keys::bindings().map(keys))
            }
            Self::ReportSchema => json::pretty(
                &SchemaSettings::draft2020_12()
                    .for_serialize()
                    .into_generator()
                    .into_root_schema_for::<crate::report::format1::Report>(),
            ),
            Self::GoldenSchema => json::pretty(&golden::schema::schema(&judge::check_ids())),
            Self::HostProbe => probe(View::Host),
            Self::ContainerProbe => probe(View::Container { devices: 0 }),
        }
    }
}

fn probe(view: View) -> String {
    let plan = ReadPlan::default();
    crate::audit::script(
        &Probe::new(&plan, view, "SECTION".into()),
        Duration::from_secs(30),
    )
    .whole()
}

fn table(header: &[&str], rows: impl Iterator<Item = String>) -> String {
    format!(
        "| {} |\n|{}\n{}\n",
        header.join(" | "),
        "---|".repeat(header.len()),
        rows.collect::<Vec<_>>().join("\n")
    )
}

fn listed(names: &[&str]) -> String {
    format!("`{}`", names.join("`, `"))
}

fn facts() -> String {
    let of = |scope: Scope| {
        let fixed = catalog::fixed_rows(scope).iter().map(|(key, spec)| {
            let compared = match spec.compare {
                Compare::Never => "no",
                Compare::Peers => "yes",
                Compare::Roughly => "within a tenth",
                Compare::MustMatch | Compare::WithinSlice => "must match",
            };
            let given = if spec.follows.is_empty() {
                String::new()
            } else {
                format!(
                    ", given {}",
                    listed(
                        &spec
                            .follows
                            .iter()
                            .map(|key| key.as_str())
                            .collect::<Vec<_>>()
                    )
                )
            };
            format!("| `{}` | {} | {compared}{given} |", key, spec.about)
        });
        let open = catalog::families(scope).iter().map(|family| {
            format!(
                "| `{}NAME` | {} | by name |",
                family.prefix(),
                catalog::family_row(*family, "").about
            )
        });
        table(
            &["Key", "Meaning", "Compared with peers"],
            fixed.chain(open),
        )
    };
    format!(
        "## Host\n\n{}\n## Workload\n\n{}\n## Read by default\n\n- Modules: {}\n- Python distributions: {}\n- Variables: {}\n- Variables that describe the launch: {}\n",
        of(Scope::Host),
        of(Scope::Workload),
        listed(catalog::kernel::MODULES),
        listed(catalog::python::READ),
        listed(environment::READ),
        listed(environment::LAUNCH),
    )
}

fn rules() -> String {
    let row = |rule: &judge::rules::Rule| {
        format!(
            "| `{}` | {} | {} | {} |",
            rule.id,
            rule.scope().name(),
            rule.fires,
            rule.why
        )
    };
    table(
        &["Rule", "Scope", "Fires when", "Why it matters"],
        judge::rules::all().map(row),
    )
}
