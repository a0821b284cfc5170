//! Joins the probe's files and its settings into one script.

use std::sync::LazyLock;
use std::time::Duration;

use super::step::Step;
use super::topics;
use super::view::View;
use crate::model::catalog::env;
use crate::model::{
    Family, ReadPlan, Topic, compatibility, counter_limits, environment, kernel_log, secrets,
};

/// Every file of the script, in order.
pub fn files() -> impl Iterator<Item = &'static str> {
    let shared = [
        include_str!("shell/base.sh"),
        include_str!("shell/deadline.sh"),
        include_str!("shell/mounts.sh"),
        include_str!("shell/secrets.sh"),
        include_str!("libraries.sh"),
    ];
    let of_topics = topics::TABLE
        .iter()
        .flat_map(|row| row.scripts.iter().copied());
    shared
        .into_iter()
        .chain(of_topics)
        .chain([include_str!("shell/main.sh")])
}

/// These files without comments or indentation, since bash reads a piped script one byte at a time.
pub fn bare_code(files: impl Iterator<Item = &'static str>) -> String {
    let code = files.flat_map(str::lines).map(str::trim_start);
    lines(code.filter(|line| !line.is_empty() && !line.starts_with('#')))
}

/// The same for every run.
pub static FUNCTIONS: LazyLock<String> = LazyLock::new(|| {
    let is_rank = name_test(
        "is_rank",
        env::RANKS
            .iter()
            .filter_map(|key| key.name_in(Family::Variable)),
    );
    let mut counters: Vec<&str> = counter_limits::all().iter().map(|it| it.file).collect();
    counters.dedup();
    let tables = format!(
        "log_fragments='{}' port_counters='{}' gpu_fields={}",
        kernel_log::fragments(),
        counters.join("\n"),
        topics::health::GPU_FIELDS.join(","),
    );
    format!(
        "{}\n{is_rank}\n{tables}\n{}\n",
        secret_functions(),
        bare_code(files())
    )
});

/// One run's settings, and the call of `main`. No child may read what follows on stdin.
pub fn call(
    plan: &ReadPlan,
    view: &View,
    nonce: &str,
    has_devices: bool,
    deadline: Duration,
) -> String {
    let (place, scope, containers): (_, _, &[String]) = match view {
        View::Host => ("host", "processes", &[]),
        View::HostAnd(ids) if ids.is_empty() => ("host", "none", &[]),
        View::HostAnd(ids) => ("host", "containers", ids),
        View::Container { .. } => ("container", "containers", &[]),
        View::Lookout => ("container", "none", &[]),
    };
    let is_id =
        |id: &&String| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let containers = lines(containers.iter().filter(is_id));
    let modules = lines(plan.modules());
    let sysctls = lines(plan.names(Family::Sysctl).map(topics::os::sysctl_path));
    let requests = inside_quotes(&topics::named::requests(plan, view).join("\n"));
    let branches = lines(compatibility::driver_branches());
    let newest_nccl = compatibility::newest_nccl_with_known_variables();
    let steps = lines(topics::by_step(&plan.topics).map(|(step, topics)| {
        let names: Vec<&str> = topics.into_iter().map(Topic::name).collect();
        format!(
            "{} {} {}",
            step.seconds(deadline),
            step.name(),
            names.join(" ")
        )
    }));
    let mount_seconds = Step::seconds_for_a_mount(deadline);
    let usual = environment::read_by_default();
    let is_wanted = name_test("is_wanted", usual.chain(plan.names(Family::Variable)));
    format!(
        "nonce={nonce} place={place} scope={scope} has_devices={has_devices} start_of_heading='\x01'\n\
         steps='{steps}' containers='{containers}' modules='{modules}' sysctls='{sysctls}' named='{requests}'\n\
         known_branches='{branches}' newest_nccl={newest_nccl} mount_seconds={mount_seconds}\n\
         {is_wanted}\n\
         main </dev/null 2>/dev/null"
    )
}

/// A shell function that succeeds for a name which fits one of these patterns.
fn name_test<'a>(function: &str, patterns: impl Iterator<Item = &'a str>) -> String {
    let patterns: Vec<&str> = patterns.collect();
    format!(
        "{function}() {{ case $1 in {}) ;; *) return 1 ;; esac; }}",
        patterns.join("|")
    )
}

pub fn lines<S: AsRef<str>>(items: impl Iterator<Item = S>) -> String {
    items
        .map(|item| item.as_ref().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

/// [`secrets::is_secret_name`] and [`secrets::masked`] in sh, made from the same tables.
pub fn secret_functions() -> String {
    let any_case = |text: &str| -> String {
        let letter = |c: char| {
            if c.is_ascii_uppercase() {
                format!("[{c}{}]", c.to_ascii_lowercase())
            } else {
                c.into()
            }
        };
        text.chars().map(letter).collect()
    };
    let names: Vec<String> = secrets::name_globs()
        .iter()
        .map(|glob| any_case(glob))
        .collect();
    let clues: Vec<String> = secrets::clues()
        .map(|clue| format!("*{}*", any_case(clue)))
        .collect();
    let edits: Vec<String> = secrets::masks()
        .iter()
        .map(|(pattern, replacement)| format!("s!{pattern}!{replacement}!gI"))
        .collect();
    format!(
        "is_secret() {{ case _$1_ in {}) ;; *) return 1 ;; esac; }}\n\
         may_hold_secret() {{ case $1 in {}) ;; *) return 1 ;; esac; }}\n\
         masks='{}'",
        names.join("|"),
        clues.join("|"),
        inside_quotes(&edits.join(";")),
    )
}

/// The text as it is written between a shell's single quotes.
pub(super) fn inside_quotes(text: &str) -> String {
    text.replace('\'', r"'\''")
}
