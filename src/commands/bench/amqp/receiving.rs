//! A link from the broker, whose messages are accepted in ranges.

use miette::{IntoDiagnostic, Result, miette};
use topicmesh_amqp::Sections;
use topicmesh_amqp::composite::{Accepted, Disposition, Transfer};
use topicmesh_amqp::field::Built;
use topicmesh_amqp::frame::{self, Frame};

use super::session::Session;
use crate::commands::bench::protocol::Receiver;

/// As many as an MQTT subscriber can take. It is renewed once half has been used.
const CREDIT: u32 = u16::MAX as u32;

pub struct Receiving {
    session: Session,
    deliveries: Deliveries,
}

#[derive(Default)]
struct Deliveries {
    /// The id of a message that has come in part, and whether it is settled.
    current: Option<(u32, bool)>,
    /// What has come of it.
    parts: Vec<u8>,
    /// The first and last ids of the runs that are still to be accepted.
    unsettled: Vec<(u32, u32)>,
}

impl Receiving {
    pub async fn new(mut session: Session) -> Result<Self> {
        session.credit = CREDIT;
        session.write_flow();
        // What comes meanwhile stays in the buffer for `receive`.
        while !session.wire.output.is_empty() {
            session.wire.exchange().await?;
        }
        Ok(Self {
            session,
            deliveries: Deliveries::default(),
        })
    }
}

impl Receiver for Receiving {
    async fn receive(&mut self, mut take: impl FnMut(&[u8]) + Send) -> Result<()> {
        let (session, mut begun) = (&mut self.session, 0);
        let exchange = session.exchange(|frame| {
            if frame.performative.descriptor == Some(Transfer::CODE) {
                begun += u32::from(self.deliveries.current.is_none());
                self.deliveries.add(&frame, &mut take)?;
            }
            Ok(())
        });
        exchange.await?;
        session.use_credit(begun);
        for (first, last) in self.deliveries.unsettled.drain(..) {
            let accepted = Built::of(&Accepted {});
            let disposition = Disposition {
                is_receiver: true,
                first,
                last: Some(last),
                settled: Some(true),
                state: accepted.value(),
            };
            frame::write(0, &disposition, &mut session.wire.output);
        }
        if session.credit <= CREDIT / 2 {
            session.credit = CREDIT;
            session.write_flow();
        }
        Ok(())
    }

    async fn close(self) -> Result<()> {
        self.session.close().await
    }
}

impl Deliveries {
    fn add(&mut self, frame: &Frame<'_>, take: &mut impl FnMut(&[u8])) -> Result<()> {
        let transfer = Transfer::read(frame.performative).into_diagnostic()?;
        let (id, was_settled) = (self.current.take())
            .or(transfer.delivery_id.map(|id| (id, false)))
            .ok_or_else(|| miette!("the broker began a message without a delivery-id"))?;
        let is_settled = was_settled || transfer.settled == Some(true);
        if transfer.aborted == Some(true) {
            self.parts.clear();
            return Ok(());
        } else if transfer.more == Some(true) {
            self.parts.extend_from_slice(frame.payload);
            self.current = Some((id, is_settled));
            return Ok(());
        }
        let mut whole = frame.payload;
        if !self.parts.is_empty() {
            self.parts.extend_from_slice(whole);
            whole = &self.parts;
        }
        let body = Sections::read(whole).into_diagnostic()?.first_body;
        take(body.binary().unwrap_or_default());
        self.parts.clear();
        match self.unsettled.last_mut() {
            _ if is_settled => {}
            Some((_, last)) if last.checked_add(1) == Some(id) => *last = id,
            _ => self.unsettled.push((id, id)),
        }
        Ok(())
    }
}
