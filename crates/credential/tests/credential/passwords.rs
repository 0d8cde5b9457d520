use topicmesh_credential::{HashMemory, InvalidHash, PasswordHash};

/// A test vector of the reference implementation, for "password".
const REFERENCE: &str =
    "$argon2id$v=19$m=256,t=2,p=1$c29tZXNhbHQ$nf65EOgLrQMR/uIPnA4rEsF5h7TKyQwu9U1bMCHGi/4";

fn cost(hash: &PasswordHash) -> Vec<&str> {
    hash.as_str().split('$').take(4).collect()
}

#[test]
fn a_hash_is_salted_and_verifies_only_its_password() {
    let hash = PasswordHash::new(b"\xffsesame");
    assert_eq!(cost(&hash), ["", "argon2id", "v=19", "m=19456,t=2,p=1"]);
    assert_eq!(hash.as_str().parse(), Ok(hash.clone()));
    assert!(hash.verify(b"\xffsesame"));
    assert!(!hash.verify(b"\xffSesame") && !hash.verify(b""));
    assert_ne!(hash, PasswordHash::new(b"\xffsesame"));
}

#[test]
fn a_hash_from_the_reference_implementation_verifies() {
    let hash: PasswordHash = format!("{REFERENCE}\n").parse().unwrap();
    assert!(hash.verify(b"password") && !hash.verify(b"passwore"));
    assert_eq!(format!("{hash:?}"), "PasswordHash(..)");
}

#[test]
fn the_decoy_is_a_whole_hash_of_the_default_cost() {
    let decoy = PasswordHash::decoy();
    assert_eq!(decoy.as_str().parse(), Ok(decoy.clone()));
    assert_eq!(cost(&decoy), cost(&PasswordHash::new(b"")));
}

#[test]
fn what_could_never_verify_is_refused_without_being_repeated() {
    let without_output = REFERENCE.rsplit_once('$').unwrap().0.to_owned();
    let edits = [
        ("argon2id", "scrypt"),
        ("v=19", "v=20"),
        ("t=2", "t=0"),
        ("t=2", "x=2"),
        ("c29tZXNhbHQ", "c29t"),
    ];
    let edited = edits.map(|(old, new)| REFERENCE.replace(old, new));
    for text in edited.into_iter().chain(["hunter2".into(), without_output]) {
        let error = text.parse::<PasswordHash>().unwrap_err();
        assert_eq!(error, InvalidHash::Malformed, "{text}");
        let message = error.to_string();
        assert!(message.contains("`topicmesh password`") && !message.contains(&text));
    }
}

#[test]
fn the_cost_is_bounded() {
    let parse = |cost| {
        REFERENCE
            .replace("m=256,t=2,p=1", cost)
            .parse::<PasswordHash>()
    };
    assert!(parse("m=262144,t=16,p=64").is_ok());
    for cost in [
        "m=262145,t=1,p=1",
        "m=256,t=17,p=1",
        "m=4096,t=1,p=65",
        "m=8,m=4294967295,t=1,p=1",
    ] {
        assert_eq!(parse(cost), Err(InvalidHash::TooCostly), "{cost}");
    }
    assert!(parse("m=256,t=1,p=4294967295").is_err());
}

#[test]
fn used_memory_serves_hashes_of_any_cost() {
    let (small, mut memory) = (
        REFERENCE.parse::<PasswordHash>().unwrap(),
        HashMemory::default(),
    );
    assert!(small.verify_in(b"password", &mut memory));
    let large = PasswordHash::new_in(b"sesame", &mut memory);
    assert!(small.verify_in(b"password", &mut memory));
    assert!(large.verify_in(b"sesame", &mut memory) && large.verify(b"sesame"));
}
