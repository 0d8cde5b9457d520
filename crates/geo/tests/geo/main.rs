//! Covers, checked against the matcher that the broker uses.

mod examples;
mod properties;
