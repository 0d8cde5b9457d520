//! One run, from the first connection to the report.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use miette::{IntoDiagnostic, miette};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{interval, timeout};

use super::protocol::{Protocol, Receiver, Sender};
use super::report::Report;
use super::subscriber::Tally;
use super::window::Window;
use super::{Load, publisher, subscriber};

const TICK: Duration = Duration::from_millis(100);
const BAR_STEPS: u64 = 1000;

/// What the publishers and subscribers share.
pub struct Run {
    pub load: Load,
    pub start: Instant,
    /// One for each publisher.
    pub windows: Vec<Window>,
}

/// The report, and what cut the run short, if anything did.
pub type Outcome = (Report, Option<miette::Report>);

/// A publisher that has finished, or a connection that has failed.
type Ending = miette::Result<()>;

pub async fn run<P: Protocol>(protocol: P, load: Load) -> miette::Result<Outcome> {
    let (mut receivers, mut senders) = (Vec::new(), Vec::new());
    for _ in 0..load.subscribers.get() {
        receivers.push(protocol.receiver(&load).await?);
    }
    for index in 0..load.publishers.get().into() {
        senders.push(protocol.sender(&load, index).await?);
    }
    let windows = senders
        .iter()
        .map(|_| Window::new(load.subscribers.get()))
        .collect();
    let run = Arc::new(Run {
        load,
        start: Instant::now(),
        windows,
    });

    let (mut publishing, mut receiving) = (JoinSet::new(), JoinSet::new());
    let (stop, (ended, endings)) = (watch::Sender::new(()), mpsc::unbounded_channel());
    for (index, mut sender) in senders.into_iter().enumerate() {
        let (run, ended) = (run.clone(), ended.clone());
        publishing.spawn(async move {
            let _ = ended.send(publisher::publish(&run, index, &mut sender).await);
            sender
        });
    }
    for (index, mut receiver) in receivers.into_iter().enumerate() {
        let (run, ended, mut stop) = (run.clone(), ended.clone(), stop.subscribe());
        receiving.spawn(async move {
            let mut tally = Tally::new();
            tokio::select! {
                failure = subscriber::receive(&run, index, &mut receiver, &mut tally) => {
                    let _ = ended.send(failure);
                }
                _ = stop.changed() => {}
            }
            (tally, receiver)
        });
    }

    let failure = run.supervise(endings).await.err();
    if failure.is_some() {
        publishing.shutdown().await;
    }
    drop(stop);
    let (tallies, receivers): (Vec<_>, Vec<_>) = receiving.join_all().await.into_iter().unzip();
    let mut tally = Tally::new();
    tallies.iter().for_each(|one| tally.add(one));
    if failure.is_none() {
        let mut leaving: JoinSet<_> = receivers.into_iter().map(Receiver::close).collect();
        leaving.extend(publishing.join_all().await.into_iter().map(Sender::close));
        // The measurement is over, and is not changed by how the connections end.
        let _ = timeout(run.load.timeout, leaving.join_all()).await;
    }
    Ok((Report::new(P::NAME, &run, &tally), failure))
}

impl Run {
    pub fn total(&self, count: impl Fn(&Window) -> u64) -> u64 {
        self.windows.iter().map(count).sum()
    }

    /// Shows progress until the publishers have finished, a connection has ended, or nothing moves.
    async fn supervise(&self, mut endings: mpsc::UnboundedReceiver<Ending>) -> miette::Result<()> {
        let style =
            ProgressStyle::with_template("{wide_bar} {percent:>3}% {msg}").into_diagnostic()?;
        let bar = ProgressBar::new(BAR_STEPS)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        // At a low rate the gap between two messages is no stall.
        let patience = self
            .load
            .timeout
            .saturating_add(self.load.due(1).unwrap_or_default());
        let (mut ticks, mut last_steps, mut last_move) = (interval(TICK), 0, Instant::now());
        let mut publishing = self.windows.len();
        while publishing > 0 {
            tokio::select! {
                Some(ending) = endings.recv() => {
                    ending?;
                    publishing -= 1;
                }
                _ = ticks.tick() => {
                    let arrived = self.total(Window::reached_by_all);
                    let steps = arrived + self.total(|window| window.acknowledged.load(Relaxed));
                    if steps != last_steps {
                        (last_steps, last_move) = (steps, Instant::now());
                    } else if last_move.elapsed() > patience {
                        return Err(self.load.stalled());
                    }
                    self.show(&bar, arrived);
                }
            }
        }
        Ok(())
    }

    fn show(&self, bar: &ProgressBar, arrived: u64) {
        let elapsed = self.start.elapsed();
        let done = match self.load.count {
            Some(count) => arrived as f64 / count.get() as f64,
            None => elapsed.div_duration_f64(self.load.duration),
        };
        let rate = arrived as f64 / elapsed.as_secs_f64();
        bar.set_position((done.min(1.0) * BAR_STEPS as f64) as u64);
        bar.set_message(format!(
            "{:>10} messages/s",
            HumanCount(rate as u64).to_string()
        ));
    }
}

impl Load {
    /// Waits for the broker to grant what a connection needs before the run.
    pub(super) async fn granted<T>(
        &self,
        answer: impl Future<Output = miette::Result<T>>,
    ) -> miette::Result<T> {
        let answer = timeout(self.timeout, answer).await;
        answer.map_err(|_| self.stalled())?
    }

    fn stalled(&self) -> miette::Report {
        miette!(
            help = "check that the broker is running and lets this user use the topics; \
                    if it is only overloaded, lower --in-flight or raise --timeout",
            "gave up after {} in which nothing arrived",
            humantime::format_duration(self.timeout)
        )
    }
}
