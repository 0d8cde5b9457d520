//! Topics, filters and the index, through the crate's public interface.

mod algebra;
mod index;
mod memory;
mod naive;
mod spelling;
mod subscription;
mod table;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, and no files left behind.
fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1883),
        failure_persistence: None,
        ..Config::default()
    }
}
