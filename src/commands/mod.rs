//! One module for each command.

pub mod bench;
pub mod check;
pub mod publish;
pub mod request;
pub mod serve;
pub mod subscribe;

mod metadata;
mod printer;
mod server;
