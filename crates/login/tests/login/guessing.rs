use std::time::Duration;

use tokio::time::advance;
use topicmesh_login::Denial;

use crate::rig::{AWAY, HOME, RIGHT, TURN, all, run, stall, timed};

const AT_ONCE: Duration = Duration::ZERO;

#[test]
fn known_and_unknown_users_are_hashed_and_paced_alike() {
    for user in ["ann", "nobody"] {
        run(async |rig| {
            assert_eq!(timed(rig.fail(HOME, user, 5)).await.1, AT_ONCE);
            assert_eq!(timed(rig.fail(HOME, user, 8)).await.1, 8 * TURN);
            assert_eq!(rig.gate.hashes(), 13);
        });
    }
}

#[test]
fn pacing_holds_up_only_that_name_at_that_address_and_ends_by_itself() {
    run(async |rig| {
        rig.login(AWAY, "ann", RIGHT).await.unwrap();
        rig.fail(HOME, "ann", 100).await;
        for (peer, user, wait) in [
            (HOME, "ann", TURN),
            (HOME, "ann", TURN),
            (AWAY, "ann", AT_ONCE),
            (HOME, "bob", AT_ONCE),
        ] {
            assert_eq!(timed(rig.login(peer, user, RIGHT)).await, (Ok(()), wait));
        }
        advance(Duration::from_secs(60)).await;
        assert_eq!(
            timed(rig.login(HOME, "ann", RIGHT)).await,
            (Ok(()), AT_ONCE)
        );
    });
}

#[test]
fn the_right_password_waits_its_turn_among_guessers() {
    run(async |rig| {
        rig.fail(HOME, "ann", 5).await;
        for n in 0..100 {
            rig.start(HOME, "ann", &n.to_string()).await;
        }
        assert_eq!(
            timed(rig.login(HOME, "ann", RIGHT)).await,
            (Ok(()), 101 * TURN)
        );
    });
}

#[test]
fn the_line_for_a_turn_is_bounded_and_dropped_logins_leave_it() {
    run(async |rig| {
        rig.fail(HOME, "ann", 5).await;
        let mut guesses = Vec::new();
        for _ in 0..300 {
            guesses.push(rig.start(HOME, "ann", "guess").await);
        }
        assert_eq!(
            timed(rig.login(HOME, "ann", RIGHT)).await,
            (Err(Denial::Busy), AT_ONCE)
        );
        guesses.iter().for_each(|guess| guess.abort());
        for guess in guesses {
            _ = guess.await;
        }
        assert_eq!(timed(rig.login(HOME, "ann", RIGHT)).await, (Ok(()), TURN));
    });
}

#[test]
fn guesses_that_are_never_hashed_count_too() {
    run(async |rig| {
        rig.login(AWAY, "ann", RIGHT).await.unwrap();
        let stalled = stall();
        let crowd = rig.start_many(AWAY, "", 300).await;
        for n in 0..5 {
            assert_eq!(
                rig.login(HOME, "ann", &n.to_string()).await,
                Err(Denial::Busy)
            );
        }
        drop(stalled);
        all(crowd).await;
        assert_eq!(timed(rig.login(HOME, "ann", RIGHT)).await, (Ok(()), TURN));
    });
}

#[test]
fn retrying_after_busy_is_not_guessing() {
    run(async |rig| {
        let stalled = stall();
        let crowd = rig.start_many(AWAY, "", 300).await;
        for _ in 0..50 {
            assert!(rig.start(HOME, "ann", RIGHT).await.is_finished());
        }
        drop(stalled);
        all(crowd).await;
        assert_eq!(
            timed(rig.login(HOME, "ann", RIGHT)).await,
            (Ok(()), AT_ONCE)
        );
    });
}

#[test]
fn ipv6_counts_by_network_and_mapped_ipv4_by_address() {
    for (guesser, next, wait) in [
        ("2001:db8:0:1::1", "2001:db8:0:1:ffff::2", TURN),
        ("2001:db8:0:1::1", "2001:db8:0:2::1", AT_ONCE),
        ("::ffff:192.0.2.1", "192.0.2.1", TURN),
        ("::ffff:192.0.2.1", "::ffff:192.0.2.2", AT_ONCE),
    ] {
        run(async |rig| {
            rig.fail(guesser.parse().unwrap(), "ann", 5).await;
            assert_eq!(
                timed(rig.login(next.parse().unwrap(), "ann", RIGHT)).await,
                (Ok(()), wait)
            );
        });
    }
}

#[test]
fn an_address_with_many_failures_yields_the_pool_but_is_served() {
    run(async |rig| {
        for n in 0..20 {
            rig.fail(HOME, &n.to_string(), 1).await;
        }
        let stalled = stall();
        let mut logins = rig.start_many(HOME, "home", 4).await;
        logins.extend(rig.start_many(AWAY, "away", 3).await);
        drop(stalled);
        assert_eq!(all(logins).await, vec![Ok(()); 7]);
        rig.assert_served_in_order(&[
            "home0", "away0", "away1", "away2", "home1", "home2", "home3",
        ]);
    });
}
