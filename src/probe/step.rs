//! The steps of the probe. Each has a deadline of its own, so a hang costs only its topics.

use std::time::Duration;

/// In the order that they run, the safest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Kernel,
    Software,
    Named,
    Driver,
}

impl Step {
    pub const ALL: [Self; 4] = [Self::Kernel, Self::Software, Self::Named, Self::Driver];
    pub const DRIVER_SECONDS: u64 = 5;
    /// Idle GPUs without persistence mode have been reported to take half of this.
    const LONGEST_DRIVER_SECONDS: u64 = 60;
    /// The driver gets what a deadline has beyond this, which is left for the login and the other steps.
    const SECONDS_BEFORE_DRIVER: u64 = 25;
    /// A step that outlasts this is killed, so that a probe whose client has gone ends within ten seconds.
    const LONGEST_SECONDS: u64 = 8;

    /// As the script's output names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Software => "software",
            Self::Named => "named",
            Self::Driver => "driver",
        }
    }

    /// Its share of the deadline of the whole read.
    pub fn seconds(self, deadline: Duration) -> u64 {
        match self {
            Self::Kernel | Self::Software | Self::Named => {
                (deadline.as_secs() / 2).clamp(1, Self::LONGEST_SECONDS)
            }
            Self::Driver => {
                let left = deadline
                    .as_secs()
                    .saturating_sub(Self::SECONDS_BEFORE_DRIVER);
                left.clamp(Self::DRIVER_SECONDS, Self::LONGEST_DRIVER_SECONDS)
            }
        }
    }

    /// How long a remote mount may take to answer. After one that does not, each has a second.
    pub fn seconds_for_a_mount(deadline: Duration) -> u64 {
        Self::Software.seconds(deadline).div_ceil(3)
    }

    /// What a user lacks when it does not finish. A driver that hangs is no gap, but a finding.
    pub fn loses(self) -> Option<&'static str> {
        match self {
            Self::Kernel => Some("kernel files"),
            Self::Software => Some("libraries and processes"),
            Self::Named => Some("a named file, package or service"),
            Self::Driver => None,
        }
    }
}
