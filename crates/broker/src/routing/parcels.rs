//! What one turn owes each client, in order.

use std::ops::Range;
use std::sync::Arc;

use topicmesh_mqtt::Receipt;

use super::routes::Grant;
use crate::client::Client;
use crate::link::{Notice, Transfer};

/// Past either bound, the turn delivers what it has before routing more.
const MAX_ITEMS: usize = 1 << 16;
const MAX_ANSWER_BYTES: usize = 256 << 10;
const END: u32 = u32::MAX;

/// Each client's items form a linked list within one array, so no client needs a buffer.
#[derive(Default)]
pub struct Parcels {
    parcels: Vec<Parcel>,
    links: Vec<Link>,
    answers: Vec<u8>,
    subscription_ids: Vec<u32>,
    notices: Vec<Notice>,
    transfers: Vec<Transfer>,
    /// For each client slot, where its parcel is. Never cleared, so checked before use.
    hints: Vec<u32>,
}

struct Parcel {
    client: Arc<Client>,
    head: u32,
    tail: u32,
}

struct Link {
    item: Item,
    next: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Item {
    /// Messages that a subscription attracted. Where a client's own subscriptions overlap, their
    /// items are adjacent and make one copy; a `shared` item always makes a copy of its own.
    Messages {
        run: Run,
        grant: Grant,
        shared: bool,
    },
    /// One message from a queue, with its identifiers for [`Parcels::subscription_ids`].
    Queued {
        run: Run,
        receipt: Option<Receipt>,
        ids: Run,
    },
    /// Encoded bytes, for [`Parcels::answer`].
    Answer(Run),
    /// One message from a queue to a link, for [`Parcels::transfer`].
    Transfer(u32),
    /// For [`Parcels::notice`].
    Notice(u32),
}

/// Consecutive positions, as among a turn's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    start: u32,
    end: u32,
}

impl Parcels {
    #[inline]
    pub fn add(&mut self, client: &Arc<Client>, item: Item) {
        let (slot, link) = (client.slot as usize, self.links.len() as u32);
        self.links.push(Link { item, next: END });
        let hinted = self
            .hints
            .get(slot)
            .and_then(|&at| self.parcels.get_mut(at as usize));
        if let Some(parcel) = hinted.filter(|parcel| Arc::ptr_eq(&parcel.client, client)) {
            self.links[parcel.tail as usize].next = link;
            parcel.tail = link;
            return;
        }
        if self.hints.len() <= slot {
            self.hints.resize(slot + 1, END);
        }
        self.hints[slot] = self.parcels.len() as u32;
        self.parcels.push(Parcel {
            client: client.clone(),
            head: link,
            tail: link,
        });
    }

    pub fn add_answer(&mut self, client: &Arc<Client>, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.answers.len();
        write(&mut self.answers);
        self.add(client, Item::Answer(Run::new(start..self.answers.len())));
    }

    #[inline]
    pub fn add_queued(
        &mut self,
        client: &Arc<Client>,
        run: Run,
        receipt: Option<Receipt>,
        ids: &[u32],
    ) {
        let start = self.subscription_ids.len();
        self.subscription_ids.extend_from_slice(ids);
        self.add(
            client,
            Item::Queued {
                run,
                receipt,
                ids: Run::new(start..start + ids.len()),
            },
        );
    }

    #[inline]
    pub fn add_transfer(&mut self, client: &Arc<Client>, transfer: Transfer) {
        self.add(client, Item::Transfer(self.transfers.len() as u32));
        self.transfers.push(transfer);
    }

    pub fn add_notice(&mut self, client: &Arc<Client>, notice: Notice) {
        self.add(client, Item::Notice(self.notices.len() as u32));
        self.notices.push(notice);
    }

    #[inline]
    pub fn transfer(&self, at: u32) -> Transfer {
        self.transfers[at as usize]
    }

    pub fn notice(&self, at: u32) -> &Notice {
        &self.notices[at as usize]
    }

    pub fn subscription_ids(&self, run: Run) -> &[u32] {
        &self.subscription_ids[run.range()]
    }

    pub fn answer(&self, run: Run) -> &[u8] {
        &self.answers[run.range()]
    }

    pub fn is_full(&self) -> bool {
        self.links.len() >= MAX_ITEMS || self.answers.len() >= MAX_ANSWER_BYTES
    }

    /// Each client with its items.
    pub fn iter(&self) -> impl Iterator<Item = (&Arc<Client>, impl Iterator<Item = Item>)> {
        self.parcels.iter().map(|parcel| {
            let link = |at: u32| self.links.get(at as usize);
            let links = std::iter::successors(link(parcel.head), move |last| link(last.next));
            (&parcel.client, links.map(|link| link.item))
        })
    }

    pub fn clear(&mut self) {
        self.parcels.clear();
        self.links.clear();
        self.answers.clear();
        self.subscription_ids.clear();
        self.notices.clear();
        self.transfers.clear();
        // One batch or one answer can overshoot its bound, and that space is not worth keeping.
        self.links.shrink_to(4 * MAX_ITEMS);
        self.answers.shrink_to(4 * MAX_ANSWER_BYTES);
    }
}

impl Run {
    #[inline]
    pub fn new(range: Range<usize>) -> Self {
        Self {
            start: range.start as u32,
            end: range.end as u32,
        }
    }

    pub fn single(position: usize) -> Self {
        Self::new(position..position + 1)
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}
