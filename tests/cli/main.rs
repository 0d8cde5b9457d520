//! The `topicmesh` binary, run as real processes.

mod messaging;
mod process;
