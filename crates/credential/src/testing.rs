//! Tokens and quick password hashes, for tests.

use argon2::{Argon2, Params, PasswordHasher};
use data_encoding::{BASE64, BASE64URL_NOPAD, HEXLOWER};
use ring::rand::{SystemRandom, generate};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use crate::{PasswordHash, PublicKey};

/// What comes before the key in an Ed25519 SubjectPublicKeyInfo (RFC 8410).
const KEY_INFO_PREFIX: &[u8] = b"302a300506032b6570032100";

/// A random Ed25519 key that signs tokens.
pub struct SigningKey {
    id: String,
    pair: Ed25519KeyPair,
}

impl SigningKey {
    /// Makes a key whose `kid` is `id`.
    pub fn new(id: &str) -> Self {
        let seed: [u8; 32] = generate(&SystemRandom::new()).expect("randomness").expose();
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed).expect("a seed of 32 bytes");
        Self {
            id: id.to_owned(),
            pair,
        }
    }

    /// The public half; [`PublicKey::as_str`] gives its PEM.
    pub fn public_key(&self) -> PublicKey {
        let mut der = HEXLOWER.decode(KEY_INFO_PREFIX).expect("hexadecimal");
        der.extend(self.pair.public_key().as_ref());
        let pem = format!(
            "-----BEGIN PUBLIC KEY-----\n{}\n-----END PUBLIC KEY-----\n",
            BASE64.encode(&der)
        );
        pem.parse().expect("a public key")
    }

    /// The public half as a member of a key set.
    pub fn jwk(&self) -> Value {
        let x = BASE64URL_NOPAD.encode(self.pair.public_key().as_ref());
        json!({"kty": "OKP", "crv": "Ed25519", "kid": self.id, "x": x})
    }

    /// A token with these claims.
    pub fn sign(&self, claims: &Value) -> String {
        self.sign_with_header(&json!({"alg": "EdDSA", "kid": self.id}), claims)
    }

    /// A token with this header, whatever it says, and these claims.
    pub fn sign_with_header(&self, header: &Value, claims: &Value) -> String {
        compact(header, claims, |message| {
            self.pair.sign(message).as_ref().to_vec()
        })
    }
}

/// A token in the compact form, with the signature that `sign` makes.
pub fn compact(header: &Value, claims: &Value, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> String {
    let message = [header, claims]
        .map(|part| BASE64URL_NOPAD.encode(part.to_string().as_bytes()))
        .join(".");
    format!(
        "{message}.{}",
        BASE64URL_NOPAD.encode(&sign(message.as_bytes()))
    )
}

/// The claims that a token needs, expiring `seconds` from now.
pub fn claims(issuer: &str, audience: &str, subject: &str, seconds: i64) -> Value {
    let expiry = jsonwebtoken::get_current_timestamp().saturating_add_signed(seconds);
    json!({"iss": issuer, "aud": audience, "sub": subject, "exp": expiry})
}

/// A hash at the lowest cost that argon2 has.
pub fn cheap_hash(password: &[u8]) -> PasswordHash {
    let cost = Params::new(Params::MIN_M_COST, 1, 1, None).expect("a valid cost");
    let hash = Argon2::from(cost).hash_password(password).expect("a hash");
    hash.to_string().parse().expect("a PHC string")
}
