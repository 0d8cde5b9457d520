use serde_json::{Value, json};
use topicmesh_credential::testing::{SigningKey, claims};
use topicmesh_credential::{InvalidKey, InvalidToken, KeySet, PublicKey};

use crate::openssl::{fixed, pem, samples, tokens, verify};

fn set(keys: Value) -> KeySet {
    KeySet::from_jwks(json!({"keys": keys}).to_string().as_bytes()).unwrap()
}

#[test]
fn every_algorithm_verifies_with_its_own_key_and_no_other() {
    let all = set(samples()["keys"].clone());
    for [algorithm, signer, token] in tokens() {
        assert_eq!(verify(&token, &all).expect(&algorithm).claims["sub"], "car");
        for key in ["rsa", "rsa-pkcs1", "p256", "p384", "ed25519"] {
            let expected = (!key.starts_with(&signer)).then_some(InvalidToken::UnknownKey);
            assert_eq!(
                verify(&token, &fixed(&pem(key))).err(),
                expected,
                "{algorithm}, {key}"
            );
        }
    }
}

#[test]
fn every_algorithm_notices_changed_claims() {
    let all = set(samples()["keys"].clone());
    let other = SigningKey::new("k").sign(&claims("idp", "mesh", "admin", 600));
    for [algorithm, _, token] in tokens() {
        let mut parts: Vec<_> = token.split('.').collect();
        parts[1] = other.split('.').nth(1).unwrap();
        assert_eq!(
            verify(&parts.join("."), &all),
            Err(InvalidToken::Signature),
            "{algorithm}"
        );
    }
}

#[test]
fn an_indented_key_is_read_and_given_back_as_written() {
    let text = format!("\n  {}", pem("p256").replace('\n', "\r\n  "));
    assert_eq!(text.parse::<PublicKey>().unwrap().as_str(), text);
}

#[test]
fn unusable_keys_are_refused_with_the_reason() {
    let private = rcgen::KeyPair::generate().unwrap().serialize_pem();
    let certificate = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    for (text, expected) in [
        (pem("p256") + &private, InvalidKey::Private),
        (private, InvalidKey::Private),
        (String::new(), InvalidKey::Malformed),
        (certificate, InvalidKey::Malformed),
        (pem("p256") + &pem("p384"), InvalidKey::Malformed),
        (pem("rsa")[..200].to_owned(), InvalidKey::Malformed),
        (pem("rsa1024"), InvalidKey::Unsupported),
        (pem("k256"), InvalidKey::Unsupported),
        (pem("x25519"), InvalidKey::Unsupported),
    ] {
        assert_eq!(text.parse::<PublicKey>(), Err(expected), "{text}");
    }
}

#[test]
fn a_key_set_skips_what_cannot_verify() {
    let key = SigningKey::new("k");
    let mut keys = vec![
        json!(7),
        json!({"kty": "oct", "k": "c2VjcmV0"}),
        json!({"kty": "RSA", "n": "", "e": ""}),
    ];
    for (member, value) in [
        ("use", json!("enc")),
        ("key_ops", json!(["encrypt"])),
        ("alg", json!("HS256")),
        ("alg", json!("ECDH-ES")),
        ("crv", json!("X25519")),
        ("x", json!("AAAA")),
        ("d", json!("AAAA")),
    ] {
        let mut jwk = key.jwk();
        jwk[member] = value;
        keys.push(jwk);
    }
    assert!(set(json!(keys)).is_empty());
    keys.push(key.jwk());
    assert!(
        verify(
            &key.sign(&claims("idp", "mesh", "car", 600)),
            &set(json!(keys))
        )
        .is_ok()
    );
}

#[test]
fn a_key_that_names_its_algorithm_serves_no_other() {
    let mut rsa = samples()["keys"][0].clone();
    rsa["alg"] = json!("PS384");
    let keys = set(json!([rsa]));
    for [algorithm, _, token] in tokens() {
        assert_eq!(verify(&token, &keys).is_ok(), algorithm == "PS384");
    }
}

#[test]
fn the_key_id_chooses_the_key_and_without_one_each_is_tried() {
    let (first, second) = (SigningKey::new("1"), SigningKey::new("2"));
    let keys = set(json!([first.jwk(), second.jwk()]));
    let refusal = |header| {
        verify(
            &second.sign_with_header(&header, &claims("idp", "mesh", "car", 600)),
            &keys,
        )
        .err()
    };
    assert_eq!(refusal(json!({"alg": "EdDSA"})), None);
    assert_eq!(
        refusal(json!({"alg": "EdDSA", "kid": "1"})),
        Some(InvalidToken::Signature)
    );
    assert_eq!(
        refusal(json!({"alg": "EdDSA", "kid": "3"})),
        Some(InvalidToken::UnknownKey)
    );
}

#[test]
fn other_documents_are_not_key_sets() {
    for text in ["", "<html>", "[]", "{}", r#"{"keys": {}}"#] {
        assert!(KeySet::from_jwks(text.as_bytes()).is_err(), "{text}");
    }
}
