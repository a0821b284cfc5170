//! The probe, as a script that a route can carry.

use std::time::Duration;

use crate::model::{Failure, ReadPlan, Reading};
use crate::probe::{self, Probe, View};
use crate::reach::{Output, Script};

pub struct ProbeScript<'a> {
    pub plan: &'a ReadPlan,
    pub view: View,
    /// Whether the probe may open the GPUs where it runs.
    pub has_devices: bool,
    /// The time that the probe's steps share.
    pub timeout: Duration,
}

impl ProbeScript<'_> {
    fn probe(&self, nonce: &str) -> Probe<'_> {
        let probe = Probe::new(self.plan, self.view.clone(), nonce.into());
        if self.has_devices {
            probe
        } else {
            probe.without_devices()
        }
    }

    pub fn interpret(&self, output: &Output) -> Reading {
        let cut_short = output.cut_short.as_ref();
        let cut_short = cut_short.map(|failure| failure.what.as_str());
        let mut reading = self
            .probe(&output.nonce)
            .interpret(&output.bytes, cut_short);
        reading.without_root = output.without_root.as_ref().map(Failure::in_full);
        reading
    }
}

impl Script for ProbeScript<'_> {
    fn functions(&self) -> &str {
        &probe::FUNCTIONS
    }

    fn call(&self, nonce: &str) -> String {
        self.probe(nonce).call(self.timeout)
    }

    fn has_started(&self, nonce: &str, output: &[u8]) -> bool {
        probe::has_started(nonce, output)
    }

    fn end_marker(&self, nonce: &str) -> String {
        probe::end_marker(nonce)
    }

    fn max_bytes(&self) -> usize {
        probe::MAX_BYTES
    }
}
