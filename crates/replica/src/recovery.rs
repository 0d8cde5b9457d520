//! Rebuilding the state from the newest checkpoint and the log after it. Nothing is written.

use std::sync::Arc;

use topicmesh_log::{Damage, Disk, Position, Scan, scan};

use crate::bodies::Windows;
use crate::checkpoint::{self, Checkpoint};
use crate::journal::{Index, read_entry};
use crate::raft::Machine;
use crate::record::Record;
use crate::{Fault, StoreError};

/// As much of a store as could be read.
pub struct Recovered {
    pub checkpoint: Checkpoint,
    pub scan: Scan,
    pub index: Index,
    pub machine: Machine,
    /// What could not be read. Only a repair may build on a recovery that has any.
    pub faults: Vec<Fault>,
}

pub fn recover(disk: &Arc<dyn Disk>) -> Result<Recovered, StoreError> {
    let mut faults = Vec::new();
    let (checkpoint, mut machine) = newest_sound_checkpoint(&**disk, &mut faults)?;

    let header = &checkpoint.header;
    let mut index = Index {
        vote: header.vote,
        purged: header.applied.last_log_id,
        ..Index::default()
    };
    let mut unintelligible = Vec::new();
    let scan = scan(&**disk, header.resume, |frame, payload| {
        match Record::decode(payload) {
            Some(_) if frame < header.resume => {}
            Some(record) => index.note(&record, frame, payload.len()),
            None => unintelligible.push(frame),
        }
        Ok::<_, StoreError>(())
    })?;

    // What a sole voter has synced is committed. Replaying here, and not through Raft, holds one
    // entry in memory at a time.
    let find = |number| scan.segments.get(&number).copied();
    let mut windows = Windows::new(disk.clone());
    for &slot in &index.slots {
        let content = read_entry(&mut windows, slot, find)?;
        if machine.apply(slot.id, content, &index).is_err() {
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
    Ok(Recovered {
        checkpoint,
        scan,
        index,
        machine,
        faults,
    })
}

fn newest_sound_checkpoint(
    disk: &dyn Disk,
    faults: &mut Vec<Fault>,
) -> Result<(Checkpoint, Machine), StoreError> {
    for number in checkpoint::list(disk)? {
        if let Some((checkpoint, state)) = checkpoint::read(disk, number)? {
            let machine = Machine::new(state, checkpoint.header.applied.clone());
            return Ok((checkpoint, machine));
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
