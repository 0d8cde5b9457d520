use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hdrhistogram::Histogram;
use miette::Result;

use super::protocol::Receiver;
use super::run::Run;
use super::stamp::Stamp;

/// What subscribers have received.
pub struct Tally {
    /// In nanoseconds, with one entry for each delivery.
    pub latencies: Histogram<u64>,
    /// Messages that came twice, out of order or from someone else. They are not deliveries.
    pub unexpected: u64,
    /// Since the start of the run.
    pub last_delivery: Duration,
}

impl Tally {
    pub fn new() -> Self {
        const AN_HOUR: u64 = 3600 * 1_000_000_000;
        Self {
            latencies: Histogram::new_with_max(AN_HOUR, 2).expect("the bounds are valid"),
            unexpected: 0,
            last_delivery: Duration::ZERO,
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.latencies += &other.latencies;
        self.unexpected += other.unexpected;
        self.last_delivery = self.last_delivery.max(other.last_delivery);
    }
}

/// Counts and times messages until it is cancelled or the connection ends.
pub async fn receive(
    run: &Run,
    index: usize,
    receiver: &mut impl Receiver,
    tally: &mut Tally,
) -> Result<()> {
    let publishers = run.windows.len() as u64;
    let mut moved = Vec::new();
    loop {
        let count = |payload: &[u8]| {
            let Some(stamp) = Stamp::read(run.load.id, payload) else {
                tally.unexpected += 1;
                return;
            };
            let (publisher, place) = (
                (stamp.number % publishers) as usize,
                stamp.number / publishers,
            );
            let window = &run.windows[publisher];
            if !(window.reached_by(index)..window.sent.load(Relaxed)).contains(&place) {
                tally.unexpected += 1;
                return;
            }
            tally.last_delivery = run.start.elapsed();
            let latency = tally.last_delivery.saturating_sub(stamp.sent);
            tally.latencies.saturating_record(latency.as_nanos() as u64);
            window.advance(index, place + 1);
            if moved.last() != Some(&publisher) {
                moved.push(publisher);
            }
        };
        receiver.receive(count).await?;
        moved
            .drain(..)
            .for_each(|publisher| run.windows[publisher].announce());
    }
}
