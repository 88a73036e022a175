//! Property tests. The seed is fixed, so a run is repeatable; `PROPTEST_RNG_SEED` and
//! `PROPTEST_CASES` explore further.

#![expect(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod decoder;
mod follower;
mod saver;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    let usual = Config::default();
    Config {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { usual.cases } else { cases },
        rng_seed: if usual.rng_seed == RngSeed::Random { RngSeed::Fixed(2027) } else { usual.rng_seed },
        failure_persistence: None,
        max_shrink_time: 60_000,
        ..usual
    }
}
