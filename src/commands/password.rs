use std::env;
use std::io::{self, IsTerminal};

use miette::{IntoDiagnostic, WrapErr, ensure};
use topicmesh_credential::PasswordHash;

use super::printer::print_line;

/// Hash a password, for a user's `password_hash`.
///
/// It is asked for on a terminal. Otherwise it is the one line of standard input, or if that is
/// empty, TOPICMESH_PASSWORD.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  topicmesh password\n  topicmesh password < secret.txt")]
pub struct Password;

impl Password {
    pub fn run(self) -> miette::Result<()> {
        let password = if io::stdin().is_terminal() {
            ask()?
        } else {
            read()?
        };
        ensure!(
            !password.is_empty(),
            help = "type it at a terminal, pipe it in, or set TOPICMESH_PASSWORD",
            "the password is empty"
        );
        print_line(PasswordHash::new(password.as_bytes()).as_str())
    }
}

fn ask() -> miette::Result<String> {
    let prompt = |text| rpassword::prompt_password(text).into_diagnostic();
    let password = prompt("Password: ")?;
    ensure!(password == prompt("Again: ")?, "the two passwords differ");
    Ok(password)
}

fn read() -> miette::Result<String> {
    let text = io::read_to_string(io::stdin()).into_diagnostic();
    let text = text.wrap_err("cannot read the password as UTF-8")?;
    let line = text
        .trim_start_matches('\u{feff}')
        .trim_end_matches(['\r', '\n']);
    ensure!(
        !line.contains(['\r', '\n']),
        "standard input has several lines; give one password"
    );
    Ok(match line {
        "" => env::var("TOPICMESH_PASSWORD").unwrap_or_default(),
        _ => line.into(),
    })
}
