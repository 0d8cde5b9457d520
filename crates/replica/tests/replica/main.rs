//! The store, on real directories and on a disk that misbehaves.

mod fixture;
mod opening;
