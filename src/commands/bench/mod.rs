//! `bench`: every publisher sends to every subscriber, and each delivery is counted and timed.

mod amqp;
mod http;
mod mqtt;
mod protocol;
mod publisher;
mod report;
mod run;
mod stamp;
mod subscriber;
mod window;

use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::num::{NonZeroU8, NonZeroU16, NonZeroU32, NonZeroU64};
use std::time::Duration;

use bytesize::ByteSize;
use miette::{IntoDiagnostic, WrapErr, ensure};
use tokio::runtime;

use super::printer::is_still_read;
use super::server::{Location, Reconnection, Server};
use amqp::Amqp;
use http::Http;
use mqtt::Mqtt;
use run::Outcome;
use stamp::Stamp;

/// The payloads in flight to one subscriber take at most this much, whatever `--in-flight` says.
const MAX_BYTES_IN_FLIGHT: u64 = 16 << 20;

/// Measure the throughput and latency of a broker, over MQTT 5, AMQP 1.0 or HTTP.
///
/// Every subscriber receives every message. Unless --rate is given, the publishers send as fast
/// as the slowest subscriber receives, so latency is then mostly time spent queueing.
///
/// It speaks AMQP to a --server of amqp://HOST:PORT or amqps://HOST:PORT.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topicmesh bench --server mqtt://127.0.0.1:1883 --subscribers 10
  topicmesh bench --rate 1000 --duration 30s --json
  topicmesh bench --server amqp://127.0.0.1:5672 --queue work --size 512
  topicmesh bench --http --publishers 16")]
pub struct Bench {
    #[command(flatten)]
    load: Load,
    /// Publish and receive by HTTP requests, and not by MQTT over WebSocket.
    #[arg(long)]
    http: bool,
    /// Print the results as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "Connection")]
    location: Location,
}

#[derive(clap::Args)]
pub struct Load {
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
    /// Send persistent messages, which the broker and then each subscriber acknowledge.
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
    /// Send persistent messages through this queue to one subscriber. Whatever it holds is consumed.
    #[arg(long, value_name = "NAME", conflicts_with_all = ["subscribers", "topic", "target"])]
    queue: Option<String>,
    /// The AMQP address to send to, for a broker that spells them in its own way.
    #[arg(
        long,
        value_name = "ADDRESS",
        requires = "source",
        conflicts_with = "topic"
    )]
    target: Option<String>,
    /// The AMQP address to receive from.
    #[arg(long, value_name = "ADDRESS", requires = "target")]
    source: Option<String>,
    // Tells this run's topics and messages from those of others.
    #[arg(skip = RandomState::new().hash_one(()))]
    id: u64,
}

impl Bench {
    pub async fn run(mut self) -> miette::Result<()> {
        self.load.persistent |= self.load.queue.is_some();
        let json = self.json;
        let mut workers = runtime::Builder::new_multi_thread();
        let workers = workers
            .worker_threads(self.load.threads.get().into())
            .enable_all()
            .build();
        let workers = workers
            .into_diagnostic()
            .wrap_err("cannot start the threads")?;
        let outcome = workers.spawn(self.measure()).await;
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

    async fn measure(self) -> miette::Result<Outcome> {
        let Self { load, location, .. } = self;
        let is_amqp = location.server.starts_with("amqp") && !self.http;
        ensure!(
            !(is_amqp || self.http) || !location.server.contains(','),
            help = "give --server the address of one member",
            "over AMQP and HTTP, bench takes only one address"
        );
        if is_amqp {
            return run::run(Amqp::new(&location)?, load).await;
        }
        ensure!(
            load.target.is_none(),
            help = "give --server as amqp://HOST:PORT, or use --queue or --topic",
            "--target and --source are for AMQP"
        );
        match self.http {
            true => run::run(Http::new(&location)?, load).await,
            false => run::run(Mqtt(Server::from(location).with(Reconnection::NEVER)), load).await,
        }
    }
}

impl Load {
    /// The topic of one publisher, or with `*` the filter for all.
    fn topic(&self, publisher: impl Display) -> String {
        format!("{}/{:08x}/{publisher}", self.topic, self.id as u32)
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
