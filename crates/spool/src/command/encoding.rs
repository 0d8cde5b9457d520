//! Commands as the log holds them: a tag, then numbers and fields.

use std::sync::Arc;
use std::time::Duration;

use topicmesh_message::VpnId;
use topicmesh_resource::QueueKind;

use super::{Command, Exchange, StoredSubscription};
use crate::codec::{Reader, Result, Writer, undecodable};
use crate::{Entry, Floor, Header, Lane, MessageId, QueueId};

const KINDS: [QueueKind; 7] = [
    QueueKind::Administered,
    QueueKind::Temporary,
    QueueKind::Share,
    QueueKind::Endpoint,
    QueueKind::Cache,
    QueueKind::Replay,
    QueueKind::Durable,
];

impl<'a> Command<'a> {
    /// Appends the command. A body, if it has one, comes last.
    #[inline]
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Enqueue {
                id,
                ref targets,
                key,
                body,
            } => {
                put(out, 1, [id.0, key.into()]);
                encode_targets(targets, out);
                out.bytes(body);
            }
            Self::Offer { queue, entry } => _ = put_entry(out, 25, queue, entry),
            Self::ForgetOffers { queue } => _ = put(out, 26, [queue.0]),
            Self::Link {
                queue,
                id,
                key,
                ref header,
            } => {
                let (priority, stored_at) = (header.priority.into(), header.stored_at);
                put(out, 20, [queue.0, id.0, key.into(), stored_at, priority])
                    .optional(header.expires_at);
            }
            Self::Cache {
                vpn,
                topic,
                id,
                depth,
            } => put(out, 21, [vpn.0.into(), id.0, depth.into()]).text(topic),
            Self::Uncache {
                vpn,
                topic,
                through,
            } => put(out, 22, [vpn.0.into(), through.0]).text(topic),
            Self::Trim { queue, floor } => _ = put(out, 23, [queue.0, floor.id.0, floor.time]),
            Self::Remove { queue, entry } => _ = put_entry(out, 3, queue, entry),
            Self::Fail {
                queue,
                entry,
                failures,
                retry_at,
            } => {
                put_entry(out, 4, queue, entry).number(failures);
                out.number(retry_at);
            }
            Self::SetAside { queue, entry } => _ = put_entry(out, 5, queue, entry),
            Self::RestoreAside { queue } => _ = put(out, 6, [queue.0]),
            Self::Purge { queue } => _ = put(out, 7, [queue.0]),
            Self::PutQueue {
                queue,
                vpn,
                kind,
                source,
                ref settings,
            } => {
                let kind = KINDS.iter().position(|&known| known == kind);
                let kind = kind.expect("sessions have a command of their own") as u64;

                put(out, 8, [queue.0, vpn.0.into(), kind]).bytes(&json(&(source, settings)));
            }
            Self::DeleteQueue { queue } => _ = put(out, 9, [queue.0]),
            Self::Define(ref definitions) => put(out, 10, []).bytes(&json(definitions)),
            Self::SetLogin { queue, ref login } => put(out, 19, [queue.0]).bytes(&json(login)),
            Self::AwaitSnapshot {
                queue,
                filter,
                is_owed,
            } => put(out, 24, [queue.0, is_owed.into()]).text(filter),
            Self::Remember(digest) => put(out, 11, []).bytes(&digest),
            Self::CreateSession {
                queue,
                vpn,
                name,
                inbox,
            } => {
                put(out, 12, [queue.0, vpn.0.into()]).text(name);
                out.bytes(&inbox);
            }
            Self::SetExpiry {
                queue,
                seconds,
                left_at,
            } => put(out, 13, [queue.0, seconds.into()]).optional(left_at),
            Self::SetWill { queue, will: None } => _ = put(out, 14, [queue.0]),
            Self::SetWill {
                queue,
                will: Some((delay, content)),
            } => put(out, 15, [queue.0, delay]).bytes(content),
            Self::Subscribe {
                queue,
                key,
                subscription: None,
            } => put(out, 16, [queue.0]).text(key),
            Self::Subscribe {
                queue,
                key,
                subscription: Some(ref stored),
            } => {
                let conflation = stored
                    .conflation
                    .map_or(0, |time| time.as_millis() as u64 + 1);
                put(
                    out,
                    17,
                    [queue.0, stored.options.into(), stored.id.into(), conflation],
                );
                [key, &stored.text, &stored.selector]
                    .into_iter()
                    .for_each(|text| out.text(text));
            }
            Self::Exchange {
                queue,
                packet,
                step,
            } => {
                let (step, id) = match step {
                    Exchange::Received => (0, 0),
                    Exchange::Forgotten => (1, 0),
                    Exchange::Assigned(id) => (2, id.0),
                    Exchange::Released => (3, 0),
                    Exchange::Completed => (4, 0),
                };
                put(out, 18, [queue.0, packet.into(), step, id]);
            }
        }
    }

    pub(crate) fn decode(from: &mut Reader<'a>) -> Result<Self> {
        let queue = |from: &mut Reader<'_>| from.number().map(QueueId);
        let id = |from: &mut Reader<'_>| from.number().map(MessageId);
        let entry = |from: &mut Reader<'_>| {
            Ok(Entry {
                lane: Lane(from.number()?),
                id: id(from)?,
            })
        };
        Ok(match from.number::<u8>()? {
            1 => Self::Enqueue {
                id: id(from)?,
                key: from.number()?,
                targets: decode_targets(from)?.into(),
                body: from.bytes()?,
            },

            3 => Self::Remove {
                queue: queue(from)?,
                entry: entry(from)?,
            },
            4 => Self::Fail {
                queue: queue(from)?,
                entry: entry(from)?,
                failures: from.number()?,
                retry_at: from.number()?,
            },
            5 => Self::SetAside {
                queue: queue(from)?,
                entry: entry(from)?,
            },
            6 => Self::RestoreAside {
                queue: queue(from)?,
            },
            7 => Self::Purge {
                queue: queue(from)?,
            },
            8 => {
                let (queue, vpn) = (queue(from)?, VpnId(from.number()?));
                let kind = KINDS.get(from.number::<usize>()?);
                let kind = *kind.ok_or_else(|| undecodable("unknown kind of queue"))?;
                let (source, settings) =
                    serde_json::from_slice(from.bytes()?).map_err(undecodable)?;
                Self::PutQueue {
                    queue,
                    vpn,
                    kind,
                    source,
                    settings: Arc::new(settings),
                }
            }
            9 => Self::DeleteQueue {
                queue: queue(from)?,
            },
            10 => Self::Define(serde_json::from_slice(from.bytes()?).map_err(undecodable)?),
            11 => Self::Remember(from.array()?),
            12 => Self::CreateSession {
                queue: queue(from)?,
                vpn: VpnId(from.number()?),
                name: from.text()?,
                inbox: from.array()?,
            },
            13 => Self::SetExpiry {
                queue: queue(from)?,
                seconds: from.number()?,
                left_at: from.optional()?,
            },
            14 => Self::SetWill {
                queue: queue(from)?,
                will: None,
            },
            15 => Self::SetWill {
                queue: queue(from)?,
                will: Some((from.number()?, from.bytes()?)),
            },
            16 => Self::Subscribe {
                queue: queue(from)?,
                key: from.text()?,
                subscription: None,
            },
            17 => {
                let (queue, options, id) = (queue(from)?, from.number()?, from.number()?);
                let conflation = from
                    .number::<u64>()?
                    .checked_sub(1)
                    .map(Duration::from_millis);
                let (key, text, selector) =
                    (from.text()?, from.text()?.into(), from.text()?.into());
                Self::Subscribe {
                    queue,
                    key,
                    subscription: Some(StoredSubscription {
                        text,
                        options,
                        id,
                        selector,
                        conflation,
                    }),
                }
            }
            18 => {
                let (queue, packet) = (queue(from)?, from.number()?);
                let step = match (from.number::<u8>()?, id(from)?) {
                    (0, _) => Exchange::Received,
                    (1, _) => Exchange::Forgotten,
                    (2, id) => Exchange::Assigned(id),
                    (3, _) => Exchange::Released,
                    (4, _) => Exchange::Completed,
                    _ => return Err(undecodable("unknown step of an exchange")),
                };
                Self::Exchange {
                    queue,
                    packet,
                    step,
                }
            }
            19 => Self::SetLogin {
                queue: queue(from)?,
                login: serde_json::from_slice(from.bytes()?).map_err(undecodable)?,
            },
            20 => Self::Link {
                queue: queue(from)?,
                id: id(from)?,
                key: from.number()?,
                header: Header {
                    stored_at: from.number()?,
                    priority: from.number()?,
                    expires_at: from.optional()?,
                    not_before: None,
                    dead: None,
                },
            },
            21 => Self::Cache {
                vpn: VpnId(from.number()?),
                id: id(from)?,
                depth: from.number()?,
                topic: from.text()?,
            },
            22 => Self::Uncache {
                vpn: VpnId(from.number()?),
                through: id(from)?,
                topic: from.text()?,
            },
            23 => Self::Trim {
                queue: queue(from)?,
                floor: Floor {
                    id: id(from)?,
                    time: from.number()?,
                },
            },
            24 => Self::AwaitSnapshot {
                queue: queue(from)?,
                is_owed: from.number::<u8>()? == 1,
                filter: from.text()?,
            },
            25 => Self::Offer {
                queue: queue(from)?,
                entry: entry(from)?,
            },
            26 => Self::ForgetOffers {
                queue: queue(from)?,
            },
            _ => return Err(undecodable("unknown command")),
        })
    }
}

fn json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("resources serialise")
}

#[inline]
fn put<const N: usize>(out: &mut Vec<u8>, tag: u8, numbers: [u64; N]) -> &mut Vec<u8> {
    out.push(tag);
    numbers.into_iter().for_each(|number| out.number(number));
    out
}

#[inline]
fn put_entry(out: &mut Vec<u8>, tag: u8, queue: QueueId, entry: Entry) -> &mut Vec<u8> {
    put(out, tag, [queue.0, entry.lane.0.into(), entry.id.0])
}

/// Gaps between targets, then 0. A gap of 1 is followed by how many such gaps there are in a row,
/// so a fan-out costs about a byte for each queue, and far less if they were created together.
#[inline]
fn encode_targets(targets: &[QueueId], out: &mut Vec<u8>) {
    let (mut next, mut rest) = (0, targets);
    while let Some(first) = rest.first() {
        let gap = first.0 + 1 - next;
        let count = match gap {
            1 => rest
                .iter()
                .zip(next..)
                .take_while(|(queue, id)| queue.0 == *id)
                .count(),
            _ => 1,
        };
        out.number(gap);
        if gap == 1 {
            out.number(count as u64);
        }
        (next, rest) = (first.0 + count as u64, &rest[count..]);
    }
    out.push(0);
}

fn decode_targets(from: &mut Reader<'_>) -> Result<Vec<QueueId>> {
    let (mut targets, mut next) = (Vec::new(), 0_u64);
    while let Some(skipped) = from.optional()? {
        let count: u32 = if skipped == 0 { from.number()? } else { 1 };
        let first = next.saturating_add(skipped);
        next = first.saturating_add(count.into());
        targets.extend((first..next).map(QueueId));
    }
    Ok(targets)
}
