//! Checks passwords and tokens at a bounded cost, on the caller's Tokio runtime.
//!
//! A login waits for its turn if its source has been failing (`failures`), is let in if it was
//! verified before (`passwords`, `tokens`), and otherwise is hashed on a bounded pool (`pool`) or
//! verified with the keys of its issuer (`issuer`, `jwks`).

mod denial;
mod digest;
mod failures;
mod flights;
mod gate;
mod issuer;
mod jwks;
mod passwords;
mod pool;
mod table;
mod tokens;

pub use denial::Denial;
pub use gate::Gate;
pub use issuer::{Issuer, IssuerSettings, Keys};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Every table here is whole between any two statements, so a poisoned lock is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
