//! Clusters of real processes, whose links go through proxies that can cut them.
//!
//! A busy machine may cause an election at any time, so each step can be repeated, and is.

mod example;
mod failover;
mod faults;
mod fixture;
mod formation;
mod member;
mod membership;
mod network;
mod relay;
mod repair;
mod request;
mod strangers;
