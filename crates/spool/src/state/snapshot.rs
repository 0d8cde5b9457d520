//! The state as a checkpoint: a series of tagged, length-prefixed records.

use std::io::{self, Write};
use std::mem;
use std::sync::Arc;

use topicmesh_message::VpnId;

use super::digests::Chunks;
use super::{Durable, State};
use crate::codec::{Reader, Undecodable, Writer, undecodable};
use crate::{Command, Entry, QueueId};

/// The next message and queue numbers.
const COUNTERS: u8 = 1;
/// Commands that rebuild resources, sessions and digests.
const COMMANDS: u8 = 2;
/// One queue's messages.
const CONTENTS: u8 = 3;
/// One page of message locations.
const PAGE: u8 = 4;
/// Some topics of one VPN, with the numbers of their last values.
const VALUES: u8 = 5;

/// The state at one entry, unaffected by what follows.
#[derive(Clone)]
pub struct Snapshot {
    durable: Durable,
    digests: Chunks,
}

impl State {
    /// Cheap, since it shares whatever does not change afterwards.
    pub fn snapshot(&self) -> Snapshot {
        assert!(
            self.pending.is_empty() && self.unplaced.is_empty(),
            "a snapshot is of whole entries"
        );
        Snapshot {
            durable: self.durable.clone(),
            digests: self.digests.chunks.clone(),
        }
    }

    /// The reverse of [`Snapshot::write`].
    pub fn from_snapshot(mut bytes: &[u8]) -> Result<Self, Undecodable> {
        let mut state = Self::default();
        state.restore(&mut bytes)?;
        bytes
            .is_empty()
            .then_some(state)
            .ok_or_else(|| undecodable("a checkpoint is cut short"))
    }

    /// Like [`from_snapshot`](Self::from_snapshot), a part at a time: takes the whole records at
    /// the start of `bytes`, and leaves the rest in it.
    pub fn restore(&mut self, bytes: &mut &[u8]) -> Result<(), Undecodable> {
        let mut records = Reader(bytes);
        while let (Ok(tag), Ok(record)) = (records.number(), records.bytes()) {
            self.restore_record(tag, Reader(record))?;
            *bytes = records.0;
        }
        Ok(())
    }

    fn restore_record(&mut self, tag: u8, mut record: Reader<'_>) -> Result<(), Undecodable> {
        match tag {
            COUNTERS => {
                (self.durable.next_message, self.durable.next_queue) =
                    (record.number()?, record.number()?)
            }
            COMMANDS => self.replay(record.0)?,
            CONTENTS => {
                let (id, mut decoded) = (
                    QueueId(record.number()?),
                    Err(undecodable("messages without a queue")),
                );
                self.change_queue(id, |queue, _| decoded = queue.decode_contents(&mut record));
                decoded?;
            }
            VALUES => self
                .values_mut(VpnId(record.number()?))
                .decode_leaf(&mut record)?,
            PAGE => self.durable.table.decode_page(&mut record)?,
            _ => return Err(undecodable("unknown record in a checkpoint")),
        }
        Ok(())
    }
}

impl Snapshot {
    /// Writes in small pieces, so `out` should be buffered. Equal states give equal bytes.
    pub fn write(mut self, out: &mut impl Write) -> io::Result<()> {
        // First, and let go of one by one, since each that changes meanwhile is held twice.
        for (vpn, values) in mem::take(&mut self.durable.values).into_iter().enumerate() {
            for leaf in Arc::unwrap_or_clone(values).into_leaves() {
                record(out, VALUES, |body| {
                    body.number(vpn as u64);
                    leaf.encode(body);
                })?;
            }
        }
        let durable = &self.durable;
        record(out, COUNTERS, |body| {
            body.number(durable.next_message);
            body.number(durable.next_queue);
        })?;
        record(out, COMMANDS, |body| {
            Command::Define(durable.definitions.clone()).encode(body)
        })?;
        let mut ids: Vec<_> = durable.queues.keys().copied().collect();
        ids.sort_unstable();
        for id in ids {
            record(out, COMMANDS, |body| {
                self.define(id, body);
                for (&lane, &last) in &durable.queues[&id].offered {
                    Command::Offer {
                        queue: id,
                        entry: Entry { lane, id: last },
                    }
                    .encode(body);
                }
            })?;
            if !durable.queues[&id].is_empty() {
                record(out, CONTENTS, |body| {
                    body.number(id.0);
                    durable.queues[&id].encode_contents(body);
                })?;
            }
        }
        for chunk in &self.digests {
            record(out, COMMANDS, |body| {
                chunk
                    .iter()
                    .for_each(|&digest| Command::Remember(digest).encode(body))
            })?;
        }
        durable
            .table
            .encode_pages()
            .try_for_each(|page| record(out, PAGE, |body| *body = page))
    }

    fn define(&self, id: QueueId, out: &mut Vec<u8>) {
        let queue = &self.durable.queues[&id];
        let Some(session) = self.durable.sessions.get(&id) else {
            let (kind, source, settings) = (queue.kind, queue.source, queue.settings.clone());
            Command::PutQueue {
                queue: id,
                vpn: queue.vpn,
                kind,
                source,
                settings,
            }
            .encode(out);
            queue
                .floor
                .into_iter()
                .for_each(|floor| Command::Trim { queue: id, floor }.encode(out));
            return;
        };

        Command::CreateSession {
            queue: id,
            vpn: queue.vpn,
            name: &queue.name,
            inbox: session.inbox,
        }
        .encode(out);
        session.commands(id).for_each(|command| command.encode(out));
    }
}

fn record(out: &mut impl Write, tag: u8, fill: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
    let (mut head, mut body) = (vec![tag], Vec::new());
    fill(&mut body);
    head.number(body.len() as u64);
    out.write_all(&head)?;
    out.write_all(&body)
}
