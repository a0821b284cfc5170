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
    sites: Vec<&'a Site>,
    /// When the last round of samples ended.
    last_round: Instant,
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
            sites: with_ranks.collect(),
            last_round: Instant::now(),
            omissions: Omissions::default(),
        };
        sampler.round(inquiry).await;
        sampler
    }

    pub async fn finish(&mut self, inquiry: &mut Inquiry) {
        let (pause, rounds) = match self.question.settings.sample {
            Some(chosen) => (chosen, 1),
            None => (USUAL_SAMPLE, MOST_SAMPLES),
        };
        for _ in 0..rounds {
            if self.sites.is_empty() || inquiry.ranks.iter().all(|it| it.has_ended) {
                break;
            }
            sleep_until(self.last_round + pause).await;
            self.round(inquiry).await;
            if progress::of_samples(inquiry, &|name| self.question.node(name)) == Progress::Moving {
                break;
            }
        }
        inquiry
            .omissions
            .extend(std::mem::take(&mut self.omissions).lines());
    }

    async fn round(&mut self, inquiry: &mut Inquiry) {
        let mut errands = Vec::new();
        for site in &self.sites {
            errands.push((*site, activity::errand(&site.pids(), &site.ports)));
        }
        let mut answers = self.courier.run_all(errands, None);
        while let Some((site, outcome)) = answers.next().await {
            let glances = outcome.and_then(|it| {
                activity::parse(&it).ok_or_else(|| it.problem().unwrap_or_default())
            });
            match glances {
                Ok(mut glances) => {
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
                // A node that has stopped answering would cost its deadline in every round.
                Err(reason) => {
                    self.omissions.note("samples", site.node(), &reason);
                    self.sites.retain(|it| !std::ptr::eq(*it, site));
                }
            }
        }
        self.last_round = Instant::now();
    }
}
