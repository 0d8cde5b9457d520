//! Public keys, and tokens signed with each algorithm, made by the `openssl` command.

use serde_json::Value;
use topicmesh_credential::{InvalidToken, KeySet, Token, UnverifiedToken};

pub fn samples() -> Value {
    serde_json::from_str(include_str!("openssl.json")).unwrap()
}

pub fn pem(name: &str) -> String {
    samples()["pem"][name].as_str().unwrap().to_owned()
}

/// Each token's algorithm, the name of its key, and its text.
pub fn tokens() -> Vec<[String; 3]> {
    let fields = |token: &Value| {
        ["alg", "key", "token"].map(|name| token[name].as_str().unwrap().to_owned())
    };
    samples()["tokens"]
        .as_array()
        .unwrap()
        .iter()
        .map(fields)
        .collect()
}

pub fn fixed(pem: &str) -> KeySet {
    KeySet::from(&pem.parse().unwrap())
}

/// Verifies with the issuer and audience that the samples have.
pub fn verify(token: &str, keys: &KeySet) -> Result<Token, InvalidToken> {
    UnverifiedToken::parse(token)?.verify(keys, &"fleet".into(), "idp", "mesh")
}
