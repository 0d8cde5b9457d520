//! Reading a TOML file, with errors that point into it.

use std::fs;
use std::path::Path;

use miette::{LabeledSpan, NamedSource, Report, miette};
use serde::de::DeserializeOwned;

use super::secrets;

pub fn read_text(path: &Path) -> miette::Result<String> {
    fs::read_to_string(path).map_err(|error| {
        miette!(
            help = "give the path of a TOML file saved as UTF-8",
            "cannot read {}: {error}",
            path.display()
        )
    })
}

pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str) -> miette::Result<T> {
    toml::from_str(text).map_err(|error| {
        let labels: Vec<_> = error
            .span()
            .map(|span| LabeledSpan::at(span, "here"))
            .into_iter()
            .collect();
        miette!(labels = labels, "{}", error.message()).with_source_code(NamedSource::new(
            path.display().to_string(),
            secrets::mask(text),
        ))
    })
}

/// An error from [`parse_toml`], for the log.
pub fn in_one_line(error: &Report) -> String {
    let place = || {
        let label = error.labels()?.next()?;
        let found = error.source_code()?.read_span(label.inner(), 0, 0).ok()?;
        let (line, column) = (found.line() + 1, found.column() + 1);
        Some(format!("line {line}, column {column}: "))
    };
    format!("{}{error:#}", place().unwrap_or_default())
}
