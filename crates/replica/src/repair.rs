//! Checking and repairing a store that no broker is using.

use std::collections::BTreeSet;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use topicmesh_log::{Damage, Directory, Disk, DiskError, Log, Reader, write_atomically};

use crate::bodies::Windows;
use crate::checkpoint::{self, Header};
use crate::cluster::identity;
use crate::raft::{FOUNDER, LogId, StoredMembership, Vote, sole_voter};
use crate::recovery::{Reach, Recovered, recover};
use crate::{LostMessage, Report, StoreError, format};

/// Reads everything that a broker would need, including every stored message, and changes nothing.
pub fn check(directory: &Path) -> Result<Report, StoreError> {
    Ok(examine(&lock(directory)?, Reach::Everything)?.1)
}

/// Makes a damaged store usable, with all that can still be read. Damaged files are set aside.
///
/// The repair is a new checkpoint that points past the damage, so it happens at once or not at all.
/// Damaged segments stay too, for the sound messages in them.
pub fn repair(directory: &Path) -> Result<Report, StoreError> {
    let disk = lock(directory)?;
    identity::refuse_member(&*disk)?;
    make_whole(&disk)
}

/// Makes the store of a cluster's member a single node's, with all that it has, and repairs it.
pub fn detach(directory: &Path) -> Result<Report, StoreError> {
    let disk = lock(directory)?;
    // First, so that an interruption leaves no member that takes itself for the whole cluster.
    identity::remove(&*disk)?;
    make_whole(&disk)
}

fn make_whole(disk: &Arc<dyn Disk>) -> Result<Report, StoreError> {
    let (recovered, mut report) = examine(disk, Reach::Everything)?;
    if report.is_sound() && recovered.is_single_node() {
        return Ok(report);
    }
    let damaged = damaged_files(&**disk, &recovered, &report)?;
    for name in &damaged {
        report.set_aside.push(copy_aside(&**disk, name)?);
    }
    begin_anew(&**disk, &recovered)?;
    for name in damaged.iter().filter(|name| checkpoint::is_name(name)) {
        disk.remove(name)?;
    }
    report.repaired = !report.faults.is_empty();
    Ok(report)
}

fn lock(directory: &Path) -> Result<Arc<dyn Disk>, StoreError> {
    let disk = Directory::lock(directory)?;
    format::verify(&disk)?;
    Ok(Arc::new(disk))
}

/// Recovers what can be recovered, without the messages that cannot be read.
pub fn examine(disk: &Arc<dyn Disk>, reach: Reach) -> Result<(Recovered, Report), StoreError> {
    let mut recovered = recover(disk, reach)?;
    let mut report = Report {
        faults: recovered.faults.clone(),
        ..Report::default()
    };
    let (state, segments) = (&mut recovered.state, &recovered.scan.segments);
    let mut windows = Windows::new(disk.clone());
    let (mut unreadable, mut named) = (Vec::new(), BTreeSet::new());
    for (id, location) in state.locations() {
        match windows.body(location, |number| segments.get(&number).copied()) {
            Ok(body) => {
                report.messages += 1;
                report.bytes += body.len() as u64;
            }
            Err(StoreError::Damaged(fault)) => {
                unreadable.push(id);
                // Once a file, or a missing one would be a fault for each message in it.
                if named.insert(location.position.segment) {
                    report.faults.push(fault);
                }
            }
            Err(error) => return Err(error),
        }
    }
    let lost = unreadable.into_iter().map(|id| LostMessage {
        id: id.0,
        queues: state.forget(id),
    });
    report.lost = lost.collect();
    Ok((recovered, report))
}

fn damaged_files(
    disk: &dyn Disk,
    recovered: &Recovered,
    report: &Report,
) -> Result<Vec<String>, DiskError> {
    let mut paths: BTreeSet<PathBuf> = report
        .faults
        .iter()
        .map(|fault| fault.file.clone())
        .collect();
    for Damage { from, to } in &recovered.scan.damage {
        let touched = recovered.scan.segments.range(from.segment..=to.segment);
        paths.extend(touched.map(|(_, segment)| disk.path().join(segment.name())));
    }
    let mut names = disk.list()?;
    names.retain(|name| paths.contains(&disk.path().join(name)));
    names.sort();
    Ok(names)
}

/// A name that is free for what is set aside of a file.
pub fn name_aside(disk: &dyn Disk, name: &str) -> Result<String, DiskError> {
    let taken = disk.list()?;
    let mut aside = format!("{name}.damaged");
    while taken.contains(&aside) {
        aside.push_str(".again");
    }
    Ok(aside)
}

fn copy_aside(disk: &dyn Disk, name: &str) -> Result<PathBuf, DiskError> {
    let aside = name_aside(disk, name)?;
    let file = disk.open(name)?;
    let mut content = BufReader::with_capacity(1 << 20, Reader::new(file.clone(), file.size()?));
    write_atomically(disk, &aside, |copy| io::copy(&mut content, copy).map(drop))?;
    Ok(disk.path().join(aside))
}

/// Writes a single node's checkpoint that lies beyond the whole log. Damage may have taken the vote
/// or the membership, so both are made anew.
pub fn begin_anew(disk: &dyn Disk, recovered: &Recovered) -> Result<(), DiskError> {
    let mut applied = recovered.applied.clone();
    let last = *applied
        .last_log_id
        .get_or_insert(LogId::new(Vote::new(0, FOUNDER).leader_id, 0));
    applied.last_membership = StoredMembership::new(Some(last), sole_voter());
    let voted = recovered.index.vote.map_or(0, |vote| vote.leader_id.term);
    let header = Header {
        resume: Log::begin_after(disk, &recovered.scan)?,
        vote: Some(Vote::new(voted.max(last.leader_id.term) + 1, FOUNDER)),
        applied,
    };
    let number = checkpoint::list(disk)?
        .first()
        .map_or(1, |newest| newest + 1);
    checkpoint::write(disk, number, header, recovered.state.snapshot()).map(drop)
}
