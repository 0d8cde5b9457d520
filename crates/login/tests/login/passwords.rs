use std::time::Duration;

use topicmesh_credential::testing::cheap_hash;
use topicmesh_login::Denial;

use crate::rig::{AWAY, HOME, RIGHT, all, run, stall};

#[test]
fn a_verified_password_is_not_hashed_again() {
    run(async |rig| {
        rig.login(HOME, "ann", RIGHT).await.unwrap();
        rig.fail(HOME, "ann", 1).await;
        rig.login(AWAY, "ann", RIGHT).await.unwrap();
        assert_eq!(rig.gate.hashes(), 2);
    });
}

#[test]
fn the_memory_does_not_outlive_the_hash_or_the_user() {
    run(async |rig| {
        rig.login(HOME, "ann", RIGHT).await.unwrap();
        // An unknown user is hashed against the last real hash, which this password matches.
        for hash in [None, Some(&cheap_hash(b"changed"))] {
            let outcome = rig
                .gate
                .check_password(HOME, "ann", RIGHT.as_bytes(), hash)
                .await;
            assert_eq!(outcome, Err(Denial::Wrong));
        }
    });
}

#[test]
fn identical_logins_share_one_hash() {
    for (user, password, outcome) in [
        ("ann", RIGHT, Ok(())),
        ("ann", "guess", Err(Denial::Wrong)),
        ("nobody", RIGHT, Err(Denial::Wrong)),
    ] {
        run(async |rig| {
            let (stalled, mut logins) = (stall(), Vec::new());
            for _ in 0..500 {
                logins.push(rig.start(HOME, user, password).await);
            }
            drop(stalled);
            assert_eq!(all(logins).await, vec![outcome; 500]);
            assert_eq!(rig.gate.hashes(), 1);
        });
    }
}

#[test]
fn the_pool_serves_in_order_and_says_busy_at_once_when_full() {
    run(async |rig| {
        rig.login(HOME, "known", RIGHT).await.unwrap();
        let stalled = stall();
        let logins = rig.start_many(HOME, "", 300).await;
        let refused = std::mem::take(&mut *rig.answered.lock().unwrap()).len();
        assert!((1..300).contains(&refused));
        for (user, password) in [("ann", RIGHT), ("ann", "guess"), ("nobody", "guess")] {
            assert_eq!(rig.login(AWAY, user, password).await, Err(Denial::Busy));
        }
        assert_eq!(rig.login(HOME, "known", RIGHT).await, Ok(()));
        drop(stalled);

        let served = 300 - refused;
        assert_eq!(
            all(logins).await,
            [vec![Ok(()); served], vec![Err(Denial::Busy); refused]].concat()
        );
        let in_order: Vec<_> = (0..served).map(|n| n.to_string()).collect();
        rig.assert_served_in_order(&in_order);
    });
}

#[test]
fn a_pool_far_slower_than_expected_says_busy() {
    run(async |rig| {
        let _stalled = stall();
        let mut logins = rig.start_many(HOME, "", 2).await;
        tokio::time::advance(Duration::from_secs(11)).await;
        assert_eq!(logins.remove(1).await.unwrap(), Err(Denial::Busy));
    });
}

#[test]
fn a_dropped_login_gives_up_its_place_but_not_a_hash_begun() {
    run(async |rig| {
        let stalled = stall();
        for login in rig.start_many(HOME, "", 300).await {
            login.abort();
            _ = login.await;
        }
        let next = rig.start(HOME, "ann", RIGHT).await;
        drop(stalled);
        assert_eq!(next.await.unwrap(), Ok(()));
        rig.login(HOME, "0", RIGHT).await.unwrap();
        assert_eq!(rig.gate.hashes(), 2);
    });
}

#[test]
fn a_login_goes_on_when_the_identical_one_before_it_is_dropped() {
    run(async |rig| {
        let stalled = stall();
        rig.start(HOME, "bob", RIGHT).await;
        let first = rig.start(HOME, "ann", RIGHT).await;
        let second = rig.start(HOME, "ann", RIGHT).await;
        first.abort();
        drop(stalled);
        assert_eq!(second.await.unwrap(), Ok(()));
    });
}

#[test]
fn five_thousand_users_get_in_with_one_hash_each() {
    run(async |rig| {
        let stalled = stall();
        let users = (0..5000).map(|n| {
            let rig = rig.clone();
            tokio::spawn(async move {
                let mut retries = 0;
                while let Err(denial) = rig.login(HOME, &n.to_string(), RIGHT).await {
                    assert_eq!(denial, Denial::Busy);
                    retries += 1;
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                retries
            })
        });
        let users = users.collect();
        // Tasks start in order, so by now every user has tried once.
        tokio::spawn(async {}).await.unwrap();
        drop(stalled);
        assert!(all(users).await.iter().sum::<u32>() > 0);
        assert_eq!(rig.gate.hashes(), 5000);
    });
}

#[test]
fn administration_keeps_a_hash_that_matches_and_fills_the_memory() {
    run(async |rig| {
        for _ in 0..2 {
            assert_eq!(
                rig.gate
                    .hash("ann", RIGHT.as_bytes(), Some(&rig.hash))
                    .await,
                rig.hash
            );
        }
        rig.login(HOME, "ann", RIGHT).await.unwrap();
        assert_eq!(rig.gate.hashes(), 1);

        let changed = rig.gate.hash("ann", b"changed", Some(&rig.hash)).await;
        assert!(changed.verify(b"changed"));
        rig.gate
            .check_password(HOME, "ann", b"changed", Some(&changed))
            .await
            .unwrap();
        assert_eq!(rig.gate.hashes(), 3);
    });
}

#[test]
fn administration_waits_without_crowding_out_logins() {
    run(async |rig| {
        let (stalled, mut hashes) = (stall(), Vec::new());
        for n in 0..300 {
            let rig = rig.clone();
            hashes.push(tokio::spawn(async move {
                rig.gate
                    .hash(&n.to_string(), RIGHT.as_bytes(), Some(&rig.hash))
                    .await
            }));
            tokio::task::yield_now().await;
        }
        let login = rig.start(HOME, "ann", RIGHT).await;
        drop(stalled);
        assert_eq!(login.await.unwrap(), Ok(()));
        assert_eq!(all(hashes).await, vec![rig.hash; 300]);
    });
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_run_of_hashes_does_not_keep_the_memory_of_each() {
    let gate = std::sync::Arc::new(topicmesh_login::Gate::with_workers(
        std::num::NonZeroUsize::MIN,
    ));
    let hashes = (0..60).map(|n| {
        let gate = gate.clone();
        tokio::spawn(async move { gate.hash(&n.to_string(), RIGHT.as_bytes(), None).await })
    });
    all(hashes.collect()).await;
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    let kibibytes: usize = peak.trim_end_matches("kB").trim().parse().unwrap();
    assert!(kibibytes < 30 * 19 * 1024, "{peak}");
}
