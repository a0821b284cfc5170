//! When two spellings name one machine type.

/// Whether `actual` is `wanted`, in any letter case, or a variant such as `a4x-highgpu-4g-nolssd` or
/// `ml.p5.48xlarge`.
pub fn matches(wanted: &str, actual: &str) -> bool {
    is_or_extends(wanted, actual) || is_or_extends(wanted, hardware(actual))
}

/// `SageMaker` puts `ml.` before the name of the EC2 type that it runs on.
fn hardware(name: &str) -> &str {
    match name.split_once('.') {
        Some((prefix, rest)) if prefix.eq_ignore_ascii_case("ml") => rest,
        _ => name,
    }
}

fn is_or_extends(wanted: &str, actual: &str) -> bool {
    let Some((base, suffix)) = actual.split_at_checked(wanted.len()) else {
        return false;
    };
    // A whole type name ends in its size, so `a3` and `a3-megagpu` have no variants.
    let is_whole = wanted
        .rsplit_once('-')
        .is_some_and(|(_, size)| size.starts_with(|c: char| c.is_ascii_digit()));
    base.eq_ignore_ascii_case(wanted)
        && (suffix.is_empty() || (is_whole && suffix.starts_with('-')))
}

/// Whether a cloud's type name is of a family that always has GPUs or TPUs.
pub fn has_accelerators(name: &str) -> bool {
    const FAMILIES: &[&str] = &[
        "a2-",
        "a3-",
        "a4-",
        "a4x-",
        "g2-",
        "g4-",
        "ct4p-",
        "ct5l",
        "ct5p-",
        "ct6e-",
        "tpu7x-",
        "p3.",
        "p3dn.",
        "p4d",
        "p5.",
        "p5e",
        "p6-",
        "p6e-",
        "g4dn.",
        "g5.",
        "g6.",
        "g6e.",
        "standard_nc",
        "standard_nd",
    ];
    let name = hardware(name).to_ascii_lowercase();
    FAMILIES.iter().any(|family| name.starts_with(family))
}

#[cfg(test)]
mod tests {
    use super::{has_accelerators, matches};

    #[test]
    fn a_sagemaker_type_is_a_variant_of_its_ec2_type() {
        assert!(matches("p5.48xlarge", "ml.p5.48xlarge"));
        assert!(matches("ml.p5.48xlarge", "ml.p5.48xlarge"));
        assert!(!matches("ml.p5.48xlarge", "p5.48xlarge"));
        assert!(!matches("p5.48xlarge", "ml.p5en.48xlarge"));
        assert!(has_accelerators("ml.p5.48xlarge") && !has_accelerators("ml.m5.xlarge"));
    }

    #[test]
    fn case_and_variants_match_and_other_sizes_do_not() {
        assert!(matches("Standard_ND96asr_v4", "standard_nd96asr_v4"));
        assert!(matches("a4x-highgpu-4g", "a4x-highgpu-4g-nolssd"));
        assert!(!matches("a3", "a3-megagpu-8g"));
        assert!(!matches("a3-megagpu", "a3-megagpu-8g"));
        assert!(!matches("a2-highgpu-1", "a2-highgpu-16g"));
    }
}
