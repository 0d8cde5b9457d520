//! Where each stored message is, and how many queues hold it: 16 bytes a message.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::codec::{Reader, Result, Writer};
use crate::{Location, MessageId, Position};

/// Consecutive message numbers are grouped into pages of this many.
pub(crate) const PAGE: u64 = 256;

#[derive(Clone, Default)]
pub(super) struct Table {
    pages: BTreeMap<u64, Arc<Page>>,
    live_bytes: BTreeMap<u32, u64>,
}

/// Slots in order of number. Dead ones are swept out, so that one survivor does not cost a page.
#[derive(Clone, Default)]
struct Page {
    slots: Vec<Slot>,
    live: usize,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    segment: u32,
    offset: u32,
    length: u32,
    /// The number of holders, above the message's place in its page.
    holders_and_place: u32,
}

const HOLDER: u32 = PAGE as u32;

impl Table {
    #[inline]
    pub fn insert(&mut self, id: MessageId, offset: u32, length: u32, holders: u32) {
        let page = Arc::make_mut(self.pages.entry(id.0 / PAGE).or_default());
        let holders_and_place = holders * HOLDER + (id.0 % PAGE) as u32;
        page.slots.push(Slot {
            segment: 0,
            offset,
            length,
            holders_and_place,
        });
        page.live += 1;
    }

    #[inline]
    pub fn location(&self, id: MessageId) -> Option<Location> {
        let page = self.pages.get(&(id.0 / PAGE))?;
        Some(page.slots[page.find(id)?].location())
    }

    pub fn locations(&self, first: MessageId) -> impl Iterator<Item = (MessageId, Location)> {
        let all = self
            .pages
            .range(first.0 / PAGE..)
            .flat_map(|(&number, page)| {
                page.live_slots().map(move |slot| {
                    (
                        MessageId(number * PAGE + u64::from(slot.place())),
                        slot.location(),
                    )
                })
            });
        all.skip_while(move |(id, _)| *id < first)
    }

    pub fn live_bytes(&self, segment: u32) -> u64 {
        self.live_bytes.get(&segment).copied().unwrap_or(0)
    }

    pub fn relocate(&mut self, id: MessageId, to: Position) {
        if let Some(slot) = self.slot_mut(id) {
            let old = *slot;
            (slot.segment, slot.offset) = (to.segment, to.offset);
            self.discount(old);
            *self.live_bytes.entry(to.segment).or_default() += u64::from(old.length);
        }
    }

    #[inline]
    pub fn place(&mut self, id: MessageId, entry: Position) {
        if let Some(slot) = self.slot_mut(id).filter(|slot| slot.segment == 0) {
            (slot.segment, slot.offset) = (entry.segment, slot.offset + entry.offset);
            let length = slot.length;
            *self.live_bytes.entry(entry.segment).or_default() += u64::from(length);
        }
    }

    /// One more queue holds a message, if it is stored. Returns the message's length.
    pub fn hold(&mut self, id: MessageId) -> Option<u32> {
        let slot = self.slot_mut(id)?;
        slot.holders_and_place += HOLDER;
        Some(slot.length)
    }

    /// One queue lets go of a message that it held. Returns the message's length.
    #[inline]
    pub fn release(&mut self, id: MessageId) -> u32 {
        let page = self.pages.get_mut(&(id.0 / PAGE)).map(Arc::make_mut);
        let page = page.expect("a queued message has a page");
        let at = page.find(id).expect("a queued message has a slot");
        page.slots[at].holders_and_place -= HOLDER;
        let slot = page.slots[at];
        if !slot.is_live() {
            page.live -= 1;
            if page.live == 0 {
                self.pages.remove(&(id.0 / PAGE));
            } else if page.live < page.slots.len() / 2 {
                page.slots.retain(Slot::is_live);
                page.slots.shrink_to_fit();
            }
            self.discount(slot);
        }
        slot.length
    }

    /// Encodes a page at a time. Each slot is given as its difference from what the one before
    /// suggests, which for a steady stream is one byte.
    pub fn encode_pages(&self) -> impl Iterator<Item = Vec<u8>> {
        self.pages.iter().map(|(&number, page)| {
            let (mut out, mut last) = (Vec::new(), Guess::default());
            out.number(number);
            out.number(page.live as u64);
            for slot in page.live_slots() {
                let fields = last.fields(slot);
                let changed = (0..fields.len()).filter(|&at| fields[at] != last.fields[at]);
                out.push(changed.clone().fold(0, |mask, at| mask | 1 << at));
                changed.for_each(|at| out.number(fields[at]));
                last = Guess {
                    slot: *slot,
                    fields,
                };
            }
            out
        })
    }

    pub fn decode_page(&mut self, from: &mut Reader<'_>) -> Result<()> {
        let (number, live): (u64, u16) = (from.number()?, from.number()?);
        let (mut slots, mut last) = (Vec::with_capacity(live.into()), Guess::default());
        for _ in 0..live {
            let mask: u8 = from.number()?;
            for at in (0..last.fields.len()).filter(|at| mask & 1 << at != 0) {
                last.fields[at] = from.number()?;
            }
            last.slot = last.next_slot();
            *self.live_bytes.entry(last.slot.segment).or_default() += u64::from(last.slot.length);
            slots.push(last.slot);
        }
        self.pages.insert(
            number,
            Arc::new(Page {
                slots,
                live: live.into(),
            }),
        );
        Ok(())
    }

    #[inline]
    fn slot_mut(&mut self, id: MessageId) -> Option<&mut Slot> {
        let page = Arc::make_mut(self.pages.get_mut(&(id.0 / PAGE))?);
        page.find(id).map(|at| &mut page.slots[at])
    }

    #[inline]
    fn discount(&mut self, slot: Slot) {
        if let Some(live) = self.live_bytes.get_mut(&slot.segment) {
            *live -= u64::from(slot.length);
            if *live == 0 {
                self.live_bytes.remove(&slot.segment);
            }
        }
    }
}

impl Page {
    #[inline]
    fn find(&self, id: MessageId) -> Option<usize> {
        let place = (id.0 % PAGE) as u32;
        let if_dense = place.checked_sub(self.slots.first()?.place())? as usize;
        let at = match self.slots.get(if_dense) {
            Some(slot) if slot.place() == place => if_dense,
            _ => self.slots.binary_search_by_key(&place, Slot::place).ok()?,
        };
        self.slots[at].is_live().then_some(at)
    }

    fn live_slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| slot.is_live())
    }
}

impl Slot {
    fn place(&self) -> u32 {
        self.holders_and_place % HOLDER
    }

    fn is_live(&self) -> bool {
        self.holders_and_place >= HOLDER
    }

    fn location(&self) -> Location {
        let position = Position {
            segment: self.segment,
            offset: self.offset,
        };
        Location {
            position,
            length: self.length,
        }
    }
}

/// The last slot, and the fields that led to it: segment, gap in bytes, length, and step in
/// holders and place.
#[derive(Default)]
struct Guess {
    slot: Slot,
    fields: [u32; 4],
}

impl Guess {
    fn end(&self) -> u32 {
        self.slot.offset.wrapping_add(self.slot.length)
    }

    fn fields(&self, next: &Slot) -> [u32; 4] {
        let step = next
            .holders_and_place
            .wrapping_sub(self.slot.holders_and_place);
        [
            next.segment,
            next.offset.wrapping_sub(self.end()),
            next.length,
            step,
        ]
    }

    fn next_slot(&self) -> Slot {
        let [segment, gap, length, step] = self.fields;
        let holders_and_place = self.slot.holders_and_place.wrapping_add(step);
        Slot {
            segment,
            offset: self.end().wrapping_add(gap),
            length,
            holders_and_place,
        }
    }
}
