//! A broker with several shards, run in this process and driven through loopback sockets.

mod aliases;
mod client;
mod connections;
mod events;
mod inbox;
mod limits;
mod node;
mod ordering;
mod outside_client;
mod publishing;
mod shares;
mod slow_subscribers;
mod subscriptions;
mod take_over;
mod unsupported;
mod wills;
