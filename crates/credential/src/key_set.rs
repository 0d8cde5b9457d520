//! The keys of one issuer: a JSON Web Key Set (RFC 7517), or a single fixed key.

use data_encoding::BASE64URL_NOPAD;
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde_json::Value;

use crate::PublicKey;
use crate::key::Key;

/// Bounds the work that a token causes by naming no key.
const MAX_CANDIDATES: usize = 16;

/// Public keys, each with its id if it has one.
#[derive(Clone, Debug)]
pub struct KeySet(Vec<(Option<String>, Key)>);

/// A document is not a [`KeySet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the document is not a JSON Web Key Set, an object with a `keys` array")]
pub struct InvalidKeySet;

impl KeySet {
    /// Reads a JWKS document, skipping the keys that cannot verify tokens.
    pub fn from_jwks(json: &[u8]) -> Result<Self, InvalidKeySet> {
        let document: Value = serde_json::from_slice(json).map_err(|_| InvalidKeySet)?;
        let keys = document["keys"].as_array().ok_or(InvalidKeySet)?;
        let usable = keys.iter().filter_map(|key| {
            let jwk = Jwk::deserialize(key).ok()?;
            let key = jwk.to_key()?;
            Some((jwk.kid, key))
        });
        Ok(Self(usable.collect()))
    }

    /// Whether there is no usable key.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The keys that may have signed a token with this `kid` and `alg`.
    pub(crate) fn candidates(
        &self,
        wanted: Option<&str>,
        algorithm: Algorithm,
    ) -> impl Iterator<Item = &DecodingKey> {
        self.0
            .iter()
            .filter(move |(id, _)| id.is_none() || wanted.is_none() || id.as_deref() == wanted)
            .filter(move |(_, key)| key.algorithms.contains(&algorithm))
            .map(|(_, key)| &key.decoding)
            .take(MAX_CANDIDATES)
    }
}

impl From<&PublicKey> for KeySet {
    fn from(fixed: &PublicKey) -> Self {
        Self(vec![(None, fixed.key.clone())])
    }
}

/// The members of RFC 7517 section 4, RFC 7518 section 6 and RFC 8037 section 2.
#[derive(Deserialize)]
struct Jwk {
    kty: String,
    kid: Option<String>,
    alg: Option<Algorithm>,
    r#use: Option<String>,
    key_ops: Option<Vec<String>>,
    crv: Option<String>,
    n: Option<String>,
    e: Option<String>,
    x: Option<String>,
    y: Option<String>,
    d: Option<String>,
}

impl Jwk {
    fn to_key(&self) -> Option<Key> {
        let verifies = self.r#use.as_deref().is_none_or(|purpose| purpose == "sig")
            && self
                .key_ops
                .as_ref()
                .is_none_or(|all| all.iter().any(|one| one == "verify"));
        // Anybody can sign with a key whose private half was published.
        if !verifies || self.d.is_some() {
            return None;
        }
        let point = || Some([vec![4], decode(&self.x)?, decode(&self.y)?].concat());
        let mut key = match (self.kty.as_str(), self.crv.as_deref()) {
            ("RSA", _) => Key::rsa(&decode(&self.n)?, &decode(&self.e)?),
            ("EC", Some("P-256")) => Key::p256(&point()?),
            ("EC", Some("P-384")) => Key::p384(&point()?),
            ("OKP", Some("Ed25519")) => Key::ed25519(&decode(&self.x)?),
            _ => None,
        }?;
        key.algorithms
            .retain(|&allowed| self.alg.is_none_or(|named| named == allowed));
        (!key.algorithms.is_empty()).then_some(key)
    }
}

/// Some issuers pad their base64.
fn decode(member: &Option<String>) -> Option<Vec<u8>> {
    BASE64URL_NOPAD
        .decode(member.as_ref()?.trim_end_matches('=').as_bytes())
        .ok()
}
