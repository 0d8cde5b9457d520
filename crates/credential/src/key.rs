//! A key that verifies tokens, and the algorithms that its type allows.

use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};

/// The sizes that `ring` verifies with.
const RSA_BITS: std::ops::RangeInclusive<usize> = 2048..=8192;

#[derive(Clone, Debug)]
pub(crate) struct Key {
    pub decoding: DecodingKey,
    /// Never a symmetric one: anybody could then sign, with the public key as the secret.
    pub algorithms: Vec<Algorithm>,
}

impl Key {
    pub fn rsa(modulus: &[u8], exponent: &[u8]) -> Option<Self> {
        let (modulus, exponent) = (
            without_leading_zeros(modulus),
            without_leading_zeros(exponent),
        );
        let bits = modulus.len() * 8 - modulus.first()?.leading_zeros() as usize;
        (RSA_BITS.contains(&bits) && !exponent.is_empty()).then(|| Self {
            decoding: DecodingKey::from_rsa_raw_components(modulus, exponent),
            algorithms: AlgorithmFamily::Rsa.algorithms().to_vec(),
        })
    }

    pub fn p256(point: &[u8]) -> Option<Self> {
        Self::ecdsa(point, 32, Algorithm::ES256)
    }

    pub fn p384(point: &[u8]) -> Option<Self> {
        Self::ecdsa(point, 48, Algorithm::ES384)
    }

    pub fn ed25519(point: &[u8]) -> Option<Self> {
        (point.len() == 32).then(|| Self {
            decoding: DecodingKey::from_ed_der(point),
            algorithms: vec![Algorithm::EdDSA],
        })
    }

    /// Takes an uncompressed point: 4, x, y (SEC 1, section 2.3.3).
    fn ecdsa(point: &[u8], coordinate_bytes: usize, algorithm: Algorithm) -> Option<Self> {
        (point.strip_prefix(&[4])?.len() == 2 * coordinate_bytes).then(|| Self {
            decoding: DecodingKey::from_ec_der(point),
            algorithms: vec![algorithm],
        })
    }
}

fn without_leading_zeros(number: &[u8]) -> &[u8] {
    &number[number.iter().take_while(|&&byte| byte == 0).count()..]
}
