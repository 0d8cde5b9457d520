//! What a delivery does for a client that reads by links.

use topicmesh_message::Message;

use crate::delivery::Handover;
use crate::encoder::Encoder;
use crate::guest::write_record;
use crate::link::{Notice, Transfer};

impl<'a, const TRACED: bool> Handover<'a, '_, TRACED> {
    #[inline]
    pub(crate) fn transfer(&mut self, message: &Message<'a>, transfer: Transfer) {
        self.trace_sent(message, None);
        write_record(
            message,
            transfer.source.map(|it| it.id),
            self.output.buffer(),
        );
        self.output.finish_packet(message.payload);
    }

    pub(crate) fn notify(&mut self, notice: &Notice) {
        self.output.send();
        match (&mut self.egress.encoder, notice) {
            (Encoder::Guest(waiting), Notice::Spent(..)) => waiting.clear(),
            (_, Notice::Detached(_, Some(ending))) => {
                self.client.outlet.request_end(self.node, ending.clone())
            }
            _ => {}
        }
    }
}
