//! Who may vouch for a client, and with which keys.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use topicmesh_credential::{KeySet, PublicKey};
use url::Url;

use crate::Denial;
use crate::jwks::Jwks;

/// What is configured about an issuer of tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IssuerSettings {
    /// Its name in the configuration.
    pub name: Arc<str>,
    /// What `iss` must be.
    pub issuer: String,
    /// What `aud` must be or hold.
    pub audience: String,
    /// Where its keys come from.
    pub keys: Keys,
}

/// Where the keys of an issuer come from.
#[derive(Clone, PartialEq, Eq)]
pub enum Keys {
    /// One key, used whatever `kid` a token names.
    Fixed(PublicKey),
    /// The address of a JSON Web Key Set.
    Jwks(Url),
}

/// An issuer and the keys fetched for it. Keep it for as long as its settings stay the same.
pub struct Issuer {
    settings: IssuerSettings,
    supply: Supply,
}

enum Supply {
    Fixed(Arc<Edition>),
    Fetched(Arc<Jwks>),
}

/// The keys that one issuer has at one time.
pub(crate) struct Edition {
    pub set: KeySet,
    /// Unique in the process.
    pub serial: u64,
}

impl Issuer {
    /// Does no I/O: a key set is fetched when a token first needs it.
    pub fn new(settings: IssuerSettings) -> Self {
        let supply = match &settings.keys {
            Keys::Fixed(key) => Supply::Fixed(Edition::new(key.into())),
            Keys::Jwks(url) => {
                Supply::Fetched(Arc::new(Jwks::new(settings.name.clone(), url.clone())))
            }
        };
        Self { settings, supply }
    }

    /// What it was made from.
    pub fn settings(&self) -> &IssuerSettings {
        &self.settings
    }

    pub(crate) fn keys_in_hand(&self) -> Option<Arc<Edition>> {
        match &self.supply {
            Supply::Fixed(keys) => Some(keys.clone()),
            Supply::Fetched(jwks) => jwks.in_hand().ok(),
        }
    }

    pub(crate) async fn keys(&self) -> Result<Arc<Edition>, Denial> {
        match &self.supply {
            Supply::Fixed(keys) => Ok(keys.clone()),
            Supply::Fetched(jwks) => jwks.current().await,
        }
    }

    pub(crate) async fn keys_newer_than(&self, tried: &Edition) -> Option<Arc<Edition>> {
        if let Supply::Fetched(jwks) = &self.supply {
            jwks.refresh().await;
        }
        self.keys_in_hand()
            .filter(|keys| keys.serial != tried.serial)
    }
}

impl Edition {
    pub fn new(set: KeySet) -> Arc<Self> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            set,
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
        })
    }
}

impl fmt::Debug for Issuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Issuer").field(&self.settings).finish()
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(key) => f.debug_tuple("Fixed").field(key).finish(),
            // The rest of an address may hold a password or an API key.
            Self::Jwks(url) => write!(f, "Jwks({})", url.origin().ascii_serialization()),
        }
    }
}
