//! How long a node is left alone after a login that failed.

use std::time::Duration;

use tokio::time::Instant;

use crate::model::{Failure, FailureKind};

/// A host key may be put on file, or an account let in, at any time. But sshd counts connections
/// that end before a login, so the rest doubles with each of them, within these bounds.
const SHORTEST_REST: Duration = Duration::from_secs(20);
const LONGEST_REST: Duration = Duration::from_mins(10);

pub struct Refusal {
    pub failure: Failure,
    at: Instant,
    /// None is for good.
    rest: Option<Duration>,
}

impl Refusal {
    /// None for a failure after which the next read may simply try again.
    pub fn of(failure: &Failure, earlier: Option<&Self>) -> Option<Self> {
        let rest = match failure.kind {
            FailureKind::Refused | FailureKind::RefusedHere => None,
            FailureKind::UnknownHostKey | FailureKind::TurnedAway => {
                let last_rest = earlier.and_then(|it| it.rest).unwrap_or_default();
                Some((last_rest * 2).clamp(SHORTEST_REST, LONGEST_REST))
            }
            _ => return None,
        };
        Some(Self {
            failure: failure.clone(),
            at: Instant::now(),
            rest,
        })
    }

    pub fn stands(&self) -> bool {
        self.rest.is_none_or(|rest| self.at.elapsed() < rest)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_login_that_is_turned_away_rests_ever_longer_and_a_refused_key_for_good() {
        let refusal = |kind, earlier| Refusal::of(&Failure::new(kind, "ssh: no"), earlier);
        let first = refusal(FailureKind::TurnedAway, None).unwrap();
        let second = refusal(FailureKind::TurnedAway, Some(&first)).unwrap();
        let of_key = refusal(FailureKind::Refused, None).unwrap();
        let standing = || [&first, &second, &of_key].map(Refusal::stands);
        assert_eq!(standing(), [true, true, true]);
        sleep(SHORTEST_REST).await;
        assert_eq!(standing(), [false, true, true]);
        sleep(LONGEST_REST).await;
        assert_eq!(standing(), [false, false, true]);
        assert!(refusal(FailureKind::Unreachable, None).is_none());
    }
}
