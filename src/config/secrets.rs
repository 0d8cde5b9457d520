//! The passwords and keys that a file points to, and keeping hashes out of its error messages.

use std::fs;
use std::path::Path;

use miette::{IntoDiagnostic, WrapErr, bail, miette};
use topicmesh_resource::{Issuer, Password, User};

pub fn with_password(
    user: &User,
    variable: impl Fn(&str) -> Option<String>,
) -> miette::Result<User> {
    let (mut user, help) = (
        user.clone(),
        "use `password_env`, or `password_hash` from `topicmesh password`",
    );
    if user.password.is_some() {
        bail!(
            help = help,
            "user {:?}: a file cannot hold a `password` in the clear",
            user.name
        );
    }
    if let Some(name) = user.password_env.take() {
        let unset = || {
            miette!(
                help = "set it, or give the user a `password_hash` from `topicmesh password`",
                "user {:?}: the variable that its `password_env` names{} is not set, or is empty",
                user.name,
                // Anything else may be the password itself.
                if is_usual_variable(&name) {
                    format!(", {name},")
                } else {
                    String::new()
                }
            )
        };
        let password = variable(&name)
            .filter(|it| !it.is_empty())
            .ok_or_else(unset)?;
        user.password = Some(Password(password));
    }
    Ok(user)
}

fn is_usual_variable(name: &str) -> bool {
    name.bytes()
        .all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}

/// Makes the paths of keys count from the file's directory.
pub fn anchor(issuers: &mut [Issuer], directory: &Path) {
    for path in issuers
        .iter_mut()
        .filter_map(|issuer| issuer.public_key_file.as_mut())
    {
        *path = directory.join(&path);
    }
}

pub fn with_key(issuer: &Issuer) -> miette::Result<Issuer> {
    let mut issuer = issuer.clone();
    if let Some(path) = issuer.public_key_file.take() {
        let key = fs::read_to_string(&path)
            .into_diagnostic()
            .and_then(|pem| pem.parse().into_diagnostic());
        let unusable = || format!("issuer {:?}: cannot use {}", issuer.name, path.display());
        issuer.public_key = Some(key.wrap_err_with(unusable)?);
    }
    Ok(issuer)
}

/// Stars out whatever may be a password, a hash or a private key. Every byte keeps its place.
pub fn mask(text: &str) -> String {
    let (mut masked, mut is_private_key) = (String::new(), false);
    for line in text.split_inclusive('\n') {
        is_private_key |= line.contains("BEGIN") && line.contains("PRIVATE KEY");
        let start = if is_private_key {
            Some(0)
        } else {
            start_of_secret(line)
        };
        is_private_key &= !line.contains("-----END");
        let (shown, hidden) = line.split_at(start.unwrap_or(line.len()));
        let star = |byte: u8| {
            if byte.is_ascii_whitespace() {
                byte as char
            } else {
                '*'
            }
        };
        masked.extend(shown.chars().chain(hidden.bytes().map(star)));
    }
    masked
}

/// A misspelled key is the likeliest line to be shown in an error.
fn start_of_secret(line: &str) -> Option<usize> {
    let values = line.match_indices(['=', ':']).filter_map(|(at, _)| {
        let key = line[..at].trim_end().rsplit([' ', '\t', '{', ',']).next()?;
        let key = key.to_ascii_lowercase();
        let is_secret = ["pas", "pwd", "hash", "secret", "token"]
            .iter()
            .any(|it| key.contains(it));
        (is_secret && key != "password_env").then_some(at + 1)
    });
    values.chain(line.find("$argon2")).min()
}
