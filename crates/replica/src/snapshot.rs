//! Bringing a member up to date without the log: the bodies that it lacks, then the state.
//!
//! A message has one number and one body everywhere, and never comes back once it has gone. So a
//! member already has every live body below its own next number, and only the rest are sent, in
//! order. They go straight into its log, and a transfer that is broken off goes on after the last.

use std::sync::Arc;

use tokio::sync::oneshot;
use topicmesh_log::DiskError;
use topicmesh_spool::{MessageId, Position, State};

use crate::StoreError;
use crate::bodies::Windows;
use crate::checkpoint;
use crate::parts::{Parts, Shared};
use crate::raft::Applied;
use crate::record::{Copies, Record};
use crate::space::Room;

/// About how many bytes of bodies travel together.
const BATCH_BYTES: usize = 1 << 20;

/// The state after one entry.
pub struct Image {
    pub applied: Applied,
    pub state: State,
    /// Keeps the segments that hold its bodies, on the member that took it.
    pub _pin: Arc<()>,
}

/// The bodies that have arrived ahead of their state, in order of number.
#[derive(Default)]
pub struct Staged(Vec<(MessageId, Position)>);

impl Staged {
    /// A number that is not the highest begins a new transfer from there.
    pub fn add(&mut self, id: MessageId, position: Position) {
        self.0.truncate(self.0.partition_point(|it| it.0 < id));
        self.0.push((id, position));
    }

    /// Whether any is still needed. The log may have brought the member past them.
    pub fn is_needed(&mut self, state: &State) -> bool {
        if self.next() <= state.next_message_id() {
            *self = Self::default();
        }
        !self.0.is_empty()
    }

    fn next(&self) -> MessageId {
        MessageId(self.0.last().map_or(0, |(id, _)| id.0 + 1))
    }

    /// Where this member has a body, given its own state.
    fn find(&self, id: MessageId, own: &State) -> Option<Position> {
        own.location(id).map(|it| it.position).or_else(|| {
            let at = self.0.binary_search_by_key(&id, |it| it.0).ok()?;
            Some(self.0[at].1)
        })
    }
}

impl Image {
    /// The next batch of bodies from `next` on, which it advances. Empty at the end.
    pub fn bodies(&self, next: &mut MessageId, shared: &Shared) -> Result<Vec<u8>, StoreError> {
        let (mut windows, mut copies) = (Windows::new(shared.lock().disk.clone()), Vec::new());
        for (id, location) in self.state.locations_from(*next) {
            if copies.len() >= BATCH_BYTES {
                break;
            }
            Copies::add(id, shared.body(&mut windows, location)?, &mut copies);
            next.0 = id.0 + 1;
        }
        Ok(copies)
    }
}

impl Parts {
    /// Gives an image to whoever is waiting for one. `state` has nothing pending.
    pub fn hand_out_images(&mut self, state: &State) {
        for waiting in self.awaiting_image.drain(..) {
            let pin = self.pins.pin(self.journal.log.end().segment);
            _ = waiting.send(Image {
                applied: self.machine.applied.clone(),
                state: state.clone(),
                _pin: pin,
            });
        }
    }

    /// The number from which this member needs bodies.
    pub fn first_lacking(&self) -> Option<MessageId> {
        Some(
            self.staged
                .next()
                .max(self.machine.state.as_ref()?.next_message_id()),
        )
    }

    /// Keeps bodies for the state that is to follow, and says whether the disk had room.
    pub fn stage(&mut self, copies: Copies) -> Result<bool, DiskError> {
        if self
            .space
            .admit(&mut self.journal.log, copies.0.len() as u64)?
            .is_none()
        {
            self.room = Room::None;
            return Ok(false);
        }
        let frame = self.write(&Record::Copies(copies))?;
        self.room = Room::Enough;
        // Or the reserve would grow for a checkpoint of all these.
        self.upkeep.forget_growth();
        copies
            .placed(frame)
            .for_each(|(id, position)| self.staged.add(id, position));
        Ok(true)
    }

    /// Whether a checkpoint of about this size fits, if need be in place of the reserve.
    pub fn fits_checkpoint(&mut self, bytes: u64) -> Result<bool, DiskError> {
        let needed = bytes + bytes / 4 + self.options.headroom_bytes / 4;
        if self.disk.available()? < needed {
            self.space.release(&mut self.journal.log)?;
        }
        let fits = self.disk.available()? >= needed;
        self.room = if fits { Room::Enough } else { Room::None };
        Ok(fits)
    }

    /// Whether this member has all the bodies of `state`. It may not, if some came from a later
    /// image than this one, and then they are all asked for again.
    pub fn has_bodies_for(&mut self, state: &State) -> bool {
        let Some(own) = &self.machine.state else {
            return false;
        };
        let mut unknown = state.locations_from(own.next_message_id());
        let has_all = unknown.all(|(id, _)| self.staged.find(id, own).is_some());
        if !has_all {
            self.staged = Staged::default();
        }
        has_all
    }
}

impl Shared {
    /// Waits until the state is between two entries.
    pub async fn image(self) -> Result<Image, StoreError> {
        let (sender, image) = oneshot::channel();
        {
            let mut parts = self.lock();
            parts.awaiting_image.push(sender);
            parts.with_state(|parts, state| parts.hand_out_images(state));
        }
        image.await.map_err(|_| StoreError::Deposed)
    }

    /// Replaces the state. One new checkpoint does it, so a crash leaves the old or the new.
    pub async fn install(
        &self,
        Image {
            applied, mut state, ..
        }: Image,
    ) -> Result<(), StoreError> {
        let (own, staged, header, number) = self.attempt(|parts| {
            // Upkeep moves and frees nothing while the state is away.
            let own = parts.machine.state.take().ok_or(StoreError::Deposed)?;
            parts.finish_checkpoint()?;
            parts.journal.log.sync()?;
            let (header, number) = (parts.header(applied), parts.upkeep.checkpoint().number + 1);
            Ok::<_, StoreError>((own, std::mem::take(&mut parts.staged), header, number))
        })?;
        let (disk, options) = {
            let parts = self.lock();
            (parts.disk.clone(), parts.options)
        };
        let written = options.offload(move || {
            for (id, _) in state.clone().locations() {
                let lacking = || StoreError::stopped(format!("a snapshot lacks message {}", id.0));
                state.relocate(id, staged.find(id, &own).ok_or_else(lacking)?);
            }
            let checkpoint = checkpoint::write(&*disk, number, header, state.snapshot())?;
            // The log no longer leads on from an earlier one, so a repair has no use for it.
            checkpoint::remove_before(&*disk, number)?;
            Ok::<_, StoreError>((checkpoint, state))
        });
        let written = written.await;
        self.attempt(|parts| {
            let (checkpoint, state) = written?;
            parts.machine.applied = checkpoint.header.applied.clone();
            parts.machine.state = Some(state);
            parts.upkeep.forget_growth();
            parts.adopt(Ok(checkpoint))?;
            // The log must show that there is a checkpoint, so that its loss is noticed.
            Ok::<_, StoreError>(parts.secure()?)
        })
    }
}
