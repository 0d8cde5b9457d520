use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytesize::ByteSize;
use indicatif::HumanCount;
use serde::Serialize;

use super::run::Run;
use super::subscriber::Tally;

#[derive(Serialize)]
pub struct Report {
    protocol: &'static str,
    publishers: u16,
    subscribers: u16,
    payload_bytes: usize,
    persistent: bool,
    /// From the first publish to the last delivery.
    seconds: f64,
    published: u64,
    delivered: u64,
    pub lost: u64,
    unexpected: u64,
    published_per_second: u64,
    delivered_per_second: u64,
    /// Absent if nothing was delivered.
    latency_microseconds: Option<Latency>,
}

#[derive(Serialize)]
struct Latency {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Report {
    pub fn new(protocol: &'static str, run: &Run, tally: &Tally) -> Self {
        let load = &run.load;
        let published = run.total(|window| window.sent.load(Relaxed));
        let delivered = tally.latencies.len();
        let seconds = tally.last_delivery.as_secs_f64();
        let per_second = |count: u64| {
            if delivered > 0 {
                (count as f64 / seconds).round() as u64
            } else {
                0
            }
        };
        let at = |quantile| tally.latencies.value_at_quantile(quantile) as f64 / 1000.0;
        Self {
            protocol,
            publishers: load.publishers.get(),
            subscribers: load.subscribers.get(),
            payload_bytes: load.size,
            persistent: load.persistent,
            seconds,
            published,
            delivered,
            lost: (published * u64::from(load.subscribers.get())).saturating_sub(delivered),
            unexpected: tally.unexpected,
            published_per_second: per_second(published),
            delivered_per_second: per_second(delivered),
            latency_microseconds: (delivered > 0).then(|| Latency {
                p50: at(0.5),
                p90: at(0.9),
                p99: at(0.99),
                p999: at(0.999),
                max: at(1.0),
            }),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.persistent {
            "persistent"
        } else {
            "direct"
        };
        writeln!(
            f,
            "Run        {} publishing to {} subscribing, {}-byte {kind} messages over {}, {:.2} s",
            self.publishers, self.subscribers, self.payload_bytes, self.protocol, self.seconds
        )?;
        for (name, count, rate) in [
            ("Published", self.published, self.published_per_second),
            ("Delivered", self.delivered, self.delivered_per_second),
        ] {
            let bytes = ByteSize(rate.saturating_mul(self.payload_bytes as u64));
            writeln!(
                f,
                "{name}  {} messages, {}/s, {bytes}/s",
                HumanCount(count),
                HumanCount(rate)
            )?;
        }
        if let Some(Latency {
            p50,
            p90,
            p99,
            p999,
            max,
        }) = self.latency_microseconds
        {
            let [p50, p90, p99, p999, max] =
                [p50, p90, p99, p999, max].map(|it| Duration::from_secs_f64(it / 1e6));
            writeln!(
                f,
                "Latency    p50 {p50:.1?}, p90 {p90:.1?}, p99 {p99:.1?}, p99.9 {p999:.1?}, max {max:.1?}"
            )?;
        }
        write!(f, "Lost       {}", HumanCount(self.lost))?;
        if self.unexpected > 0 {
            write!(
                f,
                "\nUnexpected {} repeated, out of order or not from this run",
                HumanCount(self.unexpected)
            )?;
        }
        Ok(())
    }
}
