//! Rebuilding the state from the newest checkpoint and the log after it. Nothing is written.

use std::sync::Arc;

use openraft::LogIdOptionExt;
use topicmesh_log::{Damage, Disk, Position, Scan, scan};
use topicmesh_spool::State;

use crate::bodies::Windows;
use crate::checkpoint::{self, Checkpoint};
use crate::journal::{Index, Slot, read_entry};
use crate::raft::{Applied, apply, sole_voter};
use crate::record::Record;
use crate::snapshot::Staged;
use crate::{Fault, StoreError};

/// As much of a store as could be read.
pub struct Recovered {
    pub checkpoint: Checkpoint,
    pub scan: Scan,
    pub index: Index,
    pub applied: Applied,
    pub state: State,
    pub staged: Staged,
    /// What could not be read. Only a repair may build on a recovery that has any.
    pub faults: Vec<Fault>,
}

/// Which of the log's entries go into the state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// What a sole voter has synced is committed.
    Everything,
    /// A member learns about the rest from its leader.
    Committed,
}

impl Recovered {
    /// Whether no cluster has a part in the log.
    pub fn is_single_node(&self) -> bool {
        let members = &self.applied.last_membership;
        members.log_id().is_none() || *members.membership() == sole_voter()
    }
}

pub fn recover(disk: &Arc<dyn Disk>, reach: Reach) -> Result<Recovered, StoreError> {
    let mut faults = Vec::new();
    let (checkpoint, mut state) = newest_sound_checkpoint(&**disk, &mut faults)?;
    let header = &checkpoint.header;
    let mut index = Index {
        vote: header.vote,
        purged: header.applied.last_log_id,
        ..Index::default()
    };
    let (mut applied, mut staged) = (header.applied.clone(), Staged::default());
    let mut unintelligible = Vec::new();
    let scan = scan(&**disk, header.resume, |frame, payload| {
        match Record::decode(payload) {
            Some(_) if frame < header.resume => {}
            // Survivors come from before the checkpoint, and a snapshot's bodies from after it.
            Some(Record::Copies(copies)) => {
                for (id, position) in copies.placed(frame) {
                    match id < state.next_message_id() {
                        true => state.relocate(id, position),
                        false => staged.add(id, position),
                    }
                }
            }
            Some(record) => index.note(&record, frame, payload.len()),
            None => unintelligible.push(frame),
        }
        Ok::<_, StoreError>(())
    })?;

    // Replaying here, and not through Raft, holds one entry in memory at a time.
    let find = |number| scan.segments.get(&number).copied();
    let mut windows = Windows::new(disk.clone());
    let counts =
        |slot: &&Slot| reach == Reach::Everything || Some(slot.id.index) <= index.committed;
    for &slot in index.slots.iter().take_while(counts) {
        let content = read_entry(&mut windows, slot, find)?;
        if apply(
            &mut applied,
            Some((&mut state, slot.frame)),
            slot.id,
            content,
        )
        .is_err()
        {
            unintelligible.push(slot.frame);
        }
    }

    let fault =
        |at: Position, problem: &str| Fault::in_segment(&**disk, find(at.segment), at, problem);
    faults.extend(
        scan.damage
            .iter()
            .map(|damage| fault(damage.from, &describe(damage))),
    );
    faults.extend(
        unintelligible
            .iter()
            .map(|&at| fault(at, "an entry cannot be decoded")),
    );
    let first = index.slots.front().map(|slot| slot.id.index);
    let is_joined = first.is_none_or(|first| first == index.purged.next_index());
    if faults.is_empty() && !(is_joined && index.committed <= index.last().index()) {
        faults.push(Fault {
            file: disk.path().join(checkpoint::name(checkpoint.number + 1)),
            offset: 0,
            problem: "the log goes on from a checkpoint that is missing".into(),
        });
    }
    Ok(Recovered {
        checkpoint,
        scan,
        index,
        applied,
        state,
        staged,
        faults,
    })
}

fn newest_sound_checkpoint(
    disk: &dyn Disk,
    faults: &mut Vec<Fault>,
) -> Result<(Checkpoint, State), StoreError> {
    for number in checkpoint::list(disk)? {
        if let Some(sound) = checkpoint::read(disk, number)? {
            return Ok(sound);
        }
        let file = disk.path().join(checkpoint::name(number));
        faults.push(Fault {
            file,
            offset: 0,
            problem: "the checkpoint cannot be read".into(),
        });
    }
    Ok(Default::default())
}

fn describe(&Damage { from, to }: &Damage) -> String {
    let extent = if from.segment == to.segment {
        format!("offset {}", to.offset)
    } else {
        format!("offset {} of segment {}", to.offset, to.segment)
    };
    format!("the log is unreadable up to {extent}, and whatever was recorded there is lost")
}
