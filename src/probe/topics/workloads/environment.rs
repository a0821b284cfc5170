//! A process's environment, with NCCL's conf files merged in as NCCL merges them.

use std::collections::BTreeMap;

use crate::model::catalog::workload;
use crate::model::{Fact, Facts, Family, ReadPlan, Version, environment};
use crate::probe::evidence::Evidence;
use crate::probe::part::Part;
use crate::probe::silences::Silence;

const SYSTEM_CONF: &str = "/etc/nccl.conf";
const ENVIRON: &str = "/proc/PID/environ";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Environment<'a> {
    variables: BTreeMap<&'a str, &'a str>,
    /// Variables that only say where to look, such as `HOME`. They are no facts.
    hints: BTreeMap<&'a str, &'a str>,
}

impl<'a> Environment<'a> {
    /// None for a process that has overwritten its environment with its title.
    pub fn parse(lines: &[&'a str]) -> Option<Self> {
        let mut parsed = Self::default();
        for line in lines {
            let (list, line) = match line.strip_prefix('!') {
                Some("overwritten") => return None,
                Some(hint) => (&mut parsed.hints, hint),
                None => (&mut parsed.variables, *line),
            };
            if let Some((name, value)) = line.split_once('=') {
                list.entry(name).or_insert(value);
            }
        }
        Some(parsed)
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.variables.get(name).or(self.hints.get(name)).copied()
    }

    /// The absolute folders in a variable such as `PATH`.
    pub fn folders(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let items = self.get(name).unwrap_or_default().split(':');
        items
            .filter(|path| path.starts_with('/'))
            .map(|path| path.trim_end_matches('/'))
    }

    /// The environment wins over the user's file, and that over the system's. In a file, the first
    /// line wins.
    pub fn facts(
        &self,
        group: Evidence,
        nccl: Option<&Version>,
        plan: &ReadPlan,
        is_prediction: bool,
    ) -> Facts {
        let mut merged: BTreeMap<&str, Fact> = self
            .variables
            .iter()
            .map(|(name, value)| (*name, setting(value, ENVIRON)))
            .collect();
        let usual = environment::read_by_default();
        let named = plan
            .names(Family::Variable)
            .filter(|name| !environment::is_read_by_default(name));
        let patterns: Vec<&str> = usual.chain(named).collect();
        let mut looked_for = Fact::present(patterns.join(","), ENVIRON).predicted_if(is_prediction);

        let user_conf = self.user_conf(group, nccl);
        for path in user_conf.as_deref().into_iter().chain([SYSTEM_CONF]) {
            if let Some(unreadable) = group.about(Part::UnreadableConf, path) {
                looked_for = match unreadable.lines.first() {
                    Some(mount) => Silence { mount }.fact(),
                    None => Fact::unknown(format!("{path} is not a regular file that may be read")),
                };
                break;
            }
            let Some(conf) = group.about(Part::Conf, path) else {
                continue;
            };
            for (name, value) in conf_settings(&conf.lines) {
                merged.entry(name).or_insert_with(|| setting(value, path));
            }
        }

        let variables = merged
            .into_iter()
            .map(|(name, fact)| (Family::Variable.key(name), fact.predicted_if(is_prediction)));
        let mut facts: Facts = variables.collect();
        facts.set(workload::COLLECTED_ENV, looked_for);
        // A variable that a golden names is listed even where it is not set.
        for key in plan
            .names(Family::Variable)
            .map(|name| Family::Variable.key(name))
        {
            let fact = facts.get(&key).clone();
            facts.set(key, fact);
        }
        facts
    }

    /// NCCL reads `NCCL_CONF_FILE` from 2.23 on, and prefers `HOME` to the password file from 2.30 on.
    fn user_conf(&self, group: Evidence, nccl: Option<&Version>) -> Option<String> {
        let is_at_least = |minor| nccl.is_none_or(|nccl| *nccl >= Version::of(&[2, minor]));
        if let Some(named) = self.get("NCCL_CONF_FILE")
            && !named.is_empty()
            && is_at_least(23)
        {
            return Some(named.into());
        }
        let in_passwd = group.first(Part::Home).map(|section| section.argument);
        let home = if is_at_least(30) {
            self.get("HOME").or(in_passwd)
        } else {
            in_passwd.or(self.get("HOME"))
        }?;
        Some(format!(
            "{}/.nccl.conf",
            home.strip_suffix('/').unwrap_or(home)
        ))
    }
}

/// The probe sends each newline of a value as `\x01`, and a lone `\x02` for a value that it could not mask.
fn setting(value: &str, source: &str) -> Fact {
    if value == "\x02" {
        return Fact::unknown("it may hold a secret, and there is no sed on the node to mask that");
    }
    Fact::present(value.replace('\x01', "\n"), source)
}

/// NCCL splits a line at its first `=`, and takes both sides as they are, quotes and spaces too.
pub fn conf_settings<'a>(lines: &[&'a str]) -> impl Iterator<Item = (&'a str, &'a str)> {
    let is_name = |name: &str| {
        !name.is_empty()
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    lines
        .iter()
        .filter_map(|line| line.split_once('='))
        .filter(move |(name, _)| is_name(name))
}

/// The literal settings of the profile, in one of these folders, that is closest to what the process has.
pub fn closest_profile(group: Evidence, folders: &[&str], facts: &Facts) -> Fact {
    const NAMES_ITS_POLICY: &str = "NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE";
    let own = |name: &str| facts.value(&Family::Variable.key(name));
    let base_name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let is_within_reach = |path: &str| {
        path.rsplit_once('/')
            .is_some_and(|(folder, _)| folders.contains(&folder))
    };
    let profiles = group
        .all(Part::Profile)
        .filter(|section| is_within_reach(section.argument))
        .map(|section| {
            // As in a shell, the last assignment wins.
            let settings = conf_settings(&section.lines)
                .map(|(name, value)| (name, value.trim_matches(['"', '\''])));
            (section.argument, settings.collect::<BTreeMap<_, _>>())
        });
    let closest = profiles.min_by_key(|(_, settings)| {
        let policy = settings.get(NAMES_ITS_POLICY).copied().map(base_name);
        let has_other_policy = policy != own(NAMES_ITS_POLICY).map(base_name);
        let differing = settings
            .iter()
            .filter(|(name, value)| own(name) != Some(**value));
        (has_other_policy, differing.count())
    });
    let Some((path, settings)) = closest else {
        return Fact::absent("the library search path");
    };
    let literal = settings
        .iter()
        .filter(|(_, value)| !value.contains(['$', '`', '(', '"', '\'']));
    let pairs: Vec<String> = literal
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    Fact::present(pairs.join(" "), path)
}
