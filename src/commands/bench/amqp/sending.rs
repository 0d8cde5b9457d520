//! A link to the broker, and the outcomes of what is sent on it.

use std::collections::VecDeque;

use miette::{IntoDiagnostic, Report, Result, bail};
use topicmesh_amqp::composite::{
    Accepted, DATA, Disposition, Header, Modified, Rejected, Released, Transfer,
};
use topicmesh_amqp::field::{Encode, describe};

use super::session::{Session, refusal};
use crate::commands::bench::Load;
use crate::commands::bench::protocol::Sender;

/// This much is gathered for one write.
const BATCH_BYTES: usize = 64 << 10;
/// The most that a frame's header, a transfer and the start of a message take.
const OVERHEAD_BYTES: usize = 64;
/// The format code of a binary with a four-byte length.
const BINARY: u8 = 0xb0;

pub struct Sending {
    session: Session,
    /// What comes before each payload.
    head: Vec<u8>,
    is_settled: bool,
    unconfirmed: Unconfirmed,
}

/// From the oldest message that has not been accepted on, whether each has.
#[derive(Default)]
struct Unconfirmed {
    oldest: u32,
    accepted: VecDeque<bool>,
}

impl Sending {
    pub fn new(session: Session, load: &Load) -> Result<Self> {
        let mut head = Vec::new();
        let header = Header {
            durable: Some(load.persistent),
            ..Header::default()
        };
        header.encode(&mut head);
        describe(DATA, &mut head);
        head.push(BINARY);
        head.extend((load.size as u32).to_be_bytes());
        let size = (head.len() + load.size) as u64;
        if let Some(limit) = session.max_message_size.filter(|&limit| size > limit) {
            bail!(
                help = "lower --size, or raise the broker's limit on the size of a message",
                "a message of {size} bytes is over the broker's limit of {limit}"
            );
        }
        Ok(Self {
            session,
            head,
            is_settled: !load.persistent,
            unconfirmed: Unconfirmed::default(),
        })
    }

    async fn exchange(&mut self) -> Result<()> {
        let exchange = self
            .session
            .exchange(|frame| match frame.performative.descriptor {
                Some(Disposition::CODE) => {
                    let disposition = Disposition::read(frame.performative).into_diagnostic()?;
                    self.unconfirmed.note(&disposition)
                }
                _ => Ok(()),
            });
        exchange.await
    }
}

impl Sender for Sending {
    async fn send(&mut self, mut payload: &[u8]) -> Result<()> {
        let mut is_first = true;
        while !payload.is_empty() {
            while self.session.window == 0
                || is_first && self.session.credit == 0
                || self.session.wire.output.len() >= BATCH_BYTES
            {
                self.exchange().await?;
            }
            let (part, id) = (
                payload.len().min(self.session.frame_size - OVERHEAD_BYTES),
                self.session.delivery_count,
            );
            let (tag, mut head) = (id.to_be_bytes(), &[][..]);
            let mut transfer = Transfer {
                more: (part < payload.len()).then_some(true),
                ..Transfer::default()
            };
            if is_first {
                // With one link that counts from 0, its count serves as the session's delivery id.
                (transfer.delivery_id, transfer.delivery_tag) = (Some(id), Some(&tag[..]));
                (transfer.message_format, transfer.settled) = (Some(0), Some(self.is_settled));
                head = &self.head;
                self.session.use_credit(1);
                if !self.is_settled {
                    self.unconfirmed.accepted.push_back(false);
                }
            }
            self.session
                .write_transfer(&transfer, [head, &payload[..part]]);
            (payload, is_first) = (&payload[part..], false);
        }
        Ok(())
    }

    async fn settle(&mut self, keep: usize) -> Result<usize> {
        while self.unconfirmed.accepted.len() > keep {
            self.exchange().await?;
        }
        Ok(self.unconfirmed.accepted.len())
    }

    async fn attend(&mut self) -> Report {
        loop {
            if let Err(cause) = self.exchange().await {
                return cause;
            }
        }
    }

    async fn close(self) -> Result<()> {
        self.session.close().await
    }
}

impl Unconfirmed {
    fn note(&mut self, disposition: &Disposition<'_>) -> Result<()> {
        let Disposition {
            first, last, state, ..
        } = *disposition;
        match state.descriptor {
            Some(Accepted::CODE) => {}
            Some(Rejected::CODE) => {
                let error = Rejected::read(state).into_diagnostic()?.error;
                return Err(refusal("rejected a message", error));
            }
            Some(Released::CODE | Modified::CODE) => {
                return Err(refusal("gave a message back", None));
            }
            _ if disposition.settled == Some(true) => {
                return Err(refusal("settled a message without accepting it", None));
            }
            _ => return Ok(()),
        }
        // Ids wrap around, and a range may cover messages that were accepted before.
        let place = |id: u32| {
            let distance = id.wrapping_sub(self.oldest).cast_signed();
            usize::try_from(distance).unwrap_or(0)
        };
        let (start, end) = (place(first), place(last.unwrap_or(first).wrapping_add(1)));
        for is_accepted in self.accepted.iter_mut().take(end).skip(start) {
            *is_accepted = true;
        }
        while self.accepted.pop_front_if(|it| *it).is_some() {
            self.oldest = self.oldest.wrapping_add(1);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use topicmesh_amqp::field::Built;

    use super::*;

    #[test]
    fn acceptances_may_overlap_wrap_and_come_in_any_order() {
        let accepted = Built::of(&Accepted {});
        let mut unconfirmed = Unconfirmed {
            oldest: u32::MAX - 1,
            accepted: [false; 6].into(),
        };
        for (first, last, left) in [
            (1, None, 6),
            (u32::MAX - 1, Some(0), 2),
            (u32::MAX, None, 2),
            (0, Some(2), 1),
            (3, Some(900), 0),
        ] {
            let disposition = Disposition {
                first,
                last,
                state: accepted.value(),
                ..Disposition::default()
            };
            unconfirmed.note(&disposition).unwrap();
            assert_eq!(unconfirmed.accepted.len(), left, "{first} to {last:?}");
        }
    }
}
