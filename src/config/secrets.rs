//! The secrets and keys that a file points to, and keeping secrets out of its error messages.

use std::{fs, mem};

use miette::{IntoDiagnostic, WrapErr, bail, miette};
use topicmesh_resource::{Issuer, Password, User, Webhook};
use topicmesh_tls::trusting_pem;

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
        let owner = format!("user {:?}", user.name);
        let help = "set it, or give the user a `password_hash` from `topicmesh password`";
        user.password = Some(look_up(&owner, "password_env", &name, help, variable)?);
    }
    Ok(user)
}

pub fn with_secrets(
    webhook: &Webhook,
    variable: impl Fn(&str) -> Option<String>,
) -> miette::Result<Webhook> {
    let (mut webhook, owner) = (webhook.clone(), format!("webhook {:?}", webhook.name));
    if webhook.secrets().next().is_some() {
        bail!(
            help = "name a variable in `token_env`, `password_env`, `url_secret_env` or \
                    `secret_headers_env`",
            "{owner}: a file cannot hold a secret in the clear"
        );
    }
    let help = "set it for the command that reads this file";
    let read = |key, name: String| look_up(&owner, key, &name, help, &variable);
    for (key, name, secret) in [
        ("token_env", &mut webhook.token_env, &mut webhook.token),
        (
            "password_env",
            &mut webhook.password_env,
            &mut webhook.password,
        ),
        (
            "url_secret_env",
            &mut webhook.url_secret_env,
            &mut webhook.url_secret,
        ),
    ] {
        *secret = name.take().map(|name| read(key, name)).transpose()?;
    }
    for (header, name) in mem::take(&mut webhook.secret_headers_env) {
        (webhook.secret_headers).insert(header, read("secret_headers_env", name)?);
    }
    Ok(webhook)
}

/// Reads the variable `name`, which is the value of `owner`'s `key`.
fn look_up(
    owner: &str,
    key: &str,
    name: &str,
    help: &'static str,
    variable: impl Fn(&str) -> Option<String>,
) -> miette::Result<Password> {
    let value = variable(name).filter(|it| !it.is_empty());
    value.map(Password).ok_or_else(|| {
        // Anything else may be the secret itself.
        let shown = is_usual_variable(name).then(|| format!(", {name},"));
        miette!(
            help = help,
            "{owner}: the variable that its `{key}` names{} is not set, or is empty",
            shown.unwrap_or_default()
        )
    })
}

fn is_usual_variable(name: &str) -> bool {
    name.bytes()
        .all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}

pub fn with_ca(mut webhook: Webhook) -> miette::Result<Webhook> {
    let (file, owner) = (
        webhook.ca_file.take(),
        format!("webhook {:?}", webhook.name),
    );
    if let Some(path) = &file {
        let unreadable = || format!("{owner}: cannot read {}", path.display());
        webhook.ca = Some(
            fs::read_to_string(path)
                .into_diagnostic()
                .wrap_err_with(unreadable)?,
        );
    }
    if let Some(ca) = &webhook.ca {
        trusting_pem(ca, file.as_deref())
            .into_diagnostic()
            .wrap_err(owner)?;
    }
    Ok(webhook)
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
        let is_secret = [
            "pas", "pwd", "hash", "secret", "token", "auth", "cookie", "api-key",
        ]
        .iter()
        .any(|it| key.contains(it));
        (is_secret && key != "password_env").then_some(at + 1)
    });
    // A URL can hold a login before its host.
    let login = line.find("://").filter(|&at| line[at..].contains('@'));
    values.chain(line.find("$argon2")).chain(login).min()
}
