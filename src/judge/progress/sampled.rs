//! The rise of a rank's counts between its two samples.

use std::time::Duration;

use crate::model::inquiry::{Glance, Watched};

/// A rank with both of its samples.
#[derive(Clone, Copy)]
pub struct Sampled<'a> {
    pub watched: &'a Watched,
    pub earlier: &'a Glance,
    pub latest: &'a Glance,
}

impl<'a> Sampled<'a> {
    pub fn of(watched: &'a Watched) -> Option<Self> {
        let (earlier, latest) = watched.samples()?;
        Some(Self {
            watched,
            earlier,
            latest,
        })
    }

    pub fn interval(self) -> Duration {
        self.latest.at.saturating_sub(self.earlier.at)
    }

    pub fn rise(self, count: fn(&Glance) -> u64) -> u64 {
        count(self.latest).saturating_sub(count(self.earlier))
    }

    pub fn each_second(self, count: fn(&Glance) -> u64) -> u128 {
        u128::from(self.rise(count)) * 1000 / self.interval().as_millis().max(1)
    }
}
