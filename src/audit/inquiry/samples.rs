//! Samples each rank twice, or more often while nothing has moved.

use std::time::Duration;

use futures::StreamExt;
use tokio::time::{Instant, sleep_until};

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
    omissions: Omissions,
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
            omissions: Omissions::default(),
        };
        sampler.round(inquiry).await;
        sampler
    }

    /// The least time between two samples of a site.
    pub fn pause(&self) -> Duration {
        self.question.settings.sample.unwrap_or(USUAL_SAMPLE)
    }

    /// Takes the further samples, and returns how many.
    pub async fn finish(&mut self, inquiry: &mut Inquiry) -> usize {
        let most_rounds = match self.question.settings.sample {
            Some(_) => 1,
            None => MOST_SAMPLES,
        };
        let mut rounds = 0;
        while rounds < most_rounds {
            if self.sites.is_empty() || inquiry.ranks.iter().all(|it| it.has_ended) {
                break;
            }
            self.round(inquiry).await;
            rounds += 1;
            if progress::of_samples(inquiry, &|name| self.question.node(name)) == Progress::Moving {
                break;
            }
        }
        inquiry
            .omissions
            .extend(std::mem::take(&mut self.omissions).lines());
        rounds
    }

    async fn round(&mut self, inquiry: &mut Inquiry) {
        let courier = self.courier;
        let mut runs = Vec::new();
        for (site, due) in std::mem::take(&mut self.sites) {
            runs.push(async move {
                sleep_until(due).await;
                let errand = activity::errand(&site.pids(), &site.ports);
                (site, courier.run(site, errand).await)
            });
        }
        let mut answers = futures::stream::iter(runs).buffer_unordered(courier.reach.concurrency());
        while let Some((site, outcome)) = answers.next().await {
            let glances = outcome.and_then(|it| {
                activity::parse(&it).ok_or_else(|| it.problem().unwrap_or_default())
            });
            match glances {
                Ok(mut glances) => {
                    self.sites.push((site, Instant::now() + self.pause()));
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
                Err(reason) => self.omissions.note("samples", site.node(), &reason),
            }
        }
    }
}
