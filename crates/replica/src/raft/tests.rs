//! The parts of Raft's log that a sole voter never exercises.

use std::sync::Arc;

use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, RaftLogReader, StorageError};
use topicmesh_log::simulation::SimulatedDisk;
use topicmesh_log::{Disk, Log};

use super::{Entry, LeaderId, LogId, Shared, Types, Vote};
use crate::journal::Journal;
use crate::recovery::recover;

struct Empty;

impl StoreBuilder<Types, Shared, Shared> for Empty {
    async fn build(&self) -> Result<((), Shared, Shared), StorageError<Types>> {
        let shared = open(&SimulatedDisk::new(1, 1 << 20));
        Ok(((), shared.clone(), shared))
    }
}

fn open(disk: &SimulatedDisk) -> Shared {
    let disk: Arc<dyn Disk> = Arc::new(disk.clone());
    let recovered = recover(&disk).unwrap();
    let log = Log::resume(disk.clone(), recovered.scan).unwrap();
    Shared::new(Journal::new(disk, log, recovered.index), recovered.machine)
}

fn run(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build();
    runtime.unwrap().block_on(test);
}

macro_rules! cases {
    ($($case:ident)*) => {$(
        #[test]
        fn $case() {
            run(async {
                let ((), log, machine) = Empty.build().await.unwrap();
                Suite::<Types, Shared, Shared, Empty, ()>::$case(log, machine).await.unwrap();
            });
        }
    )*};
}

// openraft's storage suite, but for the cases that have Raft build a snapshot on demand or send one.
// Here the store decides when to write a checkpoint, and Raft's snapshot is the last of those.
cases! {
    last_membership_in_log_initial last_membership_in_log last_membership_in_log_multi_step
    get_membership_initial get_membership_from_log_and_empty_sm
    get_membership_from_empty_log_and_sm get_membership_from_log_le_sm_last_applied
    get_membership_from_log_gt_sm_last_applied_1 get_membership_from_log_gt_sm_last_applied_2
    get_initial_state_without_init get_initial_state_membership_from_empty_log_and_sm
    get_initial_state_membership_from_sm_inlog_is_smaller
    get_initial_state_membership_from_log_insm_is_smaller get_initial_state_with_state
    get_initial_state_last_log_gt_sm get_initial_state_last_log_lt_sm
    get_initial_state_sm_lt_purged get_initial_state_inverted_log_order
    get_initial_state_conflict_at_same_index get_initial_state_log_ids
    get_initial_state_re_apply_committed save_vote get_log_entries limited_get_log_entries
    leader_bounded_stream entries_stream try_get_log_entry log_reader_reads_new_entries
    initial_logs get_log_state get_log_id last_id_in_log last_applied_state purge_logs_upto_0
    purge_logs_upto_5 purge_logs_upto_20 delete_logs_after_11 delete_logs_after_5
    delete_logs_after_0 delete_logs_after_none append_to_log snapshot_meta_optional apply_single
    apply_multiple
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
