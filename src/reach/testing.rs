//! A script for the tests of routes.

use super::script::{Script, contains};

/// Runs these commands between a start line and an end line.
pub struct Framed(pub &'static str);

impl Script for Framed {
    fn functions(&self) -> &'static str {
        "say() { echo \"$@\"; }\n"
    }

    fn call(&self, nonce: &str) -> String {
        format!("say {nonce} start; {}; say {nonce} end", self.0)
    }

    fn has_started(&self, nonce: &str, output: &[u8]) -> bool {
        contains(output, &format!("{nonce} start"))
    }

    fn end_marker(&self, nonce: &str) -> String {
        format!("{nonce} end\n")
    }

    fn max_bytes(&self) -> usize {
        1 << 20
    }
}
