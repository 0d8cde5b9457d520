//! The way of a token: its issuers, the memory, its turn, then the signature.

use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use topicmesh_credential::{InvalidToken, Token, UnverifiedToken};

use crate::digest::Digest;
use crate::failures::{Failures, Source};
use crate::issuer::Edition;
use crate::table::Table;
use crate::{Denial, Issuer, IssuerSettings, lock};

const REMEMBERED_TOKENS: usize = 131_072;
const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct Tokens {
    /// Which tokens were verified with which keys. The claims are read anew from the token each
    /// time, so an entry is small and cannot outlast `exp`.
    memory: Mutex<Table<()>>,
    by_address: Failures,
    verifications: AtomicU64,
}

impl Tokens {
    pub fn new() -> Self {
        Self {
            memory: Mutex::new(Table::new(REMEMBERED_TOKENS, REMEMBERED_FOR)),
            by_address: Failures::new(5, Duration::from_secs(10)),
            verifications: AtomicU64::new(0),
        }
    }

    pub fn verifications(&self) -> u64 {
        self.verifications.load(Ordering::Relaxed)
    }

    pub async fn check(
        &self,
        peer: IpAddr,
        text: &str,
        issuers: &[Arc<Issuer>],
    ) -> Result<Token, Denial> {
        let address = Source::address(peer);
        let token = UnverifiedToken::parse(text);
        // A signature cannot be guessed, so the memory is no oracle and needs no pacing.
        let familiar = token.as_ref().is_ok_and(|token| {
            !token.has_expired()
                && named_by(token, issuers)
                    .filter_map(Issuer::keys_in_hand)
                    .any(|keys| self.remembers(&entry(token, &keys)))
        });
        if !familiar {
            self.by_address.wait_turn(address).await?;
        }
        let outcome = match token {
            Ok(token) => self.ask_each(&token, issuers).await,
            Err(reason) => Err(reason.into()),
        };
        if matches!(outcome, Err(Denial::BadToken(_))) {
            self.by_address.count(address);
        }
        outcome
    }

    /// The first issuer that accepts the token, or else the most telling refusal.
    async fn ask_each(
        &self,
        token: &UnverifiedToken<'_>,
        issuers: &[Arc<Issuer>],
    ) -> Result<Token, Denial> {
        let (mut unavailable, mut refusal) = (None, InvalidToken::Issuer);
        for issuer in named_by(token, issuers) {
            match self.ask(token, issuer).await {
                Ok(Ok(token)) => return Ok(token),
                Ok(Err(reason)) if progress(&reason) > progress(&refusal) => refusal = reason,
                Ok(Err(_)) => {}
                Err(denial) => unavailable = Some(denial),
            }
        }
        Err(unavailable.unwrap_or_else(|| refusal.into()))
    }

    async fn ask(
        &self,
        token: &UnverifiedToken<'_>,
        issuer: &Issuer,
    ) -> Result<Result<Token, InvalidToken>, Denial> {
        let keys = issuer.keys().await?;
        let outcome = self.verify(token, issuer.settings(), &keys);
        // An issuer that changes its key need not change the `kid`, nor have one.
        if matches!(
            outcome,
            Err(InvalidToken::UnknownKey | InvalidToken::Signature)
        ) && let Some(newer) = issuer.keys_newer_than(&keys).await
        {
            return Ok(self.verify(token, issuer.settings(), &newer));
        }
        Ok(outcome)
    }

    fn verify(
        &self,
        token: &UnverifiedToken<'_>,
        settings: &IssuerSettings,
        keys: &Edition,
    ) -> Result<Token, InvalidToken> {
        let entry = entry(token, keys);
        if self.remembers(&entry) {
            return token.trust_as_verified_before(&settings.name);
        }
        self.verifications.fetch_add(1, Ordering::Relaxed);
        let token = token.verify(
            &keys.set,
            &settings.name,
            &settings.issuer,
            &settings.audience,
        )?;
        lock(&self.memory).insert(entry, ());
        Ok(token)
    }

    fn remembers(&self, entry: &Digest) -> bool {
        lock(&self.memory).get(entry).is_some()
    }
}

fn named_by<'a>(
    token: &UnverifiedToken<'_>,
    issuers: &'a [Arc<Issuer>],
) -> std::vec::IntoIter<&'a Issuer> {
    let named = issuers
        .iter()
        .filter(|issuer| issuer.settings().issuer == token.issuer());
    named.map(Arc::as_ref).collect::<Vec<_>>().into_iter()
}

fn entry(token: &UnverifiedToken<'_>, keys: &Edition) -> Digest {
    Digest::of(&[token.as_str().as_bytes(), &keys.serial.to_le_bytes()])
}

/// How far a token got before it was refused.
fn progress(reason: &InvalidToken) -> u8 {
    match reason {
        InvalidToken::Issuer => 0,
        InvalidToken::UnknownKey => 1,
        InvalidToken::Signature => 2,
        InvalidToken::Audience => 3,
        _ => 4,
    }
}
