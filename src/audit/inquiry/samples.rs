//! Samples each rank twice, or more often while nothing has moved.

use std::time::Duration;

use futures::StreamExt;
use tokio::time::{Instant, sleep, sleep_until};

use super::question::Question;
use super::sites::{Courier, Omissions, Site};
use crate::judge::progress;
use crate::model::{Inquiry, Progress};
use crate::probe::inquiry::activity;

pub const USUAL_SAMPLE: Duration = Duration::from_secs(2);
/// A slow step looks like a hang for as long as it takes. This many samples outlast one of ten seconds.
const MOST_SAMPLES: usize = 6;

pub struct Sampler<'a> {
    courier: Courier<'a>,
    question: &'a Question,
    /// Each with the time at which its next sample is due, the earliest first.
    sites: Vec<(&'a Site, Instant)>,
    rounds_left: usize,
}

impl<'a> Sampler<'a> {
    /// Takes the first sample.
    pub async fn begin(
        courier: Courier<'a>,
        question: &'a Question,
        sites: &'a [Site],
        inquiry: &mut Inquiry,
    ) -> Self {
        let with_ranks = sites
            .iter()
            .filter(|it| !it.is_spare && !it.ranks.is_empty());
        let mut sampler = Self {
            courier,
            question,
            sites: with_ranks.map(|site| (site, Instant::now())).collect(),
            rounds_left: match question.settings.sample {
                Some(_) => 1,
                None => MOST_SAMPLES,
            },
        };
        sampler.round(inquiry).await;
        sampler
    }

    /// The time between two samples of a site.
    pub fn pause(&self) -> Duration {
        self.question.settings.sample.unwrap_or(USUAL_SAMPLE)
    }

    pub fn goes_on(&self, inquiry: &Inquiry) -> bool {
        let has_ranks = !self.sites.is_empty() && !inquiry.ranks.iter().all(|it| it.has_ended);
        has_ranks && self.rounds_left > 0
    }

    pub fn has_one_round_left(&self) -> bool {
        self.rounds_left == 1
    }

    /// Returns when no more than the usual pause is left before the next round.
    pub async fn until_nearly_due(&self) {
        if let Some((_, due)) = self.sites.first() {
            let left = due.saturating_duration_since(Instant::now());
            sleep(left.saturating_sub(USUAL_SAMPLE)).await;
        }
    }

    /// Samples each site when it is due. A job that has moved needs no further round.
    pub async fn sample_again(&mut self, inquiry: &mut Inquiry) {
        self.round(inquiry).await;
        self.rounds_left -= 1;
        if progress::of_samples(inquiry, &|name| self.question.node(name)) == Progress::Moving {
            self.rounds_left = 0;
        }
    }

    async fn round(&mut self, inquiry: &mut Inquiry) {
        let courier = self.courier;
        let mut omissions = Omissions::default();
        let mut runs = Vec::new();
        for (site, due) in std::mem::take(&mut self.sites) {
            runs.push(async move {
                sleep_until(due).await;
                let asked = Instant::now();
                let errand = activity::errand(&site.pids(), &site.ports);
                (site, asked, courier.run(site, errand).await)
            });
        }
        let mut answers = futures::stream::iter(runs).buffer_unordered(courier.reach.concurrency());
        while let Some((site, asked, outcome)) = answers.next().await {
            let glances = outcome.and_then(|it| {
                activity::parse(&it).ok_or_else(|| it.problem().unwrap_or_default())
            });
            match glances {
                Ok(mut glances) => {
                    // After a slow login the sample was taken late, and the next must not follow at once.
                    let soonest = Instant::now() + self.pause() * 3 / 4;
                    self.sites.push((site, soonest.max(asked + self.pause())));
                    for rank in &site.ranks {
                        let watched = &mut inquiry.ranks[rank.index];
                        match glances.remove(&rank.pid) {
                            Some(first) if watched.earlier.is_none() => {
                                watched.earlier = Some(first);
                            }
                            Some(glance) => watched.latest = Some(glance),
                            None => watched.has_ended = true,
                        }
                    }
                }
                // It is not asked again, since it would cost its deadline in every round.
                Err(reason) => omissions.note("samples", site.node(), &reason),
            }
        }
        inquiry.omissions.extend(omissions.lines());
        self.sites.sort_by_key(|(_, due)| *due);
    }
}
