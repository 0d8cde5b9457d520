//! Who may do what, without I/O.
//!
//! A [`Directory`] is a broker's definitions, ready for use. It turns what a client has proved, a
//! [`Proof`], into [`Rights`], which answer for every topic and subscription.

mod directory;
mod labels;
mod matcher;
mod membership;
mod names;
mod profile;
mod rights;
mod rule;
mod vpn;
mod warnings;

pub use directory::{Anonymous, Directory, Openness, Proof, Unwelcome};
pub use rights::{Barred, Rights};
pub use rule::Reach;
pub use vpn::Vpn;
pub use warnings::warnings;
