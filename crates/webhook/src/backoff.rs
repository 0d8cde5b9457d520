//! How long to wait after a failure.

use std::time::Duration;

use tokio::time::Instant;
use topicmesh_resource::Webhook;

/// The share by which a wait may be cut, so that those that began together drift apart.
const JITTER: f64 = 0.2;

/// How an endpoint has been doing.
pub struct Backoff {
    first: Duration,
    longest: Duration,
    concurrency: u32,
    /// Failures since the last success, whatever their messages.
    streak: u32,
    quiet_until: Option<Instant>,
}

impl Backoff {
    pub fn new(webhook: &Webhook) -> Self {
        Self {
            first: webhook.backoff.0,
            longest: webhook.max_backoff.0,
            concurrency: webhook.concurrency.into(),
            streak: 0,
            quiet_until: None,
        }
    }

    pub fn succeed(&mut self) {
        self.streak = 0;
    }

    /// The wait for a message that has had `failures` before this one. It grows with those, so that
    /// one bad message among good ones slows down, and with the streak, so that an endpoint that
    /// fails everything does not get a fresh start with each message.
    pub fn fail(&mut self, failures: u32, asked: Option<Duration>, now: Instant) -> Duration {
        let doublings = failures.max(self.streak / self.concurrency);
        self.streak = self.streak.saturating_add(1);
        let asked = asked.map(|time| time.min(self.longest));
        self.quiet_until = self.quiet_until.max(asked.map(|time| now + time));
        let full = self.first.saturating_mul(2_u32.saturating_pow(doublings));
        let wait = full
            .min(self.longest)
            .mul_f64(1.0 - JITTER * fastrand::f64());
        wait.max(asked.unwrap_or_default())
    }

    /// When the endpoint will take any request again, unless it will now.
    pub fn quiet_until(&self, now: Instant) -> Option<Instant> {
        self.quiet_until.filter(|&end| end > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn backoff(concurrency: u16) -> Backoff {
        let text =
            format!("name = 'w'\nqueue = 'q'\nurl = 'http://h'\nconcurrency = {concurrency}");
        Backoff::new(&toml::from_str(&text).unwrap())
    }

    #[track_caller]
    fn assert_waits(backoff: &mut Backoff, failures: u32, seconds: &[f64]) {
        for &full in seconds {
            let wait = backoff.fail(failures, None, Instant::now()).as_secs_f64();
            assert!((full * 0.79..=full).contains(&wait), "{wait} for {full}");
        }
    }

    #[test]
    fn the_wait_doubles_to_its_limit_until_a_success() {
        let mut backoff = backoff(1);
        assert_waits(&mut backoff, 0, &[1.0, 2.0, 4.0, 8.0, 16.0, 32.0]);
        assert_waits(&mut backoff, 0, &[60.0; 100]);
        backoff.succeed();
        assert_waits(&mut backoff, 0, &[1.0]);
    }

    #[test]
    fn requests_that_fail_together_double_it_once() {
        assert_waits(&mut backoff(3), 0, &[1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 4.0]);
    }

    #[test]
    fn a_message_that_keeps_failing_waits_longer_though_others_succeed() {
        assert_waits(&mut backoff(8), 3, &[8.0]);
        assert_waits(&mut backoff(8), u32::MAX, &[60.0]);
    }

    #[test]
    fn retry_after_holds_back_every_request_within_the_limit() {
        let (mut backoff, now, minute) = (backoff(4), Instant::now(), Duration::from_secs(60));
        assert_eq!(backoff.fail(0, Some(minute / 2), now), minute / 2);
        assert_eq!(backoff.fail(0, Some(Duration::MAX), now), minute);
        backoff.succeed();
        assert_eq!(backoff.quiet_until(now), Some(now + minute));
        assert_eq!(backoff.quiet_until(now + minute), None);
    }
}
