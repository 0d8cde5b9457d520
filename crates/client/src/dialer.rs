//! Finding an address that answers.
//!
//! Addresses are tried in turn, and one that is slow goes on beside the next. So a broker may read
//! a CONNECT after another has won, and give it the session. Such attempts are therefore kept, to
//! tell that from a take-over by somebody else.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout};

use crate::address::Address;
use crate::error::{Error, Result};
use crate::handshake::{Connection, greet};
use crate::options::Options;
use crate::transport;

/// How long an address has before the next is tried too.
pub(crate) const HEAD_START: Duration = Duration::from_secs(1);
const SHORT_PAUSE: Duration = Duration::from_millis(100);
const LONG_PAUSE: Duration = Duration::from_secs(1);
/// An outage longer than this is no fail-over, and is worth less effort.
const LONG_OUTAGE: Duration = Duration::from_secs(10);

pub(crate) struct Dialer {
    pub options: Arc<Options>,
    /// The one in use, or to be tried first, is at the front.
    candidates: Vec<Candidate>,
}

struct Candidate {
    address: Arc<Address>,
    attempt: Option<Attempt>,
}

struct Attempt {
    outcome: BoxFuture<'static, Result<Connection>>,
    has_greeted: Arc<AtomicBool>,
}

impl Dialer {
    pub fn new(options: &Options, urls: &str) -> Result<Self> {
        let addresses = Address::parse_list(urls)?;
        let plain = addresses.iter().find(|it| it.tls_name.is_none());
        if let Some(plain) = plain.filter(|_| !options.tls.is_empty()) {
            return Err(Error::Address {
                url: plain.url.clone(),
                problem: "a CA or a certificate was given, so write https://, wss:// or mqtts://",
            });
        }
        options.connect_packet()?;
        let candidates = addresses.into_iter().map(|address| Candidate {
            address: Arc::new(address),
            attempt: None,
        });
        Ok(Self {
            options: Arc::new(options.clone()),
            candidates: candidates.collect(),
        })
    }

    pub fn address(&self) -> Arc<Address> {
        self.candidates[0].address.clone()
    }

    /// Makes the address in use the last to be tried.
    pub fn demote(&mut self) {
        self.candidates.rotate_left(1);
    }

    /// The first connection. It waits only for a broker that is there and not yet ready.
    pub async fn connect(&mut self) -> Result<Connection> {
        let is_hopeless = |failure: &Error| !matches!(failure, Error::Lost(_));
        let limit = self.options.timeout;
        let connection = self.dial(limit, HEAD_START, is_hopeless).await?;
        // Without a client id, each attempt is a session of its own.
        if self.options.client_id.is_empty() || !self.options.reconnects() {
            self.candidates.iter_mut().for_each(|it| it.attempt = None);
        }
        self.options = Arc::new(self.options.resuming(&connection.terms.client_id));
        Ok(connection)
    }

    pub async fn reconnect(&mut self, limit: Duration, head_start: Duration) -> Result<Connection> {
        self.dial(limit, head_start, |_| false).await
    }

    /// Waits for an attempt that lost the race to end, and says whether the broker accepted it.
    /// `None` if there is none left.
    pub async fn straggler(&mut self) -> Option<bool> {
        self.candidates.iter().find(|it| it.attempt.is_some())?;
        Some(self.next_outcome().await.1.is_ok())
    }

    /// Gives up after `limit`, or once every address has failed in a way that `is_hopeless`.
    async fn dial(
        &mut self,
        limit: Duration,
        head_start: Duration,
        is_hopeless: fn(&Error) -> bool,
    ) -> Result<Connection> {
        let (began, count) = (Instant::now(), self.candidates.len());
        let head_start = head_start.min(limit / count as u32);
        let mut due = Vec::from_iter((0..count as u32).map(|turn| head_start * turn));
        let mut failures = vec![None; count];
        let mut tried = 0;
        while !failures
            .iter()
            .all(|it| it.as_ref().is_some_and(is_hopeless))
        {
            let now = began.elapsed();
            if now >= limit {
                break;
            }
            for (index, due) in due.iter_mut().enumerate().filter(|it| *it.1 <= now) {
                self.candidates[index].begin(self.options.clone());
                *due = now.saturating_add(self.options.timeout);
                tried = tried.max(index + 1);
            }
            let wake = due.iter().copied().fold(limit, Duration::min);
            match timeout(wake - now, self.next_outcome()).await {
                Ok((index, Ok(connection))) => {
                    self.choose(index);
                    return Ok(connection);
                }
                Ok((index, Err(failure))) if failure.may_pass() => {
                    due[index] = began.elapsed() + pause(began.elapsed());
                    failures[index] = Some(failure);
                    if let Some(next) = due.get_mut(tried).filter(|_| index + 1 == tried) {
                        *next = Duration::ZERO;
                    }
                }
                Ok((_, Err(refusal))) => return Err(refusal),
                Err(_) => {}
            }
        }
        Err(self.unreachable(failures, limit))
    }

    fn choose(&mut self, index: usize) {
        self.candidates.rotate_left(index);
        for Candidate { attempt, .. } in &mut self.candidates {
            attempt.take_if(|it| !it.has_greeted.load(Relaxed));
        }
    }

    async fn next_outcome(&mut self) -> (usize, Result<Connection>) {
        poll_fn(|context| {
            for (index, candidate) in self.candidates.iter_mut().enumerate() {
                if let Some(attempt) = &mut candidate.attempt
                    && let Poll::Ready(outcome) = attempt.outcome.as_mut().poll(context)
                {
                    candidate.attempt = None;
                    return Poll::Ready((index, outcome));
                }
            }
            Poll::Pending
        })
        .await
    }

    fn unreachable(&self, failures: Vec<Option<Error>>, limit: Duration) -> Error {
        if let [Some(refusal @ Error::ConnectionRefused(_))] = &failures[..] {
            return refusal.clone();
        }
        let mut causes = Vec::new();
        for (Candidate { address, .. }, failure) in self.candidates.iter().zip(failures) {
            let url = address.url.clone();
            match failure {
                Some(Error::Unreachable(cause)) => causes.extend(cause),
                Some(Error::Lost(cause)) => causes.push((url, cause)),
                Some(refusal) => causes.push((url, refusal.to_string())),
                None => causes.push((url, format!("no answer came within {limit:.0?}"))),
            }
        }
        Error::Unreachable(causes)
    }
}

impl Candidate {
    /// Replaces any attempt that is under way.
    fn begin(&mut self, options: Arc<Options>) {
        let (address, has_greeted) = (self.address.clone(), Arc::new(AtomicBool::new(false)));
        let greeting = has_greeted.clone();
        let outcome = Box::pin(async move {
            let stream = transport::open(&address, &options.tls).await?;
            greeting.store(true, Relaxed);
            greet(stream, &address, &options).await
        });
        self.attempt = Some(Attempt {
            outcome,
            has_greeted,
        });
    }
}

/// How long to wait between two attempts. It varies, so that clients do not all come at once.
pub(crate) fn pause(outage: Duration) -> Duration {
    let mean = match outage < LONG_OUTAGE {
        true => SHORT_PAUSE,
        false => LONG_PAUSE,
    };
    mean.mul_f64(0.5 + fastrand::f64())
}
