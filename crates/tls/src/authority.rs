//! A certificate authority for development, kept in one directory.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, DistinguishedName,
    DnType, IsCa, Issuer, KeyIdMethod, KeyPair, KeyUsagePurpose, RevokedCertParams, SanType,
    SerialNumber,
};
use rustls::pki_types::DnsName;
use time::OffsetDateTime;
use x509_parser::{parse_x509_certificate, parse_x509_crl};

use crate::pem::{Identity, LoadError, PemFile};

/// Validity starts this long ago, for machines whose clocks are behind.
const CLOCK_SKEW: Duration = Duration::from_secs(300);
const OWNER_ONLY: u32 = 0o600;
const PUBLIC: u32 = 0o644;

/// The directory that holds `ca.pem`, `ca.key`, `crl.pem` and what they have issued.
#[derive(Clone, Debug)]
pub struct Authority {
    directory: PathBuf,
}

/// What a certificate says about its holder.
#[derive(Clone, Debug)]
pub struct Subject {
    /// Which end of a connection it is for.
    pub usage: Usage,
    /// The common name.
    pub name: String,
    /// The organisational unit.
    pub unit: Option<String>,
    /// Host names, IP addresses, email addresses and URIs.
    pub alternative_names: Vec<String>,
    /// How long from now it lasts.
    pub valid_for: Duration,
}

/// An end of a connection.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Usage {
    Server,
    Client,
    /// Either, between the members of a cluster.
    Member,
}

/// Why nothing was issued or revoked.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum AuthorityError {
    #[error("{} already exists, and is never overwritten", .0.display())]
    Exists(PathBuf),
    #[error("there is no CA in {}", .0.display())]
    Missing(PathBuf),
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
    #[error("{0:?} is not a host name, an IP address, an email address or a URI, in ASCII")]
    AlternativeName(String),
    #[error("{0:?} cannot be the name of a file")]
    FileName(String),
    #[error("a certificate cannot last beyond the year 9999")]
    Validity,
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error("cannot sign: {0}")]
    Signing(#[from] rcgen::Error),
}

type Result<T> = std::result::Result<T, AuthorityError>;

impl Authority {
    /// The authority that is, or will be, in `directory`.
    pub fn at(directory: impl Into<PathBuf>) -> Self {
        let directory = directory.into();
        Self { directory }
    }

    /// The file that those who trust it need.
    pub fn certificate(&self) -> PathBuf {
        self.files("ca").certificate
    }

    /// Its revocation list.
    pub fn crl(&self) -> PathBuf {
        self.directory.join("crl.pem")
    }

    /// Makes its key, its certificate and an empty revocation list.
    pub fn create(&self, valid_for: Duration) -> Result<()> {
        let key = KeyPair::generate()?;
        // Revocation lists are found by their issuer's name, so two authorities must not share one.
        let mark = key.public_key_raw().last_chunk().copied();
        let mark = u32::from_be_bytes(mark.unwrap_or_default());
        let mut params = params(&format!("topicmesh development CA {mark:08x}"), valid_for)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let (certificate, expiry) = (params.self_signed(&key)?.pem(), params.not_after);
        let list = sign_list(&Issuer::from_params(&params, &key), Vec::new(), expiry)?;
        fs::create_dir_all(&self.directory)
            .map_err(|error| AuthorityError::Write(self.directory.clone(), error))?;
        write_new(&[
            (&self.certificate(), &certificate, PUBLIC),
            (&self.files("ca").key, &key.serialize_pem(), OWNER_ONLY),
            (&self.crl(), &list, PUBLIC),
        ])
    }

    /// Writes a certificate for `subject` to `STEM.pem`, and its key to `STEM.key`.
    pub fn issue(&self, stem: &str, subject: &Subject) -> Result<Identity> {
        if stem.is_empty() || stem.contains('/') {
            return Err(AuthorityError::FileName(stem.into()));
        }
        let mut params = params(&subject.name, subject.valid_for)?;
        if let Some(unit) = &subject.unit {
            (params.distinguished_name).push(DnType::OrganizationalUnitName, unit);
        }
        for name in &subject.alternative_names {
            let parsed = alternative_name(name);
            let parsed = parsed.ok_or_else(|| AuthorityError::AlternativeName(name.clone()))?;
            params.subject_alt_names.push(parsed);
        }
        // OpenSSL's strict mode wants both key identifiers.
        (params.is_ca, params.use_authority_key_identifier_extension) = (IsCa::ExplicitNoCa, true);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = match subject.usage {
            Usage::Server => vec![ServerAuth],
            Usage::Client => vec![ClientAuth],
            Usage::Member => vec![ServerAuth, ClientAuth],
        };
        let (key, files) = (KeyPair::generate()?, self.files(stem));
        let certificate = params.signed_by(&key, &self.issuer()?)?.pem();
        write_new(&[
            (&files.certificate, &certificate, PUBLIC),
            (&files.key, &key.serialize_pem(), OWNER_ONLY),
        ])?;
        Ok(files)
    }

    /// Adds the certificate in `path` to the revocation list.
    pub fn revoke(&self, path: &Path) -> Result<()> {
        let (issuer, crl) = (self.issuer()?, self.crl());
        // Two revocations at once would each write a list without the other's.
        let key = self.files("ca").key;
        let _turn = (fs::File::open(&key).and_then(|file| file.lock().map(|()| file)))
            .map_err(|error| AuthorityError::Write(crl.clone(), error))?;
        let file = PemFile::new(path, "a certificate to revoke");
        let list_file = PemFile::new(&crl, "a revocation list");
        let (chain, lists) = (file.certificates()?, list_file.revocation_lists()?);
        let (_, certificate) = parse_x509_certificate(&chain[0]).map_err(|it| file.fault(it))?;
        let (_, list) = parse_x509_crl(&lists[0]).map_err(|it| list_file.fault(it))?;
        if certificate.issuer() != list.issuer() || certificate.is_ca() {
            let directory = self.directory.display();
            let problem = format!("it is not one that the CA in {directory} has issued");
            return Err(file.fault(problem).into());
        }
        let mut revoked: Vec<_> = (list.iter_revoked_certificates())
            .map(|entry| (entry.raw_serial(), entry.revocation_date.to_datetime()))
            .collect();
        let (serial, now) = (certificate.raw_serial(), OffsetDateTime::now_utc());
        if revoked.iter().all(|entry| entry.0 != serial) {
            revoked.push((serial, now));
        }
        let expiry = list.next_update().map_or(now, |time| time.to_datetime());
        let list = sign_list(&issuer, revoked, expiry)?;
        // A running broker must never read half a list.
        let draft = crl.with_extension("new");
        (fs::write(&draft, list).and_then(|()| fs::rename(&draft, &crl)))
            .map_err(|error| AuthorityError::Write(crl, error))
    }

    fn files(&self, stem: &str) -> Identity {
        Identity {
            certificate: self.directory.join(format!("{stem}.pem")),
            key: self.directory.join(format!("{stem}.key")),
        }
    }

    fn issuer(&self) -> Result<Issuer<'static, KeyPair>> {
        let files = self.files("ca");
        if !files.certificate.exists() {
            return Err(AuthorityError::Missing(self.directory.clone()));
        }
        // This checks that the two belong together.
        files.load()?;
        let key = PemFile::new(&files.key, "a private key").key()?;
        let chain = PemFile::new(&files.certificate, "a CA").certificates()?;
        Ok(Issuer::from_ca_cert_der(
            &chain[0],
            KeyPair::try_from(&key)?,
        )?)
    }
}

fn params(name: &str, valid_for: Duration) -> Result<CertificateParams> {
    let (mut params, now) = (CertificateParams::default(), OffsetDateTime::now_utc());
    let expiry = (valid_for.try_into().ok()).and_then(|time| now.checked_add(time));
    (params.not_before, params.not_after) =
        (now - CLOCK_SKEW, expiry.ok_or(AuthorityError::Validity)?);
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

fn alternative_name(text: &str) -> Option<SanType> {
    if let Ok(address) = text.parse() {
        return Some(SanType::IpAddress(address));
    }
    let ascii = text.try_into().ok()?;
    if text.contains("://") || text.starts_with("urn:") {
        return Some(SanType::URI(ascii));
    }
    if text.contains('@') {
        return Some(SanType::Rfc822Name(ascii));
    }
    DnsName::try_from(text.strip_prefix("*.").unwrap_or(text)).ok()?;
    Some(SanType::DnsName(ascii))
}

fn sign_list(
    issuer: &Issuer<'_, impl rcgen::SigningKey>,
    revoked: Vec<(&[u8], OffsetDateTime)>,
    expiry: OffsetDateTime,
) -> Result<String> {
    let entry = |(serial, revocation_time)| RevokedCertParams {
        serial_number: SerialNumber::from_slice(serial),
        revocation_time,
        reason_code: None,
        invalidity_date: None,
    };
    let params = CertificateRevocationListParams {
        this_update: OffsetDateTime::now_utc() - CLOCK_SKEW,
        next_update: expiry,
        crl_number: (revoked.len() as u64 + 1).into(),
        issuing_distribution_point: None,
        revoked_certs: revoked.into_iter().map(entry).collect(),
        key_identifier_method: KeyIdMethod::Sha256,
    };
    Ok(params.signed_by(issuer)?.pem()?)
}

/// Writes each text to its path with its permissions, or leaves none of them.
fn write_new(files: &[(&Path, &str, u32)]) -> Result<()> {
    let mut made = Vec::new();
    for &(path, text, mode) in files {
        let file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path);
        let written = file.and_then(|mut file| {
            made.push(path);
            file.write_all(text.as_bytes())
        });
        if let Err(error) = written {
            for path in made {
                let _ = fs::remove_file(path);
            }
            return Err(match error.kind() {
                ErrorKind::AlreadyExists => AuthorityError::Exists(path.into()),
                _ => AuthorityError::Write(path.into(), error),
            });
        }
    }
    Ok(())
}
