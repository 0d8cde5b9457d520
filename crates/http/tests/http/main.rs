//! The HTTP port of a broker that runs in this process.

mod api;
mod browsers;
#[allow(dead_code, reason = "shared with the broker's tests")]
#[path = "../../../broker/tests/broker/client.rs"]
mod client;
mod frames;
mod history;
mod messaging;
#[allow(dead_code, reason = "shared with the broker's tests")]
#[path = "../../../broker/tests/broker/node.rs"]
mod node;
mod port;
mod requests;
mod roles;
mod websocket;
