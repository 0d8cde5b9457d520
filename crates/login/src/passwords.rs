//! The way of a password: its turn, the memory, then the pool.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use topicmesh_credential::{HashMemory, PasswordHash};

use crate::digest::Digest;
use crate::failures::{Failures, Source};
use crate::flights::Flights;
use crate::pool::{LONGEST_WAIT, Lane, Pool};
use crate::table::Table;
use crate::{Denial, lock};

const REMEMBERED_USERS: usize = 262_144;
const REMEMBERED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

pub(crate) struct Passwords {
    pool: Pool,
    flights: Flights,
    /// The verified credential of each account.
    memory: Mutex<Table<Digest>>,
    by_name: Failures,
    by_address: Failures,
    /// What the password of an unknown user is hashed against: the last real hash, so that the
    /// time is the same where hashes are not of the default cost.
    decoy: Mutex<PasswordHash>,
}

#[derive(Clone, Copy)]
struct Attempt {
    /// The hash is part of it, so users of one name in two VPNs do not displace each other.
    account: Digest,
    credential: Digest,
}

impl Attempt {
    fn new(user: &str, password: &[u8], hash: Option<&PasswordHash>) -> Self {
        let (user, hash) = (
            user.as_bytes(),
            hash.map_or("", PasswordHash::as_str).as_bytes(),
        );
        Self {
            account: Digest::of(&[user, hash]),
            credential: Digest::of(&[user, hash, password]),
        }
    }
}

impl Passwords {
    pub fn new(workers: NonZeroUsize) -> Self {
        Self {
            pool: Pool::new(workers),
            flights: Flights::default(),
            memory: Mutex::new(Table::new(REMEMBERED_USERS, REMEMBERED_FOR)),
            by_name: Failures::new(5, Duration::from_secs(10)),
            by_address: Failures::new(20, Duration::from_secs(2)),
            decoy: Mutex::new(PasswordHash::decoy()),
        }
    }

    pub fn hashes(&self) -> u64 {
        self.pool.finished()
    }

    pub async fn check(
        self: &Arc<Self>,
        peer: IpAddr,
        user: &str,
        password: &[u8],
        hash: Option<&PasswordHash>,
    ) -> Result<(), Denial> {
        let name = Source::name(peer, user);
        self.by_name.wait_turn(name).await?;
        let attempt = Attempt::new(user, password, hash);
        if self.remembers(attempt) {
            return Ok(());
        }
        // Not being let in at once already tells a guesser that the guess is wrong. So it counts
        // now, though it may end as `Busy`, be dropped, or turn out right.
        let counted = self.by_name.count_if_new(name, attempt.credential);
        if self
            .judge(Source::address(peer), attempt, password, hash)
            .await?
        {
            return Ok(());
        }
        if !counted {
            self.by_name.count(name);
        }
        Err(Denial::Wrong)
    }

    pub async fn hash(
        &self,
        user: &str,
        password: &[u8],
        current: Option<&PasswordHash>,
    ) -> PasswordHash {
        if let Some(current) = current {
            let attempt = Attempt::new(user, password, Some(current));
            let (hash, password) = (current.clone(), password.to_vec());
            if self.remembers(attempt)
                || self
                    .administer(move |memory| hash.verify_in(&password, memory))
                    .await
            {
                self.remember(attempt);
                return current.clone();
            }
        }
        let owned = password.to_vec();
        let hash = self
            .administer(move |memory| PasswordHash::new_in(&owned, memory))
            .await;
        self.remember(Attempt::new(user, password, Some(&hash)));
        hash
    }

    async fn judge(
        self: &Arc<Self>,
        address: Source,
        attempt: Attempt,
        password: &[u8],
        hash: Option<&PasswordHash>,
    ) -> Result<bool, Denial> {
        // For when the pool turns out far slower than it expected.
        let deadline = Instant::now() + 2 * LONGEST_WAIT;
        let mut flight = timeout_at(deadline, self.flights.join(attempt.credential))
            .await
            .or(Err(Denial::Busy))?;
        // A flight may have ended since the memory was last asked.
        if let Some(right) = flight
            .verdict
            .or_else(|| self.remembers(attempt).then_some(true))
        {
            return Ok(right);
        }
        let lane = if self.by_address.is_suspect(address) {
            Lane::Yielding
        } else {
            Lane::Ordinary
        };
        let place = self.pool.try_enter(lane)?;
        let worker = timeout_at(deadline, self.pool.worker(place))
            .await
            .or(Err(Denial::Busy))?;

        let (this, password) = (self.clone(), password.to_vec());
        let (known, hash) = (hash.is_some(), self.hash_or_decoy(hash));
        // The job records the outcome itself: a client that hangs up meanwhile neither wastes
        // the work nor escapes the count.
        let job = move |memory: &mut HashMemory| {
            let right = hash.verify_in(&password, memory) && known;
            if right {
                this.remember(attempt);
            } else {
                this.by_address.count(address);
            }
            *flight.verdict = Some(right);
            drop(flight);
            right
        };
        Ok(worker.run(job).await)
    }

    async fn administer<T: Send + 'static>(
        &self,
        hash: impl FnOnce(&mut HashMemory) -> T + Send + 'static,
    ) -> T {
        self.pool
            .worker(self.pool.enter(Lane::Administration))
            .await
            .run(hash)
            .await
    }

    fn hash_or_decoy(&self, hash: Option<&PasswordHash>) -> PasswordHash {
        let mut decoy = lock(&self.decoy);
        if let Some(hash) = hash {
            decoy.clone_from(hash);
        }
        decoy.clone()
    }

    fn remembers(&self, attempt: Attempt) -> bool {
        lock(&self.memory)
            .get(&attempt.account)
            .is_some_and(|known| *known == attempt.credential)
    }

    fn remember(&self, attempt: Attempt) {
        lock(&self.memory).insert(attempt.account, attempt.credential);
    }
}
