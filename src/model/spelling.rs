//! What a variable's value means, however it is spelt.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use super::{Family, Key, environment, roll_up};

/// One text for all the ways to spell a value. None is absent, or as good as absent.
pub type Meaning<'a> = Option<Cow<'a, str>>;

/// NCCL's guide gives each of the first four the default 0, and CUDA's the last.
const OFF_BY_DEFAULT: &[&str] = &[
    "NCCL_IB_DISABLE",
    "NCCL_P2P_DISABLE",
    "NCCL_SHM_DISABLE",
    "NCCL_COLLNET_ENABLE",
    "CUDA_LAUNCH_BLOCKING",
];

/// NCCL also takes each of these distances by its number in this list.
const DISTANCES: [&str; 5] = ["LOC", "PIX", "PXB", "PHB", "SYS"];

/// A profiler puts paths with these parts into the loader's lists of the rank that it traces.
const OF_PROFILERS: &[&str] = &[
    "nsight-systems",
    "nsight-compute",
    "NsightSystems",
    "libToolsInjection",
    "libLinuxKeyboardInterceptorProxy",
    "librocprof",
    "libroctracer",
];

pub fn meaning<'a>(key: &Key, value: Option<&'a str>) -> Meaning<'a> {
    let value = value?;
    let Some(name) = key.name_in(Family::Variable) else {
        return Some(value.into());
    };
    if roll_up::values_of_ranks(value).nth(1).is_none() {
        return of_variable(name, value);
    }
    // A workload's value joins those of its ranks, which may all mean the same.
    let of_ranks = roll_up::values_of_ranks(value).map(|own| of_variable(name, own?));
    let mut distinct: BTreeSet<Meaning> = of_ranks.collect();
    if distinct.len() == 1 {
        distinct.pop_first()?
    } else {
        Some(value.into())
    }
}

fn of_variable<'a>(name: &str, value: &'a str) -> Meaning<'a> {
    match name {
        _ if value == "0" && OFF_BY_DEFAULT.contains(&name) => None,
        _ if environment::links_a_service(name, value) => None,
        "NCCL_PROTO" | "NCCL_ALGO" if !value.contains(['^', ';', ':']) => {
            Some(in_any_order(&value.to_lowercase()).into())
        }
        "NCCL_IB_HCA" => {
            let list = value.trim_start_matches(['^', '=']);
            let mode = &value[..value.len() - list.len()];
            Some(format!("{mode}{}", in_any_order(list)).into())
        }
        "NCCL_NET" => Some(value.to_lowercase().into()),
        "NCCL_P2P_LEVEL" | "NCCL_NET_GDR_LEVEL" => {
            let number = value.parse::<usize>().ok();
            let named = number.and_then(|number| DISTANCES.get(number).copied());
            Some(named.unwrap_or(value).into())
        }
        // `INFO` only logs. `DETAIL` adds a collective of its own before each of the program's.
        "TORCH_DISTRIBUTED_DEBUG" => match value.to_uppercase().as_str() {
            "OFF" | "INFO" => None,
            level => Some(level.to_owned().into()),
        },
        "XLA_FLAGS" | "LIBTPU_INIT_ARGS" => flags(value),
        "LD_LIBRARY_PATH" => search_list(value.split(':')),
        "LD_PRELOAD" => search_list(value.split([':', ' '])),
        "PYTORCH_CUDA_ALLOC_CONF" | "PYTORCH_ALLOC_CONF" if !value.contains('[') => {
            Some(in_any_order(&value.replace(' ', "")).into())
        }
        _ if name.starts_with("NCCL_")
            && let Some(number) = nccl_number(value) =>
        {
            Some(number.to_string().into())
        }
        // PyTorch's switches for NCCL take these words, while its others take only digits.
        _ if name.starts_with("JAX_") || name.starts_with("TORCH_NCCL_") => {
            Some(without_random_names(switch(value)))
        }
        _ => Some(without_random_names(value)),
    }
}

/// A UUID, or a name from `mktemp` or Python's `tempfile`, is new in each process.
#[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
fn without_random_names(value: &str) -> Cow<'_, str> {
    static RANDOM: LazyLock<Regex> = LazyLock::new(|| {
        let uuid = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
        let temporary = r"\btmp(\.[0-9A-Za-z]{10}|[0-9a-z_]{8})\b";
        Regex::new(&format!("{uuid}|{temporary}")).unwrap()
    });
    if value.contains('/') {
        RANDOM.replace_all(value, "*")
    } else {
        value.into()
    }
}

fn in_any_order(list: &str) -> String {
    let items: BTreeSet<&str> = list.split(',').collect();
    Vec::from_iter(items).join(",")
}

/// A number as NCCL reads it, with `strtoll` in base 0. None where that would leave a part unread.
pub fn nccl_number(text: &str) -> Option<i64> {
    let text = text.trim();
    let (sign, digits) = match text.strip_prefix('-') {
        Some(digits) => (-1, digits),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let (radix, digits) = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => (16, digits),
        None if digits.starts_with('0') => (8, digits),
        None => (10, digits),
    };
    if !digits.chars().all(|digit| digit.is_digit(radix)) {
        return None;
    }
    Some(sign * i64::from_str_radix(digits, radix).ok()?)
}

fn switch(value: &str) -> &str {
    let is_any = |words: [&str; 3]| words.iter().any(|word| value.eq_ignore_ascii_case(word));
    if is_any(["true", "yes", "on"]) {
        "1"
    } else if is_any(["false", "no", "off"]) {
        "0"
    } else {
        value
    }
}

/// The order of flags means nothing, the last of a name wins, and a dump changes no program.
fn flags(value: &str) -> Meaning<'_> {
    let mut by_name = BTreeMap::new();
    for word in value.split_whitespace() {
        if !word.starts_with("--") {
            // A quoted value or a file of flags cannot be taken apart safely.
            return Some(value.into());
        }
        let (name, setting) = word.split_once('=').unwrap_or((word, "true"));
        let setting = match setting {
            "True" => "true",
            "False" => "false",
            other => other,
        };
        if !name.starts_with("--xla_dump_") {
            by_name.insert(name, format!("{name}={}", without_random_names(setting)));
        }
    }
    joined(&by_name.into_values().collect::<Vec<_>>(), " ")
}

/// The loader takes the first match, so a repeated entry changes nothing.
fn search_list<'v, 'a>(entries: impl Iterator<Item = &'v str>) -> Meaning<'a> {
    let mut seen = BTreeSet::new();
    let mut kept = Vec::new();
    for entry in entries.map(|entry| entry.trim_end_matches('/')) {
        let is_of_profiler = OF_PROFILERS.iter().any(|part| entry.contains(part));
        if !entry.is_empty() && !is_of_profiler && seen.insert(entry) {
            kept.push(entry.to_owned());
        }
    }
    joined(&kept, ":")
}

fn joined<'a>(items: &[String], separator: &str) -> Meaning<'a> {
    if items.is_empty() {
        None
    } else {
        Some(items.join(separator).into())
    }
}
