//! The deliveries that a client has not yet acknowledged.

use std::num::NonZeroU16;

use hashbrown::HashMap;
use topicmesh_lineage::Unsettled;
use topicmesh_message::Mode;
use topicmesh_mqtt::{AckKind, Receipt, Violation};
use topicmesh_spool::{FlowId, MessageId};

/// The widest window, for clients that state none or a wider one. It leaves most packet
/// identifiers free, so finding one is quick.
const WIDEST: u16 = 16_384;

pub struct Window {
    width: u16,
    last_id: u16,
    /// How many of `slots` are only kept for a message that is to be sent again.
    reserved: u16,
    slots: HashMap<NonZeroU16, Slot>,
    /// The `settle` spans of the sampled ones. Boxed, since few clients have any.
    spans: Option<Box<HashMap<NonZeroU16, Unsettled>>>,
}

/// The queued message behind a delivery.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub flow: FlowId,
    pub id: MessageId,
}

#[derive(Clone, Copy)]
pub struct Slot {
    /// `None` while the identifier is only reserved.
    pub awaits: Option<AckKind>,
    pub source: Option<Source>,
}

impl Window {
    pub fn new(receive_maximum: Option<u16>) -> Self {
        let width = receive_maximum.unwrap_or(WIDEST).min(WIDEST);
        Self {
            width,
            last_id: 0,
            reserved: 0,
            slots: HashMap::new(),
            spans: None,
        }
    }

    #[inline]
    pub fn width(&self) -> u16 {
        self.width
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.room() > 0
    }

    /// How many more deliveries may be unacknowledged.
    #[inline]
    pub fn room(&self) -> usize {
        usize::from(self.width).saturating_sub(self.slots.len() - usize::from(self.reserved))
    }

    /// Takes a free identifier for a delivery above [`Mode::Direct`]. There must be room.
    #[inline]
    pub fn open(&mut self, mode: Mode, source: Option<Source>) -> Receipt {
        let id = loop {
            self.last_id = self.last_id.wrapping_add(1);
            if let Some(id) =
                NonZeroU16::new(self.last_id).filter(|id| !self.slots.contains_key(id))
            {
                break id;
            }
        };
        self.open_as(id, mode, source)
    }

    /// Like [`open`](Self::open), with a reserved identifier.
    #[inline]
    pub fn open_as(&mut self, id: NonZeroU16, mode: Mode, source: Option<Source>) -> Receipt {
        let awaits = Some(if mode == Mode::ExactlyOnce {
            AckKind::PubRec
        } else {
            AckKind::PubAck
        });
        let duplicate = self.slots.insert(id, Slot { awaits, source }).is_some();
        self.reserved -= u16::from(duplicate);
        Receipt {
            qos: mode.into(),
            id,
            duplicate,
        }
    }

    /// Keeps an identifier from an earlier connection for the message that had it, and says
    /// whether it could. Some must stay free, however many messages a client has left unanswered.
    pub fn reserve(&mut self, id: NonZeroU16) -> bool {
        let slot = Slot {
            awaits: None,
            source: None,
        };
        let is_kept = self.reserved < 2 * WIDEST && self.slots.try_insert(id, slot).is_ok();
        self.reserved += u16::from(is_kept);
        is_kept
    }

    /// Whether a message is yet to be sent again under this identifier.
    pub fn is_reserved(&self, id: NonZeroU16) -> bool {
        self.slots
            .get(&id)
            .is_some_and(|slot| slot.awaits.is_none())
    }

    /// Keeps an identifier for which PUBREL is sent, until PUBCOMP comes.
    pub fn await_completion(&mut self, id: NonZeroU16) {
        let _ = self.slots.try_insert(
            id,
            Slot {
                awaits: Some(AckKind::PubComp),
                source: None,
            },
        );
    }

    /// Frees the identifier that `ack` answers, if a delivery has it.
    #[inline]
    pub fn close(&mut self, id: NonZeroU16, ack: AckKind) -> Result<Option<Slot>, Violation> {
        let hashbrown::hash_map::Entry::Occupied(slot) = self.slots.entry(id) else {
            return Ok(None);
        };
        match (slot.get().awaits, ack) {
            (Some(awaited), _) if awaited == ack => Ok(Some(slot.remove())),
            (None, _) | (Some(AckKind::PubComp), AckKind::PubRec) => Ok(None),
            _ => Err(Violation::Protocol(
                "an acknowledgement does not suit its message's QoS",
            )),
        }
    }

    /// Keeps a span until the delivery `id` is answered.
    pub fn trace(&mut self, id: NonZeroU16, span: Unsettled) {
        self.spans.get_or_insert_default().insert(id, span);
    }

    /// Gives back what [`trace`](Self::trace) has kept.
    #[inline]
    pub fn take_span(&mut self, id: NonZeroU16) -> Option<Unsettled> {
        self.spans.as_mut()?.remove(&id)
    }

    /// Frees the identifier of a delivery that was not sent after all.
    pub fn cancel(&mut self, id: NonZeroU16) -> Option<Source> {
        self.slots.remove(&id)?.source
    }

    /// The identifiers that `flow`'s unacknowledged messages went out under.
    pub fn held_by(&self, flow: FlowId) -> impl Iterator<Item = (MessageId, NonZeroU16)> {
        let sources = self
            .slots
            .iter()
            .filter_map(|(&packet, slot)| Some((slot.source?, packet)));
        sources
            .filter(move |(source, _)| source.flow == flow)
            .map(|(source, packet)| (source.id, packet))
    }
}
