//! What the broker says about itself: log lines, tallies and `#LOG` events.

use std::fmt::Display;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::Mutex;
use serde::Serialize;
use topicmesh_message::VpnId;
use topicmesh_topic::escape_level;
use tracing::field;

use crate::client::Client;
use crate::mailbox::Command;
use crate::node::Node;

/// How many log lines and events one cause may raise in a second. The tally misses none.
const REPORTS_PER_SECOND: u32 = 100;

/// A `#LOG` message, on its way to the shard that publishes them all in order.
pub struct Event {
    pub vpn: VpnId,
    pub topic: String,
    pub payload: Vec<u8>,
}

/// Whom an event is about.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Node,
    /// A connection that has not become a client.
    Stranger(SocketAddr),
    /// The same, when it is known which VPN it was meant for.
    Visitor(VpnId, SocketAddr),
    Client(&'a Client),
    Vpn(VpnId),
    /// Somebody who is making requests in a VPN, and from where.
    Administrator(VpnId, &'a str, Option<SocketAddr>),
}

/// A [`Subject`] as the log and the event name it.
#[derive(Serialize)]
struct Identity<'a> {
    #[serde(skip)]
    vpn_id: Option<VpnId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vpn: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<SocketAddr>,
}

#[derive(Serialize)]
struct Payload<'a> {
    level: &'static str,
    event: &'static str,
    node: &'a str,
    #[serde(flatten)]
    identity: Identity<'a>,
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

/// A macro, because `tracing` needs the level to be a constant.
macro_rules! log {
    ($level:ident, $payload:expr) => {{
        let Payload {
            event,
            identity,
            detail,
            total,
            ..
        } = $payload;
        let Identity {
            vpn,
            user,
            client,
            address,
            ..
        } = identity;
        let (vpn, address) = (vpn.as_deref(), address.map(field::display));
        tracing::$level!(event, vpn, user, client, address, total, "{detail}");
    }};
}

impl Node {
    /// Announces something routine.
    pub fn announce(&self, event: &'static str, subject: Subject<'_>, detail: &dyn Display) {
        let detail = detail.to_string();
        let payload = self.payload("INFO", event, subject, &detail);
        log!(debug, &payload);
        self.raise(&payload);
    }

    /// Logs and announces what an administrator has done, however much that is.
    pub fn audit(&self, subject: Subject<'_>, deed: &dyn Display) {
        let detail = deed.to_string();
        let payload = self.payload("INFO", "AUDIT", subject, &detail);
        log!(info, &payload);
        self.raise(&payload);
    }

    /// Counts `count` drops or refusals, and logs and announces them unless too many just were.
    pub fn report(
        &self,
        cause: &'static str,
        count: u64,
        subject: Subject<'_>,
        detail: &dyn Display,
    ) {
        if let total @ Some(_) = self.tallies.add(cause, count, Instant::now()) {
            let detail = detail.to_string();
            let payload = Payload {
                total,
                ..self.payload("WARN", cause, subject, &detail)
            };
            log!(warn, &payload);
            self.raise(&payload);
        }
    }

    fn payload<'a>(
        &'a self,
        level: &'static str,
        event: &'static str,
        subject: Subject<'a>,
        detail: &'a str,
    ) -> Payload<'a> {
        let mut identity = subject.identify();
        identity.vpn = identity.vpn_id.and_then(|VpnId(number)| {
            let directory = self.logins.directory();
            directory
                .definitions()
                .vpn_names()
                .nth(number as usize)
                .map(Into::into)
        });
        Payload {
            level,
            event,
            node: &self.settings.node_name,
            identity,
            detail,
            total: None,
        }
    }

    /// An event stays in the VPN that it is about. The node's own go to the default VPN.
    fn raise(&self, payload: &Payload<'_>) {
        let Payload {
            level,
            event,
            node,
            identity,
            ..
        } = payload;
        let topic = match identity.vpn.as_ref().zip(identity.client.map(escape_level)) {
            Some((vpn, client)) => format!("#LOG/{level}/CLIENT/{node}/{event}/{vpn}/{client}"),
            None => format!("#LOG/{level}/SYSTEM/{node}/{event}"),
        };
        self.mailboxes[0].post(Command::Publish(Event {
            vpn: identity.vpn_id.unwrap_or(VpnId::DEFAULT),
            topic,
            payload: serde_json::to_vec(payload).expect("strings and numbers serialise"),
        }));
    }
}

impl<'a> Subject<'a> {
    fn identify(self) -> Identity<'a> {
        let (vpn_id, user, client, address) = match self {
            Self::Node => (None, None, None, None),
            Self::Stranger(address) => (None, None, None, Some(address)),
            Self::Visitor(vpn, address) => (Some(vpn), None, None, Some(address)),
            Self::Client(it) => (
                Some(it.vpn),
                it.user.as_deref(),
                Some(&*it.name),
                Some(it.outlet.peer),
            ),
            Self::Vpn(vpn) => (Some(vpn), None, None, None),
            Self::Administrator(vpn, name, address) => (Some(vpn), Some(name), None, address),
        };
        Identity {
            vpn_id,
            vpn: None,
            user,
            client,
            address,
        }
    }
}

impl Tallies {
    pub fn total(&self, cause: &str) -> u64 {
        self.0.lock().get(cause).map_or(0, |tally| tally.total)
    }

    pub fn add_quietly(&self, cause: &'static str, count: u64) {
        self.add(cause, count, Instant::now());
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
