//! Replacing the files under a running broker.

use std::fs;
use std::time::Instant;

use rustls::HandshakeKind;

use super::fixture::{MUTUAL, Pki};
use crate::process::PATIENCE;

fn copy(from: &Pki, to: &Pki, files: &[&str]) {
    for file in files {
        fs::copy(from.path(file), to.path(file)).unwrap();
    }
}

#[test]
fn certificate_ca_and_crl_change_together_and_a_bad_set_changes_nothing() {
    let (old, new, unused) = (Pki::new(), Pki::new(), Pki::new());
    new.revoke("bob");
    let mut broker = old.serve(MUTUAL);
    let mut open = broker.client(&old.trusted(Some(old.identity("ann"))));
    open.subscribe("a");
    let urls = broker.urls();
    let mut new_files_are_in_force = || {
        for url in &urls {
            new.publish(url, Some(new.identity("ann"))).succeeded();
            assert_eq!(open.message().text(), "b");
            (new.publish(url, Some(new.identity("bob")))).failed_saying(&["revoked"]);
            (new.publish(url, Some(old.identity("ann")))).failed_saying(&["does not trust"]);
        }
    };

    copy(
        &new,
        &old,
        &["server.pem", "server.key", "ca.pem", "crl.pem"],
    );
    broker.plain.process.signal("HUP");
    broker.logs("reloaded the TLS files");
    new_files_are_in_force();

    // The CA and the list are sound, and still must not be taken without the key.
    copy(&unused, &old, &["server.key", "ca.pem", "crl.pem"]);
    broker.plain.process.signal("HUP");
    let line = broker.logs("the old TLS files stay in force");
    assert!(
        line.contains("server.key") && line.contains("does not match"),
        "{line}"
    );
    new_files_are_in_force();
}

#[test]
fn a_revocation_is_noticed_without_a_signal() {
    let pki = Pki::new();
    let mut broker = pki.serve(MUTUAL);
    let ([url, ..], deadline) = (broker.urls(), Instant::now() + PATIENCE);
    pki.revoke("ann");
    while pki
        .publish(&url, Some(pki.identity("ann")))
        .status
        .success()
    {
        assert!(Instant::now() < deadline);
    }
    assert!(broker.logs("TLS_FAILED").contains("revoked"));
    pki.publish(&url, Some(pki.identity("bob"))).succeeded();
}

#[test]
fn no_session_is_resumed_past_a_reload_or_with_a_client_ca() {
    use HandshakeKind::{Full, Resumed};
    let pki = Pki::new();
    for (settings, second) in [("", Resumed), (MUTUAL, Full)] {
        let (mut broker, config) = (pki.serve(settings), pki.trusted(Some(pki.identity("ann"))));
        for expected in [Full, second] {
            assert_eq!(
                broker.client(&config).stream.conn.handshake_kind(),
                Some(expected)
            );
        }
        broker.plain.process.signal("HUP");
        broker.logs("reloaded the TLS files");
        assert_eq!(
            broker.client(&config).stream.conn.handshake_kind(),
            Some(Full)
        );
    }
}
