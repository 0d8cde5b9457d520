//! Where `discover` and `audit` get their topics: a list, or a sample of live traffic.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::num::NonZeroU64;
use std::path::Path;
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::time::Duration;
use std::{mem, panic, thread};

use miette::{IntoDiagnostic, WrapErr, miette};
use tokio::runtime;
use tokio::signal::unix::{SignalKind, signal};
use topicmesh_client::{Client, Error, Message, Messages, Options, Reason, Subscription};
use topicmesh_survey::{Audit, List, MAX_LINE_BYTES, Survey};
use topicmesh_topic::Topic;

use crate::commands::server::{Explained, Server, explain};
use crate::commands::subscribe::warn_of_mqtt_syntax;

/// Topics wait for the tally in batches of about this size, and at most this many batches.
const BATCH_BYTES: usize = 64 << 10;
const WAITING_BATCHES: usize = 256;

#[derive(clap::Args)]
pub struct Sampling {
    /// The live traffic to sample. It may be repeated.
    #[arg(
        long = "filter",
        value_name = "FILTER",
        default_value = ">",
        conflicts_with = "topics"
    )]
    filters: Vec<String>,
    /// How long to sample. Ctrl-C ends it early.
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = humantime::parse_duration, conflicts_with = "topics")]
    duration: Duration,
    /// End sooner, after this many messages.
    #[arg(long, value_name = "N", conflicts_with = "topics")]
    count: Option<NonZeroU64>,
}

pub trait Tally: Send {
    /// Whether it takes the broker's violations too.
    const READS_LOG: bool = false;

    fn add(&mut self, topic: Topic<'_>);

    fn add_violation(&mut self, _payload: &[u8]) {}
}

enum Work {
    Topics(String),
    Violation(Vec<u8>),
}

/// One run of live sampling.
struct Sampler<'a> {
    sampling: &'a Sampling,
    server: &'a Server,
    reads_log: bool,
    work: SyncSender<Work>,
    /// Topics, each with a line break after it.
    batch: String,
    received: u64,
    skipped: usize,
    gaps: u64,
}

/// Tallies each topic of a file, or with `-` of standard input.
pub fn read_list(path: &Path, tally: &mut impl Tally) -> miette::Result<()> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin {
        "standard input".into()
    } else {
        path.to_string_lossy()
    };
    let unreadable = |error| miette!("cannot read {name}: {error}");
    let mut input: Box<dyn BufRead> = match is_stdin {
        true => Box::new(io::stdin().lock()),
        false => Box::new(BufReader::new(File::open(path).map_err(unreadable)?)),
    };
    let (mut list, mut line) = (List::default(), Vec::new());
    loop {
        line.clear();
        let mut bounded = input.by_ref().take(MAX_LINE_BYTES as u64);
        if bounded.read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
            return Ok(());
        }
        let topic = list.read(&line).map_err(|why| {
            miette!(
                help = "save it as UTF-8, with one topic on each line",
                "{name}: {why}"
            )
        })?;
        topic.into_iter().for_each(|it| tally.add(it));
    }
}

impl Sampling {
    /// Tallies live traffic, and says whether the broker's violations could be read.
    pub fn sample<T: Tally>(&self, server: &Server, tally: &mut T) -> miette::Result<bool> {
        self.filters.iter().for_each(|it| warn_of_mqtt_syntax(it));
        let (work, waiting) = mpsc::sync_channel(WAITING_BATCHES);
        let sampler = Sampler {
            sampling: self,
            server,
            reads_log: T::READS_LOG,
            work,
            batch: String::new(),
            received: 0,
            skipped: 0,
            gaps: 0,
        };
        // The connection has a thread of its own, so that the tally cannot make it slow.
        thread::scope(|scope| {
            let reader = scope.spawn(|| {
                let runtime = runtime::Builder::new_current_thread().enable_all().build();
                runtime.into_diagnostic()?.block_on(sampler.run())
            });
            for work in waiting {
                match work {
                    Work::Topics(all) => all
                        .lines()
                        .flat_map(Topic::new)
                        .for_each(|it| tally.add(it)),
                    Work::Violation(payload) => tally.add_violation(&payload),
                }
            }
            reader.join().unwrap_or_else(|it| panic::resume_unwind(it))
        })
    }
}

impl Sampler<'_> {
    async fn run(mut self) -> miette::Result<bool> {
        let connection = self.connect().await?;
        let mut interrupt = signal(SignalKind::interrupt()).into_diagnostic()?;
        let Sampling {
            filters, duration, ..
        } = self.sampling;
        eprintln!(
            "sampling {} for {}",
            filters.join(" and "),
            humantime::format_duration(*duration)
        );
        tokio::select! {
            ended = self.receive(connection) => ended?,
            () = tokio::time::sleep(*duration) => {}
            _ = interrupt.recv() => {}
        }
        let _ = self.work.send(Work::Topics(self.batch));
        if self.skipped > 0 || self.gaps > 0 {
            eprintln!(
                "the traffic was too fast to take whole, so counts are of a sample \
                 (received: {}, skipped: {}, reconnections: {})",
                self.received, self.skipped, self.gaps
            );
        }
        Ok(self.reads_log)
    }

    async fn connect(&mut self) -> miette::Result<(Client, Messages)> {
        let (client, messages) = self.server.connect(Options::new()).await?;
        for filter in Audit::VIOLATIONS {
            if self.reads_log {
                match client.subscribe(Subscription::native(filter)).await {
                    Err(Error::Refused(_)) => {
                        eprintln!(
                            "refused messages are left out: reading #LOG needs the monitor role"
                        );
                        self.reads_log = false;
                    }
                    other => drop(other.explained()?),
                }
            }
        }
        for filter in &self.sampling.filters {
            // A last value may be years old, and is no sign of use.
            let subscribed = client
                .subscribe(Subscription::native(filter).snapshot(false))
                .await;
            (subscribed.explained()).wrap_err_with(|| format!("cannot subscribe to {filter:?}"))?;
        }
        Ok((client, messages))
    }

    async fn receive(&mut self, mut connection: (Client, Messages)) -> miette::Result<()> {
        while self.received < self.sampling.count.map_or(u64::MAX, NonZeroU64::get) {
            match connection.1.recv().await {
                Ok(Some(message)) => self.take(&message),
                Ok(None) => break,
                // The broker lets a slow subscriber go, which for a sample is only a gap.
                Err(Error::Disconnected(verdict)) if verdict.reason == Reason::QUOTA_EXCEEDED => {
                    self.gaps += 1;
                    connection = self.connect().await?;
                    if self.gaps == 1 {
                        eprintln!("fell behind the traffic, and connected again");
                    }
                }
                Err(error) => return Err(explain(error)),
            }
        }
        Ok(())
    }

    fn take(&mut self, message: &Message) {
        self.received += 1;
        let topic = message.topic();
        let work = if self.reads_log && is_violation(topic) {
            Work::Violation(message.payload().into())
        } else {
            self.batch.extend([topic, "\n"]);
            if self.batch.len() < BATCH_BYTES {
                return;
            }
            Work::Topics(mem::take(&mut self.batch))
        };
        self.skipped += match self.work.try_send(work) {
            Err(TrySendError::Full(Work::Topics(all))) => all.lines().count(),
            other => usize::from(other.is_err()),
        };
    }
}

fn is_violation(topic: &str) -> bool {
    topic.starts_with("#LOG/") && topic.split('/').nth(4) == Some("CATALOG_VIOLATION")
}

impl Tally for Survey {
    fn add(&mut self, topic: Topic<'_>) {
        Survey::add(self, topic);
    }
}

impl Tally for Audit<'_> {
    const READS_LOG: bool = true;

    fn add(&mut self, topic: Topic<'_>) {
        Audit::add(self, topic);
    }

    fn add_violation(&mut self, payload: &[u8]) {
        Audit::add_violation(self, payload);
    }
}
