//! The leader's decisions, with the clock, the consumers' credit and the log in the test's hands.

mod dead_messages;
mod order;
mod rig;
mod selectors;
mod timing;
