//! Raft's demands on its storage.

use std::sync::Arc;

use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, RaftLogReader, StorageError};
use topicmesh_log::Disk;
use topicmesh_log::simulation::SimulatedDisk;

use super::{Entry, LeaderId, LogId, Runtime, Types, Vote};
use crate::Options;
use crate::parts::Shared;
use crate::recovery::{Reach, recover};

struct Empty;

impl StoreBuilder<Types, Shared, Shared> for Empty {
    async fn build(&self) -> Result<((), Shared, Shared), StorageError<Types>> {
        let shared = open(&SimulatedDisk::new(1, 16 << 20));
        Ok(((), shared.clone(), shared))
    }
}

fn open(disk: &SimulatedDisk) -> Shared {
    let disk: Arc<dyn Disk> = Arc::new(disk.clone());
    let recovered = recover(&disk, Reach::Committed).unwrap();
    Shared::open(disk, Options::default(), recovered, true).unwrap()
}

fn run(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();
    runtime.unwrap().block_on(Runtime::scope(1, test));
}

#[test]
fn the_storage_suite_of_openraft_passes() {
    run(async { Suite::test_all(Empty).await.unwrap() });
}

#[test]
fn votes_and_truncations_survive_a_power_cut() {
    let id = |term, index| LogId::new(LeaderId { term, node_id: 2 }, index);
    let blank = |log_id| Entry {
        log_id,
        payload: EntryPayload::Blank,
    };
    run(async {
        let disk = SimulatedDisk::new(1, 1 << 20);
        let mut log = open(&disk);
        log.blocking_append([id(1, 0), id(1, 1), id(1, 2)].map(blank))
            .await
            .unwrap();
        log.save_vote(&Vote::new(2, 2)).await.unwrap();
        log.truncate_after(Some(id(1, 0))).await.unwrap();
        log.blocking_append([blank(id(2, 1))]).await.unwrap();
        drop(log);
        disk.cut_power();

        let mut log = open(&disk);
        let entries = log.try_get_log_entries(..).await.unwrap();
        assert_eq!(
            entries.iter().map(|entry| entry.log_id).collect::<Vec<_>>(),
            [id(1, 0), id(2, 1)]
        );
        assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new(2, 2)));
    });
}
