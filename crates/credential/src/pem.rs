//! Public keys as an operator writes them.

use std::str::FromStr;
use std::sync::Arc;

use x509_parser::oid_registry::{
    OID_EC_P256, OID_KEY_TYPE_EC_PUBLIC_KEY, OID_NIST_EC_P384, OID_PKCS1_RSAENCRYPTION,
    OID_SIG_ED25519,
};
use x509_parser::pem::Pem;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};
use x509_parser::public_key::RSAPublicKey;

use crate::key::Key;

/// An RSA, P-256, P-384 or Ed25519 public key, read from PEM.
#[derive(Clone, Debug)]
pub struct PublicKey {
    pem: Arc<str>,
    pub(crate) key: Key,
}

/// Why a text is not a [`PublicKey`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidKey {
    /// It holds a secret, which has no place in a configuration.
    #[error("this is a private key; give only its public half, from `openssl pkey -pubout`")]
    Private,
    /// It is not one public key in PEM.
    #[error("this is not one public key in PEM; give a single `-----BEGIN PUBLIC KEY-----` block")]
    Malformed,
    /// Tokens cannot be verified with it.
    #[error(
        "this kind of key is not supported; use RSA of 2048 to 8192 bits, P-256, P-384 or Ed25519"
    )]
    Unsupported,
}

impl PublicKey {
    /// The PEM text that this was read from.
    pub fn as_str(&self) -> &str {
        &self.pem
    }
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.pem == other.pem
    }
}

impl Eq for PublicKey {}

impl FromStr for PublicKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        // Wherever it stands, because the whole text is kept and shown.
        if text.contains("PRIVATE KEY") {
            return Err(InvalidKey::Private);
        }
        // A key in a configuration file is often indented.
        let flush = text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
        let mut blocks = Pem::iter_from_buffer(flush.as_bytes());
        let (Some(Ok(block)), None) = (blocks.next(), blocks.next()) else {
            return Err(InvalidKey::Malformed);
        };
        let key = match block.label.as_str() {
            "PUBLIC KEY" => from_key_info(&block.contents)?,
            "RSA PUBLIC KEY" => from_pkcs1(&block.contents)?,
            _ => return Err(InvalidKey::Malformed),
        };
        Ok(Self {
            pem: text.into(),
            key,
        })
    }
}

fn from_key_info(der: &[u8]) -> Result<Key, InvalidKey> {
    let (_, info) = SubjectPublicKeyInfo::from_der(der).map_err(|_| InvalidKey::Malformed)?;
    let (kind, bytes) = (&info.algorithm.algorithm, &*info.subject_public_key.data);
    let curve = info
        .algorithm
        .parameters
        .as_ref()
        .and_then(|curve| curve.as_oid().ok());
    let key = if *kind == OID_PKCS1_RSAENCRYPTION {
        return from_pkcs1(bytes);
    } else if *kind == OID_SIG_ED25519 {
        Key::ed25519(bytes)
    } else if *kind == OID_KEY_TYPE_EC_PUBLIC_KEY && curve == Some(OID_EC_P256) {
        Key::p256(bytes)
    } else if *kind == OID_KEY_TYPE_EC_PUBLIC_KEY && curve == Some(OID_NIST_EC_P384) {
        Key::p384(bytes)
    } else {
        None
    };
    key.ok_or(InvalidKey::Unsupported)
}

fn from_pkcs1(der: &[u8]) -> Result<Key, InvalidKey> {
    let (_, key) = RSAPublicKey::from_der(der).map_err(|_| InvalidKey::Malformed)?;
    Key::rsa(key.modulus, key.exponent).ok_or(InvalidKey::Unsupported)
}
