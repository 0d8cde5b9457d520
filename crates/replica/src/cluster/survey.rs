//! Greeting the peers that Raft does not hear from, to learn why.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{MissedTickBehavior, interval};

use super::card::{Card, Standing};
use super::{Member, Outlook};
use crate::raft::Seat;

const ROUND: Duration = Duration::from_millis(200);

/// What each such peer last said, or why it said nothing.
pub type Sightings = BTreeMap<String, Result<Card, String>>;

impl Member {
    pub(super) async fn survey(&self) -> Infallible {
        let (mut greetings, mut called) = (FuturesUnordered::new(), Vec::new());
        let mut rounds = interval(ROUND);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                Some((name, outcome)) = greetings.next() => {
                    called.retain(|other| *other != name);
                    self.note(name, outcome);
                }
                _ = rounds.tick() => for seat in self.unheard() {
                    if !called.contains(&seat.name) {
                        called.push(seat.name.clone());
                        greetings.push(async move {
                            let card = self.greet(&seat, None).await.map(|(_, card)| card);
                            (seat.name, card)
                        });
                    }
                },
            }
        }
    }

    /// Whom to greet now. What was known of the rest is forgotten.
    fn unheard(&self) -> Vec<Seat> {
        let metrics = self.metrics();
        let is_following = matches!(*self.0.outlook.borrow(), Outlook::Following { .. });
        let heard = self.heard();
        let mut seats = self.roster(metrics.as_ref());
        seats.retain(|it| it.name != **self.name() && !is_following && !heard.contains(&it.name));
        if metrics.is_some() {
            let mut sightings = self.0.sightings.lock();
            sightings.retain(|name, _| seats.iter().any(|seat| seat.name == *name));
        }
        seats
    }

    fn note(&self, name: String, outcome: io::Result<Card>) {
        let sighting = outcome.map_err(describe);
        let before = self
            .0
            .sightings
            .lock()
            .insert(name.clone(), sighting.clone());
        // Any other member gives these as its reason for not serving.
        if *self.0.outlook.borrow() == Outlook::Leading
            && let Err(problem) = &sighting
            && before.and_then(Result::err).as_deref().map(gist) != Some(gist(problem))
        {
            tracing::warn!("member {name} {problem}");
        }
    }

    /// A member that has yet to join takes a caller's word too, as its file may lack the leader.
    pub(super) fn note_caller(&self, card: Card) {
        let is_known = self
            .0
            .charter
            .members
            .keys()
            .any(|name| **name == card.name);
        let is_summons = card.standing.cluster().is_some()
            && card.roster.iter().any(|name| *name == **self.name());
        if self.group().is_none() && card.name != **self.name() && (is_known || is_summons) {
            self.0.sightings.lock().insert(card.name.clone(), Ok(card));
        }
    }

    pub(super) fn cards(&self) -> Vec<Card> {
        self.0
            .sightings
            .lock()
            .values()
            .flatten()
            .cloned()
            .collect()
    }

    /// How each peer stands that has been greeted, as the end of a sentence.
    pub(super) fn describe_peers(&self) -> String {
        let sightings = self.0.sightings.lock();
        let told = sightings
            .iter()
            .filter_map(|(name, sighting)| match sighting {
                Ok(Card {
                    standing: Standing::Member { .. },
                    ..
                }) => None,
                Ok(card) => Some(format!("; {name} {}", card.standing.describe())),
                Err(problem) => Some(format!("; {name} {problem}")),
            });
        told.collect()
    }
}

/// Why a greeting failed, as the end of a sentence about the peer.
pub fn describe(error: io::Error) -> String {
    match error.kind() {
        ErrorKind::PermissionDenied => format!("is refused: {error}"),
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
            "is unreachable: it hangs up".into()
        }
        _ => format!("is unreachable: {error}"),
    }
}

/// A problem without its cause, which can change with each attempt.
fn gist(problem: &str) -> &str {
    problem.split_once(':').map_or(problem, |(gist, _)| gist)
}
