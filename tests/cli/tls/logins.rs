//! Client certificates as logins.

use std::fs;

use super::fixture::{OPTIONAL, Pki};

#[test]
fn a_certificate_logs_in_as_its_user_or_else_its_group() {
    let pki = Pki::new();
    pki.cert(&["client", "eve"]).succeeded();
    let mut broker = pki.serve(&format!(
        "{OPTIONAL}[[user]]\nname = 'ann'\ncertificate = true\nrole = 'admin'\n\
         [[group]]\nname = 'b'\ncertificate = {{ common_name = 'b*' }}\nrole = 'monitor'\n"
    ));
    let url = format!("https://{}", broker.https);
    let run = |name, arguments: &[&str]| {
        pki.spawn(&url, Some(pki.identity(name)), arguments)
            .finish()
    };

    run("ann", &["queue", "create", "jobs"]).succeeded();
    assert!(broker.logs("create queue").contains(r#"user="ann""#));
    assert!(run("bob", &["export"]).succeeded().contains("jobs"));
    run("bob", &["queue", "create", "b"]).failed_saying(&["bob may not", "role admin"]);
    run("eve", &["export"]).failed_saying(&["needs a login"]);

    // Naming a user rules out the admin token, even where it is at hand.
    let data = broker.plain.data.path();
    assert!(fs::exists(data.join("admin-token")).unwrap());
    let as_bob = [
        "queue",
        "create",
        "b",
        "--user",
        "bob",
        "--data-dir",
        data.to_str().unwrap(),
    ];
    run("bob", &as_bob).failed_saying(&["bob may not"]);
}
