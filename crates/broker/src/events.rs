//! What the broker says about itself: log lines, tallies and `#LOG` events.

use std::fmt::Display;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::Mutex;
use serde::Serialize;
use topicmesh_topic::escape_level;
use tracing::field;

use crate::client::Client;
use crate::mailbox::Command;
use crate::node::Node;

/// How many log lines and events one cause may raise in a second. The tally misses none.
const REPORTS_PER_SECOND: u32 = 100;

/// A `#LOG` message, on its way to the shard that publishes them all in order.
pub struct Event {
    pub topic: String,
    pub payload: Vec<u8>,
}

/// Whom an event is about.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Node,
    /// A connection that has not become a client.
    Stranger(SocketAddr),
    Client(&'a Client),
}

#[derive(Serialize)]
struct Payload<'a> {
    level: &'static str,
    event: &'static str,
    node: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<SocketAddr>,
    detail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<u64>,
}

/// Drops and refusals, counted by cause.
#[derive(Default)]
pub struct Tallies(Mutex<HashMap<&'static str, Tally>>);

struct Tally {
    total: u64,
    second_began: Instant,
    reports_this_second: u32,
}

impl Node {
    /// Announces something routine.
    pub fn announce(&self, event: &'static str, subject: Subject<'_>, detail: &dyn Display) {
        let detail = detail.to_string();
        let (client, address) = subject.identify();
        tracing::debug!(
            event,
            client,
            address = address.map(field::display),
            "{detail}"
        );
        self.raise("INFO", event, subject, &detail, None);
    }

    /// Counts `count` drops or refusals, and logs and announces them unless too many just were.
    pub fn report(
        &self,
        cause: &'static str,
        count: u64,
        subject: Subject<'_>,
        detail: &dyn Display,
    ) {
        if let Some(total) = self.tallies.add(cause, count, Instant::now()) {
            let detail = detail.to_string();
            let (client, address) = subject.identify();
            tracing::warn!(
                event = cause,
                client,
                address = address.map(field::display),
                total,
                "{detail}"
            );
            self.raise("WARN", cause, subject, &detail, Some(total));
        }
    }

    fn raise(
        &self,
        level: &'static str,
        event: &'static str,
        subject: Subject<'_>,
        detail: &str,
        total: Option<u64>,
    ) {
        let node = &self.settings.node_name;
        let (client, address) = subject.identify();
        let topic = match client.map(escape_level) {
            Some(client) => format!("#LOG/{level}/CLIENT/{node}/{event}/default/{client}"),
            None => format!("#LOG/{level}/SYSTEM/{node}/{event}"),
        };
        let payload = Payload {
            level,
            event,
            node,
            client,
            address,
            detail,
            total,
        };
        let payload = serde_json::to_vec(&payload).expect("strings and numbers serialise");
        self.mailboxes[0].post(Command::Publish(Event { topic, payload }));
    }
}

impl<'a> Subject<'a> {
    fn identify(self) -> (Option<&'a str>, Option<SocketAddr>) {
        match self {
            Self::Node => (None, None),
            Self::Stranger(address) => (None, Some(address)),
            Self::Client(client) => (Some(&client.name), Some(client.outlet.peer)),
        }
    }
}

impl Tallies {
    pub fn total(&self, cause: &str) -> u64 {
        self.0.lock().get(cause).map_or(0, |tally| tally.total)
    }

    /// The new total, if it may be reported.
    fn add(&self, cause: &'static str, count: u64, now: Instant) -> Option<u64> {
        let mut tallies = self.0.lock();
        let tally = tallies.entry(cause).or_insert(Tally {
            total: 0,
            second_began: now,
            reports_this_second: 0,
        });
        if now.saturating_duration_since(tally.second_began) >= Duration::from_secs(1) {
            (tally.second_began, tally.reports_this_second) = (now, 0);
        }
        tally.total += count;
        tally.reports_this_second += 1;
        (tally.reports_this_second <= REPORTS_PER_SECOND).then_some(tally.total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_in_full_and_reported_in_part() {
        let (tallies, start) = (Tallies::default(), Instant::now());
        let reported = (0..1000).filter_map(|_| tallies.add("FLOOD", 2, start));
        assert_eq!(reported.count(), REPORTS_PER_SECOND as usize);
        assert_eq!(tallies.add("OTHER", 1, start), Some(1));
        assert_eq!(
            tallies.add("FLOOD", 1, start + Duration::from_secs(1)),
            Some(2001)
        );
    }
}
