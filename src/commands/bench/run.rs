//! One run, from the first connection to the report.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use miette::{IntoDiagnostic, WrapErr, miette};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{interval, timeout};
use topicmesh_client::{Client, Messages, Options, Subscription};

use super::report::Report;
use super::subscriber::Tally;
use super::window::Window;
use super::{Bench, publisher, subscriber};
use crate::commands::server::{Explained, explain};

const TICK: Duration = Duration::from_millis(100);
const BAR_STEPS: u64 = 1000;

/// What the publishers and subscribers share.
pub struct Run {
    pub bench: Bench,
    pub start: Instant,
    /// One for each publisher.
    pub windows: Vec<Window>,
}

/// The report, and what cut the run short, if anything did.
pub async fn run(bench: Bench) -> miette::Result<(Report, Option<miette::Report>)> {
    let mut subscribers = Vec::new();
    for _ in 0..bench.subscribers.get() {
        subscribers.push(subscribe(&bench).await?);
    }
    let mut clients = Vec::new();
    for _ in 0..bench.publishers.get() {
        clients.push(bench.server.connect(Options::new()).await?.0);
    }
    let windows = clients
        .iter()
        .map(|_| Window::new(bench.subscribers.get()))
        .collect();
    let run = Arc::new(Run {
        bench,
        start: Instant::now(),
        windows,
    });

    let (mut publishing, mut receiving, stop) =
        (JoinSet::new(), JoinSet::new(), watch::Sender::new(()));
    for (index, client) in clients.iter().cloned().enumerate() {
        let run = run.clone();
        publishing.spawn(async move { publisher::publish(&run, index, &client).await });
    }
    for (index, (client, messages)) in subscribers.into_iter().enumerate() {
        clients.push(client.clone());
        let (run, mut stop) = (run.clone(), stop.subscribe());
        receiving.spawn(async move {
            let mut tally = Tally::new();
            tokio::select! {
                // A failure is the end of the connection, which `supervise` sees for itself.
                _ = subscriber::receive(&run, index, &client, messages, &mut tally) => {}
                _ = stop.changed() => {}
            }
            tally
        });
    }

    let failure = run.supervise(&mut publishing, &clients).await.err();
    publishing.shutdown().await;
    drop(stop);
    let mut tally = Tally::new();
    receiving
        .join_all()
        .await
        .iter()
        .for_each(|one| tally.add(one));
    if failure.is_none() {
        let leave = |client: Client| async move { client.disconnect().await };
        let leaving: JoinSet<_> = clients.into_iter().map(leave).collect();
        // The measurement is over, and is not changed by how the connections end.
        let _ = timeout(run.bench.timeout, leaving.join_all()).await;
    }
    Ok((Report::new(&run, &tally), failure))
}

async fn subscribe(bench: &Bench) -> miette::Result<(Client, Messages)> {
    let options = Options::new().receive_maximum(NonZeroU16::MAX);
    let (client, messages) = bench.server.connect(options).await?;
    let subscription =
        Subscription::native(format!("{}/*", bench.topic)).persistent(bench.persistent);
    let answer = timeout(bench.timeout, client.subscribe(subscription)).await;
    answer
        .map_err(|_| bench.stalled())?
        .explained()
        .wrap_err("cannot subscribe")?;
    Ok((client, messages))
}

impl Run {
    pub fn total(&self, count: impl Fn(&Window) -> u64) -> u64 {
        self.windows.iter().map(count).sum()
    }

    /// Shows progress until the publishers have finished, a connection has ended, or nothing moves.
    async fn supervise(
        &self,
        publishing: &mut JoinSet<topicmesh_client::Result<()>>,
        clients: &[Client],
    ) -> miette::Result<()> {
        let closed = |client: Client| async move { client.closed().await };
        let mut endings: JoinSet<_> = clients.iter().cloned().map(closed).collect();
        let style =
            ProgressStyle::with_template("{wide_bar} {percent:>3}% {msg}").into_diagnostic()?;
        let bar = ProgressBar::new(BAR_STEPS)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        // At a low rate the gap between two messages is no stall.
        let patience = self
            .bench
            .timeout
            .saturating_add(self.bench.due(1).unwrap_or_default());
        let (mut ticks, mut last_steps, mut last_move) = (interval(TICK), 0, Instant::now());
        loop {
            tokio::select! {
                Some(cause) = endings.join_next() => return Err(explain(cause.into_diagnostic()?)),
                finished = publishing.join_next() => match finished {
                    Some(outcome) => outcome.into_diagnostic()?.explained()?,
                    None => return Ok(()),
                },
                _ = ticks.tick() => {
                    let arrived = self.total(Window::reached_by_all);
                    let steps = arrived + self.total(|window| window.acknowledged.load(Relaxed));
                    if steps != last_steps {
                        (last_steps, last_move) = (steps, Instant::now());
                    } else if last_move.elapsed() > patience {
                        return Err(self.bench.stalled());
                    }
                    self.show(&bar, arrived);
                }
            }
        }
    }

    fn show(&self, bar: &ProgressBar, arrived: u64) {
        let elapsed = self.start.elapsed();
        let done = match self.bench.count {
            Some(count) => arrived as f64 / count.get() as f64,
            None => elapsed.div_duration_f64(self.bench.duration),
        };
        let rate = arrived as f64 / elapsed.as_secs_f64();
        bar.set_position((done.min(1.0) * BAR_STEPS as f64) as u64);
        bar.set_message(format!(
            "{:>10} messages/s",
            HumanCount(rate as u64).to_string()
        ));
    }
}

impl Bench {
    fn stalled(&self) -> miette::Report {
        miette!(
            help = "check that the broker is running and lets this user use the topics; \
                    if it is only overloaded, lower --in-flight or raise --timeout",
            "gave up after {} in which nothing arrived",
            humantime::format_duration(self.timeout)
        )
    }
}
