//! The `topicmesh` binary, run as real processes.

mod access;
mod bench;
mod catalog_asyncapi;
mod catalog_governance;
mod catalog_survey;
#[allow(dead_code, reason = "shared with the broker's tests")]
#[path = "../../crates/broker/tests/broker/client.rs"]
mod client;
mod cluster;
mod config;
mod crashes;
mod geo;
mod history;
mod lineage;
mod messaging;
#[allow(dead_code, reason = "shared with the webhooks' tests")]
#[path = "../../crates/webhook/tests/webhook/mock.rs"]
mod mock;
mod process;
mod queues;
mod reconnecting;
mod resources;
mod serve;
mod site;
mod store;
mod tls;
mod webhooks;
