//! The messages that have been pulled and not yet settled.
//!
//! A pull's guest holds its messages, and its receipts hold the guest. So when the last receipt is
//! settled or lapses the guest leaves, and the queue takes back whatever it still had.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tokio::task::AbortHandle;
use tokio::time::timeout;
use topicmesh_broker::{Caller, Guest, Ticket};

use crate::failure::Failure;

/// How many of one user's pulls may be waiting or unsettled.
const MAX_PULLS: usize = 4096;

#[derive(Default)]
pub struct Leases {
    held: Mutex<HashMap<Receipt, (Arc<Lease>, Ticket)>>,
    pulls: Arc<Mutex<HashMap<Caller, usize>>>,
}

/// A random name for one delivery of one message.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Receipt(u128);

/// One of a user's [`MAX_PULLS`].
pub struct Seat {
    caller: Caller,
    pulls: Arc<Mutex<HashMap<Caller, usize>>>,
}

/// What one pull was given.
pub struct Lease {
    pub guest: Arc<Guest>,
    seat: Seat,
    timer: OnceLock<AbortHandle>,
}

impl Leases {
    pub fn seat(&self, caller: Caller) -> Result<Seat, Failure> {
        let mut pulls = lock(&self.pulls);
        let count = pulls.entry(caller.clone()).or_default();
        if *count == MAX_PULLS {
            return Err(Failure::TooManyPulls(MAX_PULLS));
        }
        *count += 1;
        let pulls = self.pulls.clone();
        Ok(Seat { caller, pulls })
    }

    /// Keeps the messages from other consumers for `time`, or until the broker ends the guest.
    /// Returns the means to end that sooner.
    pub fn grant(
        self: &Arc<Self>,
        seat: Seat,
        guest: Arc<Guest>,
        tickets: Vec<(Receipt, Ticket)>,
        time: Duration,
    ) -> impl FnOnce() + Send + use<> {
        let lease = Arc::new(Lease {
            guest: guest.clone(),
            seat,
            timer: OnceLock::new(),
        });
        let receipts = Arc::<[Receipt]>::from_iter(tickets.iter().map(|it| it.0));
        let entry = |(receipt, ticket)| (receipt, (lease.clone(), ticket));
        lock(&self.held).extend(tickets.into_iter().map(entry));

        let leases = self.clone();
        let end = move || {
            let mut held = lock(&leases.held);
            receipts.iter().for_each(|it| _ = held.remove(it));
        };
        let lapse = end.clone();
        let timer = tokio::spawn(async move {
            // The guest has no credit left, so all that it can receive is its ending.
            let ending = async { while guest.receive().await.is_ok() {} };
            _ = timeout(time, ending).await;
            lapse();
        });
        _ = lease.timer.set(timer.abort_handle());
        end
    }

    /// Gives up a receipt, which is as good as unknown to anybody but the user who pulled it.
    pub fn redeem(&self, receipt: Receipt, caller: &Caller) -> Option<(Arc<Lease>, Ticket)> {
        let mut held = lock(&self.held);
        let is_theirs = held.get(&receipt)?.0.seat.caller == *caller;
        is_theirs.then(|| held.remove(&receipt))?
    }
}

impl Receipt {
    /// One call to the system serves a whole pull.
    pub fn mint(count: usize) -> Vec<Self> {
        let mut random = vec![[0; 16]; count];
        getrandom::fill(random.as_flattened_mut()).expect("the system has random numbers");
        Vec::from_iter(random.into_iter().map(u128::from_ne_bytes).map(Self))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let number = u128::from_str_radix(text, 16).ok();
        number.filter(|_| text.len() == 32).map(Self)
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut pulls = lock(&self.pulls);
        match pulls.get_mut(&self.caller) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = pulls.remove(&self.caller),
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.timer.get().inspect(|timer| timer.abort());
    }
}

/// Both tables are whole between any two statements, so a poisoned lock is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
