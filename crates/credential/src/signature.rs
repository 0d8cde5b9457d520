//! Gives `jsonwebtoken` the signature checks of `ring`, which TLS uses too.

use std::sync::Once;

use jsonwebtoken::crypto::{CryptoProvider, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::signature::{Error, Verifier};
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind};
use ring::signature::{self as scheme, RsaPublicKeyComponents, UnparsedPublicKey};

static PROVIDER: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::UnsupportedAlgorithm.into()),
    verifier_factory: |&algorithm, key| {
        Ok(Box::new(Check {
            algorithm,
            key: key.clone(),
        }))
    },
    key_utils: KeyUtils::new_unimplemented(),
};

pub(crate) fn install_provider() {
    static INSTALL: Once = Once::new();
    // A provider that the program has installed already serves as well.
    INSTALL.call_once(|| _ = PROVIDER.install_default());
}

struct Check {
    algorithm: Algorithm,
    key: DecodingKey,
}

impl JwtVerifier for Check {
    fn algorithm(&self) -> Algorithm {
        self.algorithm
    }
}

impl Verifier<Vec<u8>> for Check {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> Result<(), Error> {
        let outcome = match self.key.kind() {
            DecodingKeyKind::RsaModulusExponent { n, e } => {
                let scheme = match self.algorithm {
                    Algorithm::RS256 => &scheme::RSA_PKCS1_2048_8192_SHA256,
                    Algorithm::RS384 => &scheme::RSA_PKCS1_2048_8192_SHA384,
                    Algorithm::RS512 => &scheme::RSA_PKCS1_2048_8192_SHA512,
                    Algorithm::PS256 => &scheme::RSA_PSS_2048_8192_SHA256,
                    Algorithm::PS384 => &scheme::RSA_PSS_2048_8192_SHA384,
                    Algorithm::PS512 => &scheme::RSA_PSS_2048_8192_SHA512,
                    _ => return Err(Error::new()),
                };
                RsaPublicKeyComponents { n, e }.verify(scheme, message, signature)
            }
            DecodingKeyKind::SecretOrDer(point) => {
                let scheme: &dyn scheme::VerificationAlgorithm = match self.algorithm {
                    Algorithm::ES256 => &scheme::ECDSA_P256_SHA256_FIXED,
                    Algorithm::ES384 => &scheme::ECDSA_P384_SHA384_FIXED,
                    Algorithm::EdDSA => &scheme::ED25519,
                    _ => return Err(Error::new()),
                };
                UnparsedPublicKey::new(scheme, point).verify(message, signature)
            }
        };
        outcome.map_err(|_| Error::new())
    }
}
