//! `cert`, and the `[tls]` table through `check`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::fixture::{LISTEN, MUTUAL, Pki, TLS};

#[test]
fn cert_prints_a_configuration_that_is_valid() {
    let pki = Pki::new();
    let text = (pki.cert(&["server", "*.example.com", "::1", "--out", "other"])).succeeded();
    pki.check(&text).succeeded();
    pki.check(&text.replace("# c", "c")).succeeded();
}

#[test]
fn cert_keeps_keys_private_and_overwrites_nothing() {
    let pki = Pki::new();
    let keys = ["ca.key", "server.key", "ann.key"].map(|name| pki.path(name));
    let contents = || keys.each_ref().map(|path| fs::read(path).unwrap());
    let before = contents();
    fs::remove_file(pki.path("ann.pem")).unwrap();
    for arguments in [
        &["ca"][..],
        &["server"],
        &["client", "ann"],
        &["client", "ca"],
    ] {
        pki.cert(arguments).failed_saying(&["already exists"]);
    }
    assert_eq!(contents(), before);
    assert!(!fs::exists(pki.path("ann.pem")).unwrap());
    for path in &keys {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0);
    }
}

#[test]
fn cert_names_what_it_cannot_do() {
    let (pki, other) = (Pki::new(), Pki::new());
    for (arguments, words) in [
        (&["server", "localhost:8883"][..], "not a host name"),
        (&["client", "../up"], "--out"),
        (&["client", "eve", "--valid-for", "9000years"], "9999"),
        (&["revoke", &other.path("ann.pem")], "has issued"),
        (&["revoke", &pki.path("ann.key")], "BEGIN CERTIFICATE"),
    ] {
        pki.cert(arguments).failed_saying(&[words]);
    }
    fs::remove_file(pki.path("ca.pem")).unwrap();
    pki.cert(&["client", "eve"])
        .failed_saying(&["topicmesh cert ca"]);
}

#[test]
fn check_refuses_settings_that_do_not_fit_together() {
    let pki = Pki::new();
    let both = format!("{LISTEN}{TLS}");
    for (text, words) in [
        (TLS.into(), "no listener uses it"),
        (LISTEN.into(), "no [tls] table"),
        (format!("{both}crl = 'crl.pem'"), "need `client_ca`"),
        (
            format!("{both}require_client_certificate = true"),
            "need `client_ca`",
        ),
        (format!("{both}client_ca = 'absent.pem'"), "absent.pem"),
        (
            format!("{both}{MUTUAL}").replace("crl.pem", "ca.pem"),
            "BEGIN X509 CRL",
        ),
        (both.replace("server.key", "ann.key"), "does not match"),
    ] {
        pki.check(&text).failed_saying(&[words]);
    }
}

#[test]
fn a_tls_listener_off_loopback_turns_anonymous_access_off() {
    let pki = Pki::new();
    for key in ["mqtts", "https"] {
        let said = pki.check(&format!("[listen]\n{key} = '0.0.0.0:1'\n{TLS}"));
        assert!(said.succeeded().contains("anonymous access is off"));
    }
}
