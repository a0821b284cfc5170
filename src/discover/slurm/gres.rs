//! Slurm's lists of generic and trackable resources.

use std::sync::LazyLock;

use regex::Regex;

/// A MIG profile such as `1g.10gb`, alone or within a longer type. Some sites spell it `1g_10gb`.
static MIG_PROFILE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)\dg\.\d+gb|([:_-]|mig)\dg[_-]?\d+gb").ok());

/// Whether a GRES list counts slices of GPUs. A whole GPU's type may end in `gb` too.
pub fn has_mig_slices(list: &str) -> bool {
    MIG_PROFILE
        .as_ref()
        .is_some_and(|profile| profile.is_match(list))
}

/// The number of GPUs in a GRES or TRES list such as `gpu:h100:8(S:0-1),shard:20` or `cpu=4,gres/gpu=2`.
pub fn gpus_in(list: &str) -> u64 {
    // Commas and colons occur inside the parentheses too.
    let mut depth = 0;
    let plain: String = list
        .chars()
        .filter(|c| {
            let was_outside = depth == 0;
            depth += i32::from(*c == '(') - i32::from(*c == ')');
            was_outside && depth == 0
        })
        .collect();
    let entries = plain.split(',').map(|entry| {
        entry
            .trim_start_matches("gres")
            .trim_start_matches([':', '/'])
            .split([':', '='])
            .collect::<Vec<_>>()
    });
    let gpus: Vec<Vec<&str>> = entries.filter(|parts| parts[0] == "gpu").collect();
    let count = |parts: &Vec<&str>| {
        parts
            .last()
            .and_then(|count| count.parse().ok())
            .unwrap_or(1)
    };
    // A TRES list has the total and then each type.
    if plain.contains('=') {
        gpus.iter().map(count).max().unwrap_or(0)
    } else {
        gpus.iter().map(count).fold(0, u64::saturating_add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mig_profile_makes_a_type_a_slice() {
        for (list, is_sliced) in [
            ("gpu:1g.10gb:7", true),
            ("gpu:a100:3,gpu:nvidia_a100_3g.20gb:2(S:0)", true),
            ("gpu:h100_1g_10gb:7", true),
            ("gpu:nvidia_a100-pcie-40gb:2", false),
            ("gpu:a100_80gb:8(S:0-1)", false),
            ("gpu:a10g_24gb:4", false),
            ("gpu:t4g-16gb:1", false),
        ] {
            assert_eq!(has_mig_slices(list), is_sliced, "{list}");
        }
    }

    #[test]
    fn gres_lists_give_their_gpus() {
        for (list, gpus) in [
            ("gpu:4", 4),
            ("gpu:a100:8(S:0-1)", 8),
            (
                "gpu:a100:2(S:0,2),gpu:v100:no_consume:1,shard:8(-/5,5/5)",
                3,
            ),
            ("gres:gpu:2", 2),
            ("gres/gpu:h100:2", 2),
            ("gres/gpu", 1),
            ("cpu=4,gres/gpu=8,gres/gpu:h100=8", 8),
            ("gpu:0", 0),
            ("gpu:a:18446744073709551615,gpu:b:2", u64::MAX),
            ("gpumem:8", 0),
            ("(null)", 0),
        ] {
            assert_eq!(gpus_in(list), gpus, "{list}");
        }
    }
}
