//! The background task: it drives one connection after another, until the client ends.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use topicmesh_mqtt::Reason;

use crate::dialer::{Dialer, HEAD_START, pause};
use crate::driver::Driver;
use crate::error::{Error, Result};
use crate::handshake::Connection;
use crate::link::{Link, State};

/// A connection that ends sooner than this has not ended the outage before it.
const STEADY: Duration = Duration::from_secs(1);
/// How long after a take-over the client's own attempt may still turn out to have caused it.
const STRAGGLER_LAG: Duration = Duration::from_secs(1);

/// What [`Options::on_change`](crate::Options::on_change) is told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// The connection has ended for this cause, and the client is looking for another. Direct
    /// messages may be missed from here on, in both directions.
    Lost(Error),
    /// The client is connected again, and its subscriptions are in place.
    Reconnected {
        /// The address that answered.
        url: String,
        /// Whether the broker still had the session, with its stored messages.
        session_present: bool,
    },
}

pub(crate) struct Recovery {
    link: Arc<Link>,
    dialer: Dialer,
    head_start: Duration,
    /// Whether every connection since the last announced one has found the session.
    session_present: bool,
}

impl Recovery {
    pub fn new(link: Arc<Link>, dialer: Dialer) -> Self {
        Self {
            link,
            dialer,
            head_start: HEAD_START,
            session_present: true,
        }
    }

    pub async fn run(mut self, mut connection: Connection) {
        let mut outage = None;
        let cause = loop {
            let began = Instant::now();
            let cause = self.drive(connection, outage.is_some()).await;
            let earlier = outage.filter(|_| began.elapsed() < STEADY);
            outage = earlier.or(Some(Instant::now()));
            match self.recover(cause, earlier.map(|it| it.elapsed())).await {
                Ok(next) => connection = next,
                Err(cause) => break cause,
            }
        };
        self.link.end(cause);
    }

    /// Returns why the connection ended.
    async fn drive(&mut self, connection: Connection, is_reconnection: bool) -> Error {
        let (options, address) = (self.dialer.options.clone(), self.dialer.address());
        self.session_present &= connection.terms.session_present || !is_reconnection;
        let announce = async {
            let renewed = |state: &mut State| (!state.outbox.is_renewing()).then_some(());
            if is_reconnection && self.link.until(renewed).await.is_ok() {
                options.announce(&Change::Reconnected {
                    url: address.url.clone(),
                    session_present: std::mem::replace(&mut self.session_present, true),
                });
            }
            pending().await
        };
        let displaced = async {
            while let Some(was_accepted) = self.dialer.straggler().await {
                if was_accepted {
                    return;
                }
            }
            pending().await
        };
        let driver = Driver::new(&self.link, &options, &address);
        let cause = tokio::select! {
            cause = driver.run(connection) => Some(cause),
            () = displaced => None,
            never = announce => never,
        };
        self.head_start = HEAD_START;
        if let Some(cause) = cause {
            let is_take_over = matches!(&cause, Error::Disconnected(why) if why.reason == Reason::SESSION_TAKEN_OVER);
            let straggler = timeout(STRAGGLER_LAG, self.dialer.straggler());
            if !is_take_over || !matches!(straggler.await, Ok(Some(_))) {
                return cause;
            }
        }
        // Racing again could end the same way for ever, if the broker is only slow.
        self.head_start = options.timeout;
        Error::lost("an earlier attempt to connect was answered late, and displaced it")
    }

    /// `outage` is how long it has lasted, if the connection that ended was no real end to it.
    async fn recover(&mut self, cause: Error, outage: Option<Duration>) -> Result<Connection> {
        let (link, options) = (&self.link, self.dialer.options.clone());
        let time = options.reconnect_timeout;
        let left = time.saturating_sub(outage.unwrap_or_default());
        if left.is_zero() || !cause.may_pass() || link.state.lock().is_done() {
            return Err(cause);
        }
        link.suspend(&cause)?;
        options.announce(&Change::Lost(cause.clone()));
        if matches!(cause, Error::Silent(_)) {
            self.dialer.demote();
        }
        let dialing = async {
            sleep(outage.map_or(Duration::ZERO, pause)).await;
            self.dialer.reconnect(left, self.head_start).await
        };
        let outcome = tokio::select! {
            outcome = dialing => outcome,
            _ = link.until(|state| state.is_done().then_some(())) => return Err(cause),
        };
        let connection = outcome.map_err(|failure| match failure.may_pass() {
            true => Error::GaveUp {
                cause: Box::new(cause),
                time,
                failure: Box::new(failure),
            },
            false => failure,
        })?;
        link.resume(connection.terms.clone());
        Ok(connection)
    }
}

impl Drop for Recovery {
    /// If the runtime stops first, calls from another runtime must not wait for ever.
    fn drop(&mut self) {
        self.link.end(Error::lost("its runtime has stopped"));
    }
}
