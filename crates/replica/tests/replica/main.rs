//! The store, on real directories and on a disk that misbehaves.

mod backup;
mod damage;
mod expiry;
mod fixture;
mod model;
mod opening;
mod power;
mod simulation;
mod space;
