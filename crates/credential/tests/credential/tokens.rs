use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ring::hmac;
use serde_json::{Value, json};
use topicmesh_credential::testing::{SigningKey, claims, compact};
use topicmesh_credential::{InvalidToken, KeySet, MAX_TOKEN_BYTES, Token, looks_like_token};

use crate::openssl::{fixed, pem, samples, tokens, verify};

fn good() -> Value {
    claims("idp", "mesh", "car", 600)
}

fn in_seconds(seconds: i64) -> Value {
    claims("", "", "", seconds)["exp"].clone()
}

/// Verifies a token with one claim changed, or left out if `value` is null.
fn with(claim: &str, value: Value) -> Result<Token, InvalidToken> {
    let (key, mut claims) = (SigningKey::new("k"), good());
    claims[claim] = value;
    claims
        .as_object_mut()
        .unwrap()
        .retain(|_, value| !value.is_null());
    verify(&key.sign(&claims), &KeySet::from(&key.public_key()))
}

#[test]
fn a_token_gives_its_issuer_claims_and_expiry() {
    let token = with("exp", json!(32_503_680_000.5)).unwrap();
    assert_eq!(
        (&*token.issuer, &token.claims["sub"]),
        ("fleet", &json!("car"))
    );
    assert_eq!(
        token.expires_at,
        SystemTime::UNIX_EPOCH + Duration::from_millis(32_503_680_000_500)
    );
}

#[test]
fn issuer_audience_and_expiry_are_required() {
    for claim in ["iss", "aud", "exp"] {
        for value in [Value::Null, json!(true)] {
            assert_eq!(with(claim, value), Err(InvalidToken::Claim(claim.into())));
        }
    }
}

#[test]
fn issuer_and_audience_must_match() {
    assert_eq!(with("iss", json!("idp/")), Err(InvalidToken::Issuer));
    assert!(with("aud", json!(["other", "mesh"])).is_ok());
    for audience in [json!("Mesh"), json!(["other"]), json!([])] {
        assert_eq!(with("aud", audience), Err(InvalidToken::Audience));
    }
}

#[test]
fn only_the_start_has_leeway() {
    assert!(with("nbf", in_seconds(20)).is_ok());
    assert_eq!(with("nbf", in_seconds(300)), Err(InvalidToken::Early));
    assert_eq!(
        with("nbf", json!("soon")),
        Err(InvalidToken::Claim("nbf".into()))
    );
    assert_eq!(with("exp", in_seconds(0)), Err(InvalidToken::Expired));
}

#[test]
fn extreme_expiries_do_not_overflow() {
    assert_eq!(with("exp", json!(-1e300)), Err(InvalidToken::Expired));
    assert_eq!(
        with("exp", json!(1e300)).unwrap().expires_at,
        with("exp", json!(u64::MAX)).unwrap().expires_at
    );
}

#[test]
fn unsigned_and_symmetric_tokens_are_refused() {
    let public = pem("rsa");
    let secret = hmac::Key::new(hmac::HMAC_SHA256, public.as_bytes());
    for token in [
        compact(&json!({"alg": "none"}), &good(), |_| vec![]),
        compact(&json!({"alg": "HS256"}), &good(), |text| {
            hmac::sign(&secret, text).as_ref().to_vec()
        }),
    ] {
        assert_eq!(
            verify(&token, &fixed(&public)),
            Err(InvalidToken::Algorithm)
        );
    }
    let empty = compact(&json!({"alg": "RS256"}), &good(), |_| vec![]);
    assert_eq!(
        verify(&empty, &fixed(&public)),
        Err(InvalidToken::Signature)
    );
}

#[test]
fn an_unknown_critical_header_is_refused() {
    let key = SigningKey::new("k");
    let token = key.sign_with_header(&json!({"alg": "EdDSA", "crit": ["x"], "x": 1}), &good());
    assert_eq!(
        verify(&token, &KeySet::from(&key.public_key())),
        Err(InvalidToken::Malformed)
    );
}

#[test]
fn the_size_is_bounded() {
    assert!(with("pad", json!("x".repeat(MAX_TOKEN_BYTES / 2))).is_ok());
    assert_eq!(
        with("pad", json!("x".repeat(MAX_TOKEN_BYTES))),
        Err(InvalidToken::TooLarge)
    );
}

#[test]
fn passwords_do_not_look_like_tokens() {
    assert!(
        tokens()
            .iter()
            .all(|[.., token]| looks_like_token(token.as_bytes()))
    );
    for password in [
        &b""[..],
        b"..",
        b"my.pass.word",
        b"eyJ.a.b",
        b"e30.e30.",
        b"\xff.\xff.\xff",
    ] {
        assert!(!looks_like_token(password));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_edited_token_verifies(sample in prop::sample::select(tokens()), at: prop::sample::Index, cut in 0..3usize, new in "[A-Za-z0-9._=é -]{0,2}") {
        let [.., token] = sample;
        let (mut edited, at) = (token.clone(), at.index(token.len()));
        edited.replace_range(at..token.len().min(at + cut), &new);
        let keys = KeySet::from_jwks(samples().to_string().as_bytes()).unwrap();
        prop_assert_eq!(verify(&edited, &keys).is_ok(), edited == token);
    }
}
