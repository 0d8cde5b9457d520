//! Lets identical logins that arrive together share one hash.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::OwnedMutexGuard;

use crate::digest::Digest;
use crate::lock;

/// How many logins hold a ticket, and the verdict once there is one.
type Waiting = (usize, Arc<tokio::sync::Mutex<Option<bool>>>);

/// The credentials under way.
#[derive(Clone, Default)]
pub(crate) struct Flights(Arc<Mutex<HashMap<Digest, Waiting>>>);

/// The sole right to judge a credential. If it is dropped with no verdict, the next login has it.
pub(crate) struct Flight {
    pub verdict: OwnedMutexGuard<Option<bool>>,
    _ticket: Ticket,
}

struct Ticket {
    flights: Flights,
    credential: Digest,
}

impl Flights {
    /// Waits for the identical logins that came earlier.
    pub async fn join(&self, credential: Digest) -> Flight {
        let verdict = {
            let mut flights = lock(&self.0);
            let (tickets, verdict) = flights.entry(credential).or_default();
            *tickets += 1;
            verdict.clone()
        };
        let ticket = Ticket {
            flights: self.clone(),
            credential,
        };
        Flight {
            verdict: verdict.lock_owned().await,
            _ticket: ticket,
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut flights = lock(&self.flights.0);
        if let Some((tickets, _)) = flights.get_mut(&self.credential) {
            *tickets -= 1;
            if *tickets == 0 {
                flights.remove(&self.credential);
            }
        }
    }
}
