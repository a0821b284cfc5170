//! When to ask what a service account may do. Each question is a line in the cluster's audit log.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use tokio::time::Instant;

use super::feed::ObjectName;
use crate::model::Permission;

const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);

struct Review {
    /// None while a question is open, and once the rights are granted.
    due: Option<Instant>,
    pause: Duration,
}

/// By namespace and service account.
#[derive(Default)]
pub struct Reviews {
    /// The accounts of the JAX jobs that have not ended.
    pub wanted: BTreeSet<ObjectName>,
    asked: HashMap<ObjectName, Review>,
}

impl Reviews {
    /// The accounts to ask about now. The caller has to ask.
    pub fn take_due(&mut self) -> Vec<ObjectName> {
        let now = Instant::now();
        let mut due = Vec::new();
        for account in &self.wanted {
            let review = self.asked.entry(account.clone()).or_insert(Review {
                due: Some(now),
                pause: FIRST_PAUSE,
            });
            if review.due.take_if(|due| *due <= now).is_some() {
                due.push(account.clone());
            }
        }
        due
    }

    /// Someone may be applying the fix for a missing right, but that grows less likely with time.
    pub fn note(&mut self, account: &ObjectName, answer: &Permission) {
        let Some(review) = self.asked.get_mut(account) else {
            return;
        };
        match answer {
            Permission::Granted => {}
            Permission::Unanswered(_) => review.due = Some(Instant::now() + FIRST_PAUSE),
            _ => {
                review.due = Some(Instant::now() + review.pause);
                review.pause = LONGEST_PAUSE.min(review.pause * 2);
            }
        }
    }
}

/// A question that fails does not take back an earlier answer.
pub fn replaces(answer: &Permission, earlier: Option<&Permission>) -> bool {
    let is_answer = |it: &Permission| matches!(it, Permission::Granted | Permission::Lacks(_));
    is_answer(answer) || !earlier.is_some_and(is_answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which an account is asked about, in five minutes of this answer.
    async fn questions(answer: &Permission) -> Vec<u64> {
        let account = ("ns".to_owned(), "default".to_owned());
        let mut reviews = Reviews::default();
        reviews.wanted.insert(account.clone());
        let mut seconds = Vec::new();
        for second in 0..300 {
            if !reviews.take_due().is_empty() {
                seconds.push(second);
                reviews.note(&account, answer);
            }
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        seconds
    }

    #[tokio::test(start_paused = true)]
    async fn a_grant_is_asked_about_once_a_lack_ever_more_rarely_and_a_failure_until_it_is_answered()
     {
        assert_eq!(questions(&Permission::Granted).await, [0]);
        assert_eq!(
            questions(&Permission::Lacks(Vec::new())).await,
            [0, 10, 30, 70, 150]
        );
        assert_eq!(
            questions(&Permission::Unanswered("down".into()))
                .await
                .len(),
            30
        );
    }

    #[test]
    fn an_outage_does_not_take_back_a_missing_right_but_a_grant_does() {
        let lacks = Permission::Lacks(vec!["list pods".into()]);
        let outage = Permission::Unanswered("down".into());
        assert!(!replaces(&outage, Some(&lacks)) && !replaces(&Permission::Unknown, Some(&lacks)));
        assert!(replaces(&Permission::Granted, Some(&lacks)) && replaces(&lacks, Some(&outage)));
        assert!(replaces(&outage, None));
    }
}
