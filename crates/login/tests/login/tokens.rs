use std::time::{Duration, SystemTime};

use serde_json::json;
use topicmesh_credential::testing::{SigningKey, claims};
use topicmesh_login::Keys;

use crate::rig::{AWAY, HOME, TURN, assert_bad, issuer, run, timed, token};

fn fixed(key: &SigningKey) -> Keys {
    Keys::Fixed(key.public_key())
}

#[test]
fn a_token_is_remembered_for_the_same_issuer_only() {
    run(async |rig| {
        let key = SigningKey::new("k");
        let (token, issuers) = (token(&key, "car"), [issuer("fleet", "mesh", fixed(&key))]);
        let first = rig.gate.check_token(HOME, &token, &issuers).await.unwrap();
        assert_eq!(
            (&*first.issuer, &first.claims["sub"]),
            ("fleet", &json!("car"))
        );
        assert_eq!(
            rig.gate.check_token(AWAY, &token, &issuers).await,
            Ok(first)
        );
        assert_eq!(rig.gate.token_verifications(), 1);

        for (issuers, reason) in [
            (vec![], "`iss`"),
            (vec![issuer("fleet", "other", fixed(&key))], "audience"),
            (
                vec![issuer("fleet", "mesh", fixed(&SigningKey::new("k")))],
                "signature",
            ),
        ] {
            assert_bad(rig.gate.check_token(HOME, &token, &issuers).await, reason);
        }
    });
}

#[test]
fn a_remembered_token_expires() {
    run(async |rig| {
        let key = SigningKey::new("k");
        let issuers = [issuer("fleet", "mesh", fixed(&key))];
        // A slow machine may need a longer life to get the token in at all.
        for seconds in 1.. {
            let token = key.sign(&claims("idp", "mesh", "car", seconds));
            if let Ok(verified) = rig.gate.check_token(HOME, &token, &issuers).await {
                while let Ok(left) = verified.expires_at.duration_since(SystemTime::now()) {
                    std::thread::sleep(left);
                }
                return assert_bad(
                    rig.gate.check_token(HOME, &token, &issuers).await,
                    "expired",
                );
            }
            assert!(seconds < 30, "no token was accepted");
        }
    });
}

#[test]
fn issuers_with_one_iss_are_each_asked() {
    run(async |rig| {
        let key = SigningKey::new("k");
        let issuers = [
            issuer("a", "other", fixed(&key)),
            issuer("b", "mesh", fixed(&key)),
            issuer("c", "mesh", fixed(&SigningKey::new("k"))),
        ];
        let check = async |iss, seconds| {
            rig.gate
                .check_token(
                    HOME,
                    &key.sign(&claims(iss, "mesh", "car", seconds)),
                    &issuers,
                )
                .await
        };
        assert_eq!(&*check("idp", 600).await.unwrap().issuer, "b");
        assert_bad(check("idp", -1).await, "expired");
        assert_bad(check("stranger", 600).await, "`iss`");
    });
}

#[test]
fn failures_pace_an_address_except_for_remembered_tokens() {
    run(async |rig| {
        let key = SigningKey::new("k");
        let issuers = [issuer("fleet", "mesh", fixed(&key))];
        let check =
            async |peer, token: &str| timed(rig.gate.check_token(peer, token, &issuers)).await;
        for n in 0..7 {
            let (outcome, wait) = check(HOME, "nonsense").await;
            assert_bad(outcome, "well-formed");
            assert_eq!(wait, TURN * u32::from(n >= 5));
        }
        let (car, van) = (token(&key, "car"), token(&key, "van"));
        for (peer, token, expected) in [
            (HOME, &car, TURN),
            (HOME, &car, Duration::ZERO),
            (AWAY, &van, Duration::ZERO),
        ] {
            let (outcome, wait) = check(peer, token).await;
            assert_eq!((outcome.is_ok(), wait), (true, expected));
        }
    });
}

#[test]
fn checks_can_move_between_threads() {
    run(async |rig| {
        let check = tokio::spawn(async move { rig.gate.check_token(HOME, "", &[]).await });
        assert_bad(check.await.unwrap(), "well-formed");
    });
}
