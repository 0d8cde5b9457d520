//! Finding a trace's events among all that a VPN's replay logs and caches keep.

use std::collections::BTreeMap;
use std::io;

use bumpalo::Bump;
use topicmesh_access::Rights;
use topicmesh_lineage::{Clues, TraceId, arrange};
use topicmesh_message::Message;
use topicmesh_resource::{Since, StoredMessage, Trace, TracedEvent};
use topicmesh_spool::{Cursor, MessageId, Progress, Stored, decode_content, describe};
use topicmesh_topic::Filter;

use super::{Admin, Result};
use crate::guaranteed::engine::{Engine, ROUND_BUDGET};

/// How much one step reads. Publishers wait for it.
const STEP_BYTES: usize = ROUND_BUDGET / 8;
const MAX_EVENTS: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;
/// How much of each payload is shown.
const PAYLOAD_BYTES: usize = 1024;

struct Search {
    /// What is still to be read, from the last.
    cursors: Vec<Cursor>,
    /// Later messages are not waited for, or a search of a busy log might never end.
    end: MessageId,
    findings: Findings,
}

struct Findings {
    id: TraceId,
    /// A message that is both logged and cached has one number.
    events: BTreeMap<MessageId, Finding>,
    bytes: usize,
    is_complete: bool,
}

struct Finding {
    message: StoredMessage,
    size: usize,
    clues: Clues,
}

impl Admin {
    /// The kept events within `filter` that share a trace id and that the caller may receive.
    pub async fn trace(&self, id: TraceId, filter: Filter<'static>) -> Result<Trace> {
        // Each event is judged, so only what no rule covers needs the filter judged.
        let vpn = match filter.is_reserved() {
            true => self.admit_reading(&filter)?,
            false => self.readable_vpn()?,
        };
        let begin = self.run(move |_, Engine { leader, store, .. }, _| {
            let values = leader.last_values(vpn, filter.clone());
            let logs = leader.replay(vpn, filter, Since::Start, store)?;
            let cursors = [values].into_iter().chain(logs).map(Cursor::browsing);
            Ok(Ok((cursors.collect(), leader.state.next_message_id())))
        });
        let (cursors, end) = begin.await?;
        let findings = Findings {
            id,
            events: BTreeMap::new(),
            bytes: 0,
            is_complete: true,
        };
        let mut search = Search {
            cursors,
            end,
            findings,
        };
        while !search.cursors.is_empty() {
            let step = self.run(move |admin, engine, _| {
                search.step(engine, &admin.current_rights())?;
                Ok(Ok(search))
            });
            search = step.await?;
        }
        Ok(search.findings.into_trace())
    }
}

impl Search {
    fn step(&mut self, engine: &mut Engine, rights: &Rights) -> io::Result<()> {
        let Some(cursor) = self.cursors.last_mut() else {
            return Ok(());
        };
        let (arena, mut budget, findings) = (Bump::new(), STEP_BYTES, &mut self.findings);
        let progress =
            (engine.leader).advance(cursor, &mut engine.store, &mut budget, |id, it| {
                findings.consider(id, it, rights, &arena)?;
                Ok(findings.is_complete)
            })?;
        // Only a log's deletion overtakes a cursor that is browsing.
        findings.is_complete &= progress != Progress::Overtaken;
        if !findings.is_complete {
            self.cursors.clear();
        } else if progress == Progress::Done || cursor.position() >= Some(self.end.0) {
            self.cursors.pop();
        }
        Ok(())
    }
}

impl Findings {
    fn consider(
        &mut self,
        id: MessageId,
        Stored { header, content }: Stored<'_>,
        rights: &Rights,
        arena: &Bump,
    ) -> io::Result<()> {
        let message = decode_content(content, arena)?;
        let Some(clues) = self.id.find_in(&message) else {
            return Ok(());
        };
        if !rights.may_receive(message.topic) || self.events.contains_key(&id) {
            return Ok(());
        }
        if self.events.len() == MAX_EVENTS || self.bytes > MAX_BYTES {
            self.is_complete = false;
            return Ok(());
        }
        let (size, payload) = (message.payload.len(), beginning(message.payload));
        self.bytes += content.len() - size + payload.len();
        let message = describe(
            id,
            &Message { payload, ..message },
            &header,
            header.expires_at,
        );
        self.events.insert(
            id,
            Finding {
                message,
                size,
                clues,
            },
        );
        Ok(())
    }

    fn into_trace(self) -> Trace {
        let found: Vec<_> = self.events.into_values().collect();
        let places = arrange(&found.iter().map(|it| &it.clues).collect::<Vec<_>>());
        let events = places.into_iter().map(|place| {
            let event = &found[place.event];
            TracedEvent {
                message: event.message.clone(),
                size: event.size as u64,
                span_id: event.clues.span.clone(),
                caused_by: place.cause.map(|cause| found[cause].message.id),
                depth: place.depth as u32,
            }
        });
        Trace {
            events: events.collect(),
            complete: self.is_complete,
        }
    }
}

/// Text is cut between characters, so that it stays text.
fn beginning(payload: &[u8]) -> &[u8] {
    let start = &payload[..payload.len().min(PAYLOAD_BYTES)];
    match str::from_utf8(start) {
        Err(cut) if cut.error_len().is_none() && start.len() < payload.len() => {
            &start[..cut.valid_up_to()]
        }
        _ => start,
    }
}
