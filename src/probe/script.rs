//! Joins the probe's files and its settings into one script.

use std::sync::LazyLock;
use std::time::Duration;

use super::{Probe, View};
use crate::model::{catalog, compatibility, environment, secrets};

/// A step that outlasts this is killed, so that a probe whose client has gone ends within ten seconds.
const LONGEST_STEP_SECONDS: u64 = 8;

const FILES: [&str; 7] = [
    include_str!("shell/base.sh"),
    include_str!("shell/secrets.sh"),
    include_str!("shell/libraries.sh"),
    include_str!("shell/host.sh"),
    include_str!("shell/processes.sh"),
    include_str!("shell/workload.sh"),
    include_str!("shell/main.sh"),
];

/// The same for every run. Without comments and indentation: bash reads a piped script one byte at a time.
pub static FUNCTIONS: LazyLock<String> = LazyLock::new(|| {
    let lines = FILES
        .iter()
        .flat_map(|file| file.lines())
        .map(str::trim_start);
    let code: Vec<&str> = lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    format!("{}\n{}\n", secret_functions(), code.join("\n"))
});

/// One run's settings, and the call of `main`. No child may read what follows on stdin.
pub fn call(probe: &Probe, deadline: Duration) -> String {
    let Probe {
        plan,
        view,
        nonce,
        has_devices,
    } = probe;
    let (place, scope, containers): (_, _, &[String]) = match view {
        View::Host => ("host", "processes", &[]),
        View::HostAnd(ids) => (
            "host",
            if ids.is_empty() { "none" } else { "containers" },
            ids,
        ),
        View::Container { .. } => ("container", "containers", &[]),
        View::Lookout => ("container", "none", &[]),
    };
    let is_id =
        |id: &&String| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let containers = lines(containers.iter().filter(is_id));
    let modules = lines(
        catalog::kernel::MODULES
            .iter()
            .copied()
            .chain(plan.names(crate::model::Family::Module)),
    );
    let sysctls = lines(plan.names(crate::model::Family::Sysctl).map(sysctl_path));
    let branches = lines(compatibility::driver_branches());
    let patience = (deadline.as_secs() / 2).clamp(1, LONGEST_STEP_SECONDS);
    let usual = environment::READ.iter().chain(environment::LAUNCH).copied();
    let wanted = usual
        .chain(plan.names(crate::model::Family::Variable))
        .collect::<Vec<_>>()
        .join("|");
    format!(
        "nonce={nonce} place={place} scope={scope} patience={patience} has_devices={has_devices} start_of_heading='\x01'\n\
         containers='{containers}' modules='{modules}' sysctls='{sysctls}' known_branches='{branches}'\n\
         is_wanted() {{ case $1 in ''|{wanted}) ;; *) return 1 ;; esac; }}\n\
         main </dev/null 2>/dev/null"
    )
}

pub fn sysctl_path(name: &str) -> String {
    format!("/proc/sys/{}", name.replace('.', "/"))
}

fn lines<S: AsRef<str>>(items: impl Iterator<Item = S>) -> String {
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
        edits.join(";").replace('\'', r"'\''"),
    )
}
