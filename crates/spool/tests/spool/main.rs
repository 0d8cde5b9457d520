//! The leader's decisions, with the clock, the consumers' credit and the log in the test's hands.

mod cache_model;
mod dead_messages;
mod history;
mod order;
mod rig;
mod selectors;
mod timing;
