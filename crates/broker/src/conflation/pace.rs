use std::num::NonZeroU8;
use std::time::Duration;

use topicmesh_mqtt::Violation;
use topicmesh_resource::{LONGEST_CONFLATION, Span};

/// From 10 ms on, each power of ten has the steps 10, 11 .. 39, 40, 45 .. 95.
const FINE_STEPS: u64 = 30;
const STEPS: u64 = FINE_STEPS + 12;

/// The least time between two deliveries of a topic. It is one byte, so that it adds nothing to
/// the size of a subscription in the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pace(pub NonZeroU8);

impl Pace {
    /// The quickest that is no quicker than `time`.
    pub fn at_least(time: Duration) -> Self {
        let mut all = (1..u8::MAX).filter_map(NonZeroU8::new).map(Self);
        all.find(|pace| pace.time() >= time)
            .unwrap_or(Self(NonZeroU8::MAX))
    }

    /// Reads a time with a unit, or a number of milliseconds.
    pub fn parse(text: &str) -> Result<Self, Violation> {
        let time = text.parse().map(Duration::from_millis).ok();
        time.or_else(|| text.parse().ok().map(|Span(time)| time))
            .filter(|&time| time <= LONGEST_CONFLATION)
            .map(Self::at_least)
            .ok_or(Violation::Property(
                "topicmesh-conflate must be a time from 0 to 1h, such as 100ms",
            ))
    }

    pub fn time(self) -> Duration {
        let code = u64::from(self.0.get() - 1);
        let Some(step) = code.checked_sub(10) else {
            return Duration::from_millis(code);
        };
        let digits = match step % STEPS {
            fine @ ..FINE_STEPS => 10 + fine,
            coarse => 40 + 5 * (coarse - FINE_STEPS),
        };
        Duration::from_millis(digits * 10_u64.pow((step / STEPS) as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_times_are_exact_and_others_a_little_longer() {
        let kept = |millis| Pace::at_least(Duration::from_millis(millis)).time();
        for millis in [0, 1, 16, 33, 50, 100, 250, 1000, 60_000, 900_000, 3_600_000] {
            assert_eq!(kept(millis), Duration::from_millis(millis));
        }
        for millis in (0..3_600_000).step_by(401) {
            let asked = Duration::from_millis(millis);
            assert!((asked..=asked + asked / 8).contains(&kept(millis)));
        }
    }
}
