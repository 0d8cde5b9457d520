//! PEM files as people save them, and what the development CA writes.

use std::fs;
use std::time::Duration;

use tempfile::TempDir;
use topicmesh_tls::authority::{Authority, Subject, Usage};
use topicmesh_tls::{ClientFiles, Identity};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::parse_x509_pem;

const HOUR: Duration = Duration::from_secs(3600);

fn authority() -> (TempDir, Authority) {
    let directory = TempDir::new().unwrap();
    let authority = Authority::at(directory.path());
    authority.create(HOUR).unwrap();
    (directory, authority)
}

fn issue(authority: &Authority, name: &str) -> Identity {
    let names = ["a.example", "10.0.0.1", "a@example.com", "spiffe://fleet/a"];
    let subject = Subject {
        usage: Usage::Client,
        name: name.into(),
        unit: Some("vehicle".into()),
        alternative_names: names.map(String::from).into(),
        valid_for: HOUR,
    };
    authority.issue(name, &subject).unwrap()
}

/// Loads `text` as both the certificate and the key.
fn load(text: impl AsRef<[u8]>) -> Result<(), String> {
    let (directory, authority) = authority();
    let path = directory.path().join("both.pem");
    fs::write(&path, text).unwrap();
    let files = ClientFiles {
        ca: Some(authority.certificate()),
        identity: Some(Identity {
            certificate: path.clone(),
            key: path,
        }),
    };
    files.load().map(drop).map_err(|error| error.to_string())
}

fn certificate_and_key() -> [String; 2] {
    let (_directory, authority) = authority();
    let Identity { certificate, key } = issue(&authority, "ann");
    [certificate, key].map(|path| fs::read_to_string(path).unwrap())
}

#[test]
fn files_may_be_joined_indented_annotated_or_from_windows() {
    let [certificate, key] = certificate_and_key();
    let both = format!("{certificate}{key}");
    for text in [
        format!("{key}{certificate}"),
        format!("\u{feff}{certificate}\u{feff}{key}"),
        format!(
            "Bag Attributes\n{certificate}\n# The key\n{}",
            key.trim_end()
        ),
        both.replace('\n', "\r\n"),
        both.replace('\n', " \n\t"),
    ] {
        assert_eq!(load(&text), Ok(()), "{text}");
    }
}

#[test]
fn a_bad_file_is_named_with_its_fault_and_never_quoted() {
    let ([certificate, key], [_, other_key]) = (certificate_and_key(), certificate_and_key());
    let secret = key.lines().nth(2).unwrap();
    for (text, words) in [
        (String::new(), "BEGIN CERTIFICATE"),
        (certificate.clone(), "BEGIN PRIVATE KEY"),
        (format!("{certificate}{other_key}"), "does not match"),
        (
            format!("{certificate}{}", &key[..key.len() - 30]),
            "cut short",
        ),
        (
            format!("{certificate}{}", key.replace("MI", "M!")),
            "damaged",
        ),
        (key.replace("PRIVATE KEY", "CERTIFICATE"), "damaged"),
        (
            format!(
                "{certificate}{}",
                key.replace("PRIVATE", "ENCRYPTED PRIVATE")
            ),
            "encrypted",
        ),
    ] {
        let error = load(text).unwrap_err();
        assert!(
            error.contains("both.pem") && error.contains(words),
            "{error}"
        );
        assert!(!error.contains(secret));
    }
}

#[test]
fn a_certificate_says_what_it_was_asked_to() {
    let [text, _] = certificate_and_key();
    let (_, pem) = parse_x509_pem(text.as_bytes()).unwrap();
    let certificate = pem.parse_x509().unwrap();
    assert_eq!(certificate.subject().to_string(), "CN=ann, OU=vehicle");
    assert!(certificate.validity().time_to_expiration().unwrap() <= HOUR);
    assert_eq!(
        certificate
            .subject_alternative_name()
            .unwrap()
            .unwrap()
            .value
            .general_names,
        [
            GeneralName::DNSName("a.example"),
            GeneralName::IPAddress(&[10, 0, 0, 1]),
            GeneralName::RFC822Name("a@example.com"),
            GeneralName::URI("spiffe://fleet/a"),
        ]
    );
}

#[test]
fn revocations_add_up_even_when_repeated_and_at_once() {
    let (_directory, authority) = authority();
    let issued = ["ann", "bob", "cy"].map(|name| issue(&authority, name));
    std::thread::scope(|scope| {
        for identity in issued.iter().chain(&issued) {
            scope.spawn(|| authority.revoke(&identity.certificate).unwrap());
        }
    });
    let (_, pem) = parse_x509_pem(&fs::read(authority.crl()).unwrap()).unwrap();
    let (_, list) = x509_parser::parse_x509_crl(&pem.contents).unwrap();
    assert_eq!(list.iter_revoked_certificates().count(), issued.len());
}
