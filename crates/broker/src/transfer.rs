//! What a delivery does for a client that reads by links.

use topicmesh_amqp::{Connection, Oversize, Verdict};
use topicmesh_lineage::Unsettled;
use topicmesh_message::Message;

use crate::amqp::faults;
use crate::delivery::Handover;
use crate::encoder::Encoder;
use crate::ending::Ending;
use crate::guaranteed::{Request, wall_clock};
use crate::guest::write_record;
use crate::link::{LinkRequest, Notice, Transfer};
use crate::window::Source;

/// A message that an AMQP client has not settled.
pub struct Held {
    pub source: Source,
    /// Its `settle` span, if it is sampled.
    pub span: Option<Box<Unsettled>>,
}

impl<'a, const TRACED: bool> Handover<'a, '_, TRACED> {
    #[inline]
    pub(crate) fn transfer(
        &mut self,
        message: &Message<'a>,
        Transfer { link, source, .. }: Transfer,
    ) {
        self.send_frames();
        let message = &self.label(message).unwrap_or(*message);
        let Encoder::Amqp(connection) = &mut self.egress.encoder else {
            self.trace_sent(message, None);
            write_record(message, source.map(|it| it.id), self.output.buffer());
            return self.output.finish_packet(message.payload);
        };
        let limit = self.node.settings.limits.max_subscriber_backlog;
        if connection.waiting_bytes() > limit {
            return self
                .client
                .outlet
                .request_end(self.node, Ending::Slow { limit });
        }
        let tracer = self.node.tracer.as_ref().filter(|_| TRACED);
        let span =
            tracer.and_then(|it| it.deliver(self.node, self.client, message, source.is_some()));
        let held = source.map(|source| Held {
            source,
            span: span.map(Box::new),
        });
        let now = *self.time_of_day.get_or_insert_with(wall_clock);
        match connection.transfer(link, message, held, now, self.output.buffer()) {
            Ok(rest) => self.output.finish_packet(rest),
            Err(Oversize) => {
                self.give_up(message, None);
                let detach = LinkRequest::Detach {
                    link,
                    closes: false,
                    releases: false,
                };
                self.submission
                    .tell(self.client, Request::Link(detach.into()));
            }
        }
    }

    pub(crate) fn notify(&mut self, notice: &Notice) {
        match (&mut self.egress.encoder, notice) {
            (Encoder::Amqp(connection), _) => tell(connection, notice),
            (Encoder::Guest(waiting), Notice::Spent(..)) => {
                self.output.send();
                waiting.clear();
            }
            (_, Notice::Detached(_, Some(ending))) => {
                self.client.outlet.request_end(self.node, ending.clone())
            }
            _ => {}
        }
    }

    /// Sends the frames that an AMQP connection has made on any thread.
    #[inline]
    pub(crate) fn send_frames(&mut self) {
        if let Encoder::Amqp(connection) = &mut self.egress.encoder
            && connection.has_output()
        {
            self.output.finish_briefly(&connection.take_output());
        }
    }
}

fn tell(connection: &mut Connection<Held>, notice: &Notice) {
    match *notice {
        Notice::Attached(link, ref made, ref recalled) => {
            connection.accept(link, made.as_deref(), recalled.as_deref())
        }
        Notice::Detached(link, ref ending) => {
            connection.detach(link, ending.as_ref().and_then(faults::of_ending).as_ref())
        }
        Notice::Spent(link, total) => connection.spend(link, total),
        Notice::Refused(receipt, ref refusal) => {
            connection.decide(receipt, Verdict::Rejected(faults::of(refusal).into()))
        }
        Notice::Taken(receipt) => connection.answer_through(receipt),
        Notice::Settled(ref deliveries) => deliveries.iter().for_each(|&it| connection.settle(it)),
    }
}
