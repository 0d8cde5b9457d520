//! JSON Web Tokens (RFC 7519), checked as RFC 8725 advises.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use data_encoding::BASE64URL_NOPAD;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, AlgorithmFamily, Validation};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::KeySet;

/// The size of the largest token that is read.
pub const MAX_TOKEN_BYTES: usize = 16 * 1024;
/// How far an issuer's clock may be ahead of ours.
const NOT_BEFORE_LEEWAY_SECONDS: u64 = 30;
/// The end of the year 9999. A later expiry counts as this, so sums of times cannot overflow.
const LATEST_EXPIRY_SECONDS: f64 = 253_402_300_799.0;

/// What a verified token says.
#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    /// The configured name of the issuer that vouches for it.
    pub issuer: Arc<str>,
    /// Every claim, the registered ones too.
    pub claims: Map<String, Value>,
    /// The first moment at which it is no longer valid.
    pub expires_at: SystemTime,
}

/// Why a token is refused. Nothing is quoted from the token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidToken {
    /// It is over [`MAX_TOKEN_BYTES`].
    #[error("it is larger than {MAX_TOKEN_BYTES} bytes")]
    TooLarge,
    /// It cannot be parsed.
    #[error("it is not a well-formed, signed JSON Web Token")]
    Malformed,
    /// Its `alg` is symmetric, `none` or unknown.
    #[error("its algorithm is not one of RS256/384/512, PS256/384/512, ES256/384 and EdDSA")]
    Algorithm,
    /// No key has its `kid` and suits its `alg`.
    #[error("its issuer has no key for its `kid` and `alg`")]
    UnknownKey,
    /// The issuer's keys did not sign it.
    #[error("its signature is wrong")]
    Signature,
    /// The named claim is absent or has the wrong type.
    #[error("its `{0}` claim is missing or of the wrong type")]
    Claim(String),
    /// Its `iss` is not the expected one.
    #[error("its issuer (`iss`) is not a configured one")]
    Issuer,
    /// Its `aud` does not hold the expected one.
    #[error("it is for the wrong audience (`aud`)")]
    Audience,
    /// Its `exp` has come.
    #[error("it has expired")]
    Expired,
    /// Its `nbf` has not come.
    #[error("it is not valid yet (`nbf`)")]
    Early,
}

/// Whether `bytes`, given as a password, are in the form of a JWT: three parts, of which the first
/// is a JSON object with an `alg`.
pub fn looks_like_token(bytes: &[u8]) -> bool {
    parts(bytes)
        .and_then(|[header, ..]| object(header))
        .is_some_and(|header| header.contains_key("alg"))
}

/// A token that has been read far enough to choose an issuer, and is not to be believed.
pub struct UnverifiedToken<'a> {
    text: &'a str,
    algorithm: Algorithm,
    key_id: Option<String>,
    issuer: String,
    claims: Map<String, Value>,
}

impl<'a> UnverifiedToken<'a> {
    /// Reads a token in the compact form.
    pub fn parse(text: &'a str) -> Result<Self, InvalidToken> {
        if text.len() > MAX_TOKEN_BYTES {
            return Err(InvalidToken::TooLarge);
        }
        let (header, claims) = parts(text.as_bytes())
            .and_then(|[header, claims, _]| object(header).zip(object(claims)))
            .ok_or(InvalidToken::Malformed)?;
        let algorithm = string(&header, "alg")
            .and_then(|name| name.parse().ok())
            .filter(|algorithm| !AlgorithmFamily::Hmac.algorithms().contains(algorithm))
            .ok_or(InvalidToken::Algorithm)?;
        let issuer = string(&claims, "iss").ok_or_else(|| InvalidToken::Claim("iss".into()))?;
        Ok(Self {
            text,
            algorithm,
            key_id: string(&header, "kid"),
            issuer,
            claims,
        })
    }

    /// The whole token, which is a secret.
    pub fn as_str(&self) -> &'a str {
        self.text
    }

    /// Whether its `exp` has come.
    pub fn has_expired(&self) -> bool {
        self.expiry() == Err(InvalidToken::Expired)
    }

    /// The `iss` claim.
    pub fn issuer(&self) -> &str {
        &self.issuer
    }

    /// Checks the signature against `keys`, then `iss`, `aud`, `nbf` and `exp`.
    /// `name` becomes [`Token::issuer`].
    pub fn verify(
        &self,
        keys: &KeySet,
        name: &Arc<str>,
        issuer: &str,
        audience: &str,
    ) -> Result<Token, InvalidToken> {
        crate::signature::install_provider();
        let mut rules = Validation::new(self.algorithm);
        rules.set_required_spec_claims(&["iss", "aud"]);
        rules.set_issuer(&[issuer]);
        rules.set_audience(&[audience]);
        rules.validate_nbf = true;
        rules.leeway = NOT_BEFORE_LEEWAY_SECONDS;
        // The library would give `exp` the same leeway.
        rules.validate_exp = false;

        let mut refusal = InvalidToken::UnknownKey;
        for key in keys.candidates(self.key_id.as_deref(), self.algorithm) {
            match jsonwebtoken::decode::<IgnoredAny>(self.text, key, &rules) {
                Ok(_) => return self.trust_as_verified_before(name),
                Err(error) => refusal = reason(error.into_kind()),
            }
            if refusal != InvalidToken::Signature {
                break;
            }
        }
        Err(refusal)
    }

    /// Checks only `exp`. For a caller that remembers that [`Self::verify`] accepted this very
    /// text with the keys and settings still in use.
    pub fn trust_as_verified_before(&self, name: &Arc<str>) -> Result<Token, InvalidToken> {
        Ok(Token {
            expires_at: self.expiry()?,
            issuer: name.clone(),
            claims: self.claims.clone(),
        })
    }

    fn expiry(&self) -> Result<SystemTime, InvalidToken> {
        let seconds = self
            .claims
            .get("exp")
            .and_then(Value::as_f64)
            .ok_or_else(|| InvalidToken::Claim("exp".into()))?;
        let expiry = SystemTime::UNIX_EPOCH
            + Duration::from_secs_f64(seconds.clamp(0.0, LATEST_EXPIRY_SECONDS));
        if expiry <= SystemTime::now() {
            return Err(InvalidToken::Expired);
        }
        Ok(expiry)
    }
}

fn reason(error: ErrorKind) -> InvalidToken {
    match error {
        ErrorKind::InvalidSignature => InvalidToken::Signature,
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
            InvalidToken::Claim(name)
        }
        ErrorKind::InvalidIssuer => InvalidToken::Issuer,
        ErrorKind::InvalidAudience => InvalidToken::Audience,
        ErrorKind::ImmatureSignature => InvalidToken::Early,
        _ => InvalidToken::Malformed,
    }
}

fn parts(token: &[u8]) -> Option<[&[u8]; 3]> {
    let mut parts = token.split(|&byte| byte == b'.');
    let three = [parts.next()?, parts.next()?, parts.next()?];
    parts.next().is_none().then_some(three)
}

fn object(part: &[u8]) -> Option<Map<String, Value>> {
    if part.len() > MAX_TOKEN_BYTES {
        return None;
    }
    serde_json::from_slice(&BASE64URL_NOPAD.decode(part).ok()?).ok()
}

fn string(object: &Map<String, Value>, name: &str) -> Option<String> {
    object.get(name)?.as_str().map(str::to_owned)
}
