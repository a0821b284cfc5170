//! The goldens in `golden_configs/`, embedded in the binary.

use std::sync::{Arc, LazyLock};

use include_dir::{Dir, include_dir};

use super::layer::{Golden, SHIPPED, closest};
use super::parse;

pub static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/golden_configs");

pub fn all() -> &'static [Golden] {
    static ALL: LazyLock<Vec<Golden>> = LazyLock::new(|| {
        // A test proves that each of them parses.
        let parsed = FILES
            .files()
            .filter_map(|file| parse::parse(SHIPPED, file.contents_utf8()?.into(), &[]).ok());
        parsed
            .flat_map(|parsed| {
                let layer = Arc::new(parsed.layer);
                parsed
                    .machine_types
                    .into_iter()
                    .map(move |machine_type| Golden {
                        joined: Vec::new(),
                        machine_type,
                        layers: vec![layer.clone()],
                    })
            })
            .collect()
    });
    &ALL
}

pub fn shipped_for(machine_type: &str) -> Option<&'static Golden> {
    closest(all(), machine_type)
}
