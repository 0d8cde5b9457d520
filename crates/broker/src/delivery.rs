//! What leaves the broker. Every message passes [`Courier::deliver`], whichever route it took.

use topicmesh_message::Message;
use topicmesh_mqtt::Scratch;

use crate::client::Client;
use crate::events::Subject;
use crate::node::Node;
use crate::outlet::{Copies, Output};
use crate::routing::{Item, Parcels};

/// One shard's working space for delivery. Every client's bytes are put together in the same
/// buffer, which therefore stays in cache.
#[derive(Default)]
pub struct Courier {
    buffer: Vec<u8>,
    scratch: Scratch,
    subscription_ids: Vec<u32>,
    copies: Copies,
}

impl Courier {
    /// Encodes and writes every parcel. `messages` is what their runs refer to.
    pub fn deliver(&mut self, node: &Node, parcels: &Parcels, messages: &[Message<'_>]) {
        for (client, items) in parcels.iter() {
            self.deliver_to(node, client, items, parcels, messages);
        }
        self.copies.clear();
    }

    fn deliver_to(
        &mut self,
        node: &Node,
        client: &Client,
        items: impl Iterator<Item = Item>,
        parcels: &Parcels,
        messages: &[Message<'_>],
    ) {
        let mut outbound = client.outbound.lock();
        let mut output = Output::new(node, &client.outlet, &mut self.buffer, &mut self.copies);
        let (mut items, ids) = (items.peekable(), &mut self.subscription_ids);
        let (mut too_large, mut too_slow) = (0, 0);
        while let Some(item) = items.next() {
            let (run, grant, shared) = match item {
                Item::Messages { run, grant, shared } => (run, grant, shared),
                Item::Answer(bytes) => {
                    output.finish_packet(parcels.answer(bytes));
                    continue;
                }
            };
            ids.clear();
            ids.extend(grant.id.map(u32::from));
            while let Some(&Item::Messages {
                run: next,
                grant,
                shared: false,
            }) = items.peek()
                && next == run
                && !shared
            {
                ids.extend(grant.id.map(u32::from));
                items.next();
            }
            for message in &messages[run.range()] {
                if output.is_dropping() {
                    too_slow += 1;
                } else if outbound
                    .encode_head(message, None, ids, &mut self.scratch, output.buffer())
                    .is_ok()
                {
                    output.finish_packet(message.payload);
                } else {
                    too_large += 1;
                }
            }
        }
        output.send();
        drop(outbound);

        let report = |cause, count, detail: &str| {
            if count > 0 {
                let detail = format_args!("{count} messages were not sent: {detail}");
                node.report(cause, count, Subject::Client(client), &detail);
            }
        };
        report(
            "DROPPED_TOO_LARGE",
            too_large,
            "they exceed the client's Maximum Packet Size",
        );
        report(
            "DROPPED_TOO_SLOW",
            too_slow,
            "the subscriber is too far behind",
        );
    }
}
