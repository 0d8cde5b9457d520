//! A bounded buffer of spans, and the thread that empties it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use tokio::runtime::Builder;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use crate::collector::Collector;
use crate::otlp;
use crate::span::Span;

/// Past this, new spans are dropped and counted.
const MAX_WAITING_BYTES: usize = 16 << 20;
const BATCH: usize = 512;
/// How long a span waits for others to share its request.
const GATHER: Duration = Duration::from_millis(100);
/// The pauses between attempts at one request, before jitter.
const PAUSES: [Duration; 3] = [
    Duration::from_millis(500),
    Duration::from_secs(2),
    Duration::from_secs(8),
];
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const BETWEEN_REPORTS: Duration = Duration::from_secs(1);
/// How long stopping waits for the collector.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// Takes spans from any thread, and never makes it wait.
pub struct Recorder {
    spans: UnboundedSender<Span>,
    buffer: Arc<Buffer>,
}

/// Sends what its [`Recorder`] takes, once it is started.
pub struct Exporter {
    collector: Collector,
    node: String,
    spans: UnboundedReceiver<Span>,
    buffer: Arc<Buffer>,
    /// The spans of the request under way.
    batch: Vec<Span>,
}

/// The exporter's thread. Dropping this sends what is left, if the collector is quick.
pub struct Exporting {
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

/// A span that waits for a client's answer, and takes up room until it is dropped.
pub struct Unsettled {
    span: Span,
    buffer: Arc<Buffer>,
}

#[derive(Default)]
struct Buffer {
    /// The size of the spans that have ended.
    ended: AtomicUsize,
    /// Kept apart, so that a client that never answers cannot crowd out other spans.
    unsettled: AtomicUsize,
    /// How many spans have found no room since that was last reported.
    dropped: AtomicU64,
    has_dropped: Notify,
}

impl Recorder {
    /// Ends a span.
    pub fn record(&self, mut span: Span) {
        span.end = SystemTime::now().max(span.start);
        if self.buffer.admit(&self.buffer.ended, &span) {
            // It fails only once the broker has stopped.
            _ = self.spans.send(span);
        }
    }

    /// Lets a span be kept open, if there is room.
    pub fn keep_open(&self, span: Span) -> Option<Unsettled> {
        let has_room = self.buffer.admit(&self.buffer.unsettled, &span);
        has_room.then(|| Unsettled {
            span,
            buffer: self.buffer.clone(),
        })
    }
}

impl Unsettled {
    /// The span, to be recorded.
    pub fn into_span(self) -> Span {
        self.span.clone()
    }
}

impl Drop for Unsettled {
    fn drop(&mut self) {
        self.buffer.unsettled.fetch_sub(self.span.size(), Relaxed);
    }
}

impl Exporter {
    /// Spans will name `node` as their service's instance.
    pub fn new(collector: Collector, node: &str) -> (Self, Recorder) {
        let ((sender, spans), buffer) = (mpsc::unbounded_channel(), Arc::<Buffer>::default());
        let recorder = Recorder {
            spans: sender,
            buffer: buffer.clone(),
        };
        let exporter = Self {
            collector,
            node: node.into(),
            spans,
            buffer,
            batch: Vec::new(),
        };
        (exporter, recorder)
    }

    /// `report` hears of every span that is lost: how many, and why.
    pub fn start(self, report: impl Fn(u64, &str) + Send + 'static) -> io::Result<Exporting> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (stop, stopping) = watch::channel(false);
        let thread = thread::Builder::new().name("tracing".into());
        let thread = thread.spawn(move || {
            runtime.block_on(self.run(stopping, &report));
            // A name lookup may still be under way.
            runtime.shutdown_background();
        })?;
        Ok(Exporting {
            stop,
            thread: Some(thread),
        })
    }

    async fn run(mut self, stopping: watch::Receiver<bool>, report: &impl Fn(u64, &str)) {
        let (buffer, mut overdue) = (self.buffer.clone(), stopping.clone());
        let reporting = async {
            loop {
                buffer.has_dropped.notified().await;
                buffer.report_drops(report);
                sleep(BETWEEN_REPORTS).await;
            }
        };
        tokio::select! {
            () = self.send_all(stopping, report) => {}
            () = reporting => {}
            () = async { _ = overdue.changed().await; sleep(STOP_GRACE).await } => {}
        }
        buffer.report_drops(report);
        if let left @ 1.. = self.batch.len() + self.spans.len() {
            report(
                left as u64,
                "the broker stopped before the collector took them",
            );
        }
    }

    async fn send_all(&mut self, mut stopping: watch::Receiver<bool>, report: &impl Fn(u64, &str)) {
        loop {
            tokio::select! {
                biased;
                Some(first) = self.spans.recv() => self.batch.push(first),
                _ = stopping.wait_for(|&is_stopping| is_stopping) => return,
            }
            if self.spans.len() < BATCH {
                sleep(GATHER).await;
            }
            let more = std::iter::from_fn(|| self.spans.try_recv().ok());
            self.batch.extend(more.take(BATCH - 1));
            if let Some((lost, why)) = self.send_batch().await {
                report(lost, &why);
            }
            let bytes = self.batch.drain(..).map(|span| span.size()).sum();
            self.buffer.ended.fetch_sub(bytes, Relaxed);
        }
    }

    /// Returns how many spans were lost, if any, and why.
    async fn send_batch(&self) -> Option<(u64, String)> {
        let (body, count) = (
            otlp::request(&self.node, &self.batch),
            self.batch.len() as u64,
        );
        let mut pauses = PAUSES.into_iter();
        loop {
            let failure = match self.collector.post(body.clone()).await {
                Ok(answer) => {
                    let (rejected, why) = otlp::rejected(&answer)?;
                    let why = format!("{} rejected them: {why:?}", self.collector);
                    return Some((rejected.min(count), why));
                }
                Err(failure) => failure,
            };
            let Some((asked, pause)) = failure.retry_after.zip(pauses.next()) else {
                return Some((count, failure.cause));
            };
            sleep(asked.clamp(pause.mul_f64(0.5 + fastrand::f64()), LONGEST_PAUSE)).await;
        }
    }
}

impl Buffer {
    /// Adds a span's size to `used`, or counts the span as dropped.
    fn admit(&self, used: &AtomicUsize, span: &Span) -> bool {
        let size = span.size();
        let fits = used.fetch_add(size, Relaxed) + size <= MAX_WAITING_BYTES;
        if !fits {
            used.fetch_sub(size, Relaxed);
            if self.dropped.fetch_add(1, Relaxed) == 0 {
                self.has_dropped.notify_one();
            }
        }
        fits
    }

    fn report_drops(&self, report: &impl Fn(u64, &str)) {
        if let dropped @ 1.. = self.dropped.swap(0, Relaxed) {
            let why = "the collector or a subscriber is not keeping up; trace fewer topics, or sample less";
            report(dropped, why);
        }
    }
}

impl Drop for Exporting {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        _ = self.thread.take().map(JoinHandle::join);
    }
}
