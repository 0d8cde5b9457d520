//! `bench`: every publisher sends to every subscriber, and each delivery is counted and timed.

mod publisher;
mod report;
mod run;
mod stamp;
mod subscriber;
mod window;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::num::{NonZeroU8, NonZeroU16, NonZeroU32, NonZeroU64};
use std::time::Duration;

use bytesize::ByteSize;
use miette::{IntoDiagnostic, WrapErr, ensure};
use tokio::runtime;

use super::printer::is_still_read;
use super::server::Server;
use stamp::Stamp;

/// The payloads in flight to one subscriber take at most this much, whatever `--in-flight` says.
const MAX_BYTES_IN_FLIGHT: u64 = 16 << 20;

/// Measure the throughput and latency of any MQTT 5 broker.
///
/// Every subscriber receives every message. Unless --rate is given, the publishers send as fast
/// as the slowest subscriber receives, so latency is then mostly time spent queueing.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh bench --server mqtt://127.0.0.1:1883 --subscribers 10
  topicmesh bench --rate 1000 --duration 30s --json")]
pub struct Bench {
    /// How many connections publish.
    #[arg(long, value_name = "N", default_value = "1")]
    publishers: NonZeroU16,
    /// How many connections subscribe.
    #[arg(long, value_name = "N", default_value = "1")]
    subscribers: NonZeroU16,
    /// The size of each payload, such as 100 or 64KiB. At least 16 bytes.
    #[arg(long, value_name = "BYTES", default_value = "64", value_parser = payload_size)]
    size: usize,
    /// How many messages to publish in all, instead of publishing for a time.
    #[arg(long, value_name = "N", conflicts_with = "duration")]
    count: Option<NonZeroU64>,
    /// How long to publish for.
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Messages a second, for all publishers together [default: no limit]
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU32>,
    /// Publish and subscribe at QoS 1.
    #[arg(long)]
    persistent: bool,
    /// How many messages may be ahead of the slowest subscriber. Each publisher gets at least one.
    #[arg(long, value_name = "N", default_value = "1000")]
    in_flight: NonZeroU32,
    /// Give up after this long without progress, and count what is missing as lost.
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// How many threads make the load.
    #[arg(long, value_name = "N", default_value = "1")]
    threads: NonZeroU8,
    /// The first levels of the topics, which are PREFIX/RUN/PUBLISHER.
    #[arg(long, value_name = "PREFIX", default_value = "bench")]
    topic: String,
    /// Print the results as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: Server,
}

impl Bench {
    pub async fn run(mut self) -> miette::Result<()> {
        // So that runs on one broker do not receive each other's messages.
        self.topic = format!(
            "{}/{:08x}",
            self.topic,
            RandomState::new().hash_one(()) as u32
        );
        let json = self.json;
        let mut workers = runtime::Builder::new_multi_thread();
        let workers = workers
            .worker_threads(self.threads.get().into())
            .enable_all()
            .build();
        let workers = workers
            .into_diagnostic()
            .wrap_err("cannot start the threads")?;
        let outcome = workers.spawn(run::run(self)).await;
        workers.shutdown_background();

        let (report, failure) = outcome.into_diagnostic()??;
        let text = match json {
            true => serde_json::to_string(&report).into_diagnostic()?,
            false => report.to_string(),
        };
        is_still_read(writeln!(io::stdout(), "{text}"))?;
        failure.map_or(Ok(()), Err)?;
        ensure!(
            report.lost == 0,
            help = "lower --in-flight or --rate, and check that the broker lets this user use the topics",
            "{} deliveries never arrived",
            report.lost
        );
        Ok(())
    }

    /// How many messages each publisher may have in flight.
    fn window(&self) -> u64 {
        let total = u64::from(self.in_flight.get()).min(MAX_BYTES_IN_FLIGHT / self.size as u64);
        (total / u64::from(self.publishers.get())).max(1)
    }

    /// When the run's message of this number should be sent, if there is a rate to keep.
    fn due(&self, number: u64) -> Option<Duration> {
        Some(Duration::from_secs(number) / self.rate?.get())
    }
}

fn payload_size(text: &str) -> Result<usize, String> {
    const LARGEST: u64 = 255 << 20;
    match text.parse::<ByteSize>()?.as_u64() {
        bytes if (Stamp::BYTES as u64..=LARGEST).contains(&bytes) => Ok(bytes as usize),
        _ => Err(format!(
            "it must be from {} bytes, which time and number a message, to 255 MiB",
            Stamp::BYTES
        )),
    }
}
