//! One module for each command.

pub mod apply;
pub mod backup;
pub mod bench;
pub mod cache;
pub mod catalog;
pub mod cert;
pub mod check;
pub mod cluster;
pub mod explain;
pub mod export;
pub mod geo;
pub mod password;
pub mod publish;
pub mod queue;
pub mod replay;
pub mod request;
pub mod restore;
pub mod serve;
pub mod store;
pub mod subscribe;
pub mod trace;

mod api;
mod metadata;
mod printer;
mod reception;
mod reload;
mod server;
mod signals;
