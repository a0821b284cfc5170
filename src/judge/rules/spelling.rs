//! Which of NCCL's variables a misspelt name stands for.

use crate::model::compatibility;

/// Closed plugins read more names than are published, so a name of theirs must be nearer to count
/// as a slip.
const PLUGIN_PREFIXES: &[&str] = &[
    "NCCL_FASTRAK_",
    "NCCL_GPUDIRECTTCPX_",
    "NCCL_SHIMNET_",
    "NCCL_GPUVIZ",
    "NCCL_PROFILER_",
    "NCCL_INSPECTOR_",
];
/// A name of this length may hold two slips.
const LONG_NAME: usize = 16;

/// Whether a name looks like one of NCCL's, and is not in our list of them.
pub fn may_be_meant_for_nccl(name: &str) -> bool {
    let starts_alike = name
        .get(..2)
        .is_some_and(|start| start.eq_ignore_ascii_case("NC"));
    starts_alike && !compatibility::nccl_variables().contains(name)
}

pub fn near_miss(name: &str) -> Option<&'static str> {
    if !may_be_meant_for_nccl(name) {
        return None;
    }
    let typed = name.to_ascii_uppercase();
    let is_plugin_s = PLUGIN_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix));
    let allowed = if name.len() >= LONG_NAME && !is_plugin_s {
        2
    } else {
        1
    };
    let known = compatibility::nccl_variables().iter();
    let (distance, real) = known
        .filter(|real| real.len().abs_diff(typed.len()) <= allowed)
        .map(|real| (strsim::osa_distance(&typed, real), *real))
        .min()?;
    (distance <= allowed && !replaces_a_word(&typed, real)).then_some(real)
}

/// Two edits that replace a whole short word, as `IB` by `RO`, make another name rather than a slip.
fn replaces_a_word(typed: &str, real: &str) -> bool {
    let mut words = typed.split('_').zip(real.split('_'));
    typed.split('_').count() == real.split('_').count()
        && words.any(|(typed, real)| real.len() <= 3 && strsim::osa_distance(typed, real) > 1)
}

#[cfg(test)]
mod tests {
    use super::near_miss;

    #[test]
    fn slips_are_named_and_other_unknown_names_are_left_alone() {
        for (typed, meant) in [
            ("NCCL_SOCKET_IFNAMES", "NCCL_SOCKET_IFNAME"),
            ("NCCL_IB_DISABEL", "NCCL_IB_DISABLE"),
            ("NCCL_BUFSIZE", "NCCL_BUFFSIZE"),
            ("NCLL_DEBUG", "NCCL_DEBUG"),
            ("nccl_debug", "NCCL_DEBUG"),
            ("NCCL_FASTRAK_IFNAMES", "NCCL_FASTRAK_IFNAME"),
        ] {
            assert_eq!(near_miss(typed), Some(meant));
        }
        for name in [
            "NCCL_IB_TC",
            "NCCL_VERSION",
            "NCCL_MY_TEAM_FLAG",
            "NCCL_FASTRAK_DATA_TRANSFER_TIMEOUT_MS",
            "NCCL_RO_DISABLE_X",
        ] {
            assert_eq!(near_miss(name), None, "{name}");
        }
    }
}
