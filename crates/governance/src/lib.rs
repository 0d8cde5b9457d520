//! What is wrong with an event catalog, what a change to it breaks, and what follows from it.
//!
//! There is no I/O here. The `catalog` commands read the files.

mod automaton;
mod derivation;
mod diff;
mod index;
mod language;
mod lint;
mod uses;

pub use derivation::{Derived, derive};
pub use diff::{Change, Edition, Party, diff};
pub use lint::{Finding, Severity, lint};
