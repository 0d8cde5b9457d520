//! Why a TLS connection failed, in words for whoever must mend it.

use std::{io, iter};

use rustls::{AlertDescription as Alert, CertificateError as Certificate, Error};

/// Describes `error` if TLS is what caused it.
pub fn explain(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    // The `source` of an I/O error skips the error that it wraps.
    let mut causes = iter::successors(Some(error), |&error| {
        match error.downcast_ref::<io::Error>() {
            Some(error) => error.get_ref().map(|inner| inner as _),
            None => error.source(),
        }
    });
    let error = causes.find_map(|cause| cause.downcast_ref::<Error>())?;
    Some(match meaning(error) {
        Some(meaning) => format!("{meaning} ({error})"),
        None => error.to_string(),
    })
}

fn meaning(error: &Error) -> Option<&'static str> {
    Some(match error {
        Error::InvalidMessage(_) => "the other end does not speak TLS on this port",
        Error::NoCertificatesPresented | Error::AlertReceived(Alert::CertificateRequired) => {
            "the broker requires a client certificate"
        }
        Error::InvalidCertificate(Certificate::UnknownIssuer | Certificate::BadSignature) => {
            "the other end's certificate is not from a CA that is trusted here"
        }
        Error::InvalidCertificate(Certificate::Revoked) => {
            "the other end's certificate has been revoked"
        }
        Error::InvalidCertificate(Certificate::UnknownRevocationStatus) => {
            "the `crl` file needs a list from each CA in the client's chain"
        }
        Error::InvalidCertificate(Certificate::Other(cause))
            if cause.to_string().contains("CaUsedAsEndEntity") =>
        {
            "the other end's certificate is marked as a CA, as self-signed ones often are; it \
             needs one that a CA has issued"
        }
        Error::AlertReceived(Alert::UnknownCA) => {
            "the other end does not trust the CA of the certificate that it was shown"
        }
        Error::AlertReceived(Alert::CertificateRevoked) => {
            "the other end holds that the certificate it was shown has been revoked"
        }
        _ => return None,
    })
}
