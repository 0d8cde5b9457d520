//! The broker's log, on standard error.

use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Lines beyond this many waiting are dropped, so that a stalled log never stalls a shard.
const WAITING_LINES: usize = 4096;

/// Starts logging. Dropping the guard writes out what is waiting.
pub fn start(level: LevelFilter) -> WorkerGuard {
    let writer = NonBlockingBuilder::default()
        .buffered_lines_limit(WAITING_LINES)
        .thread_name("log");
    let (writer, guard) = writer.finish(io::stderr());
    tracing_subscriber::fmt()
        .with_writer(writer)
        .with_max_level(level)
        .with_target(false)
        .with_ansi(io::stderr().is_terminal())
        .finish()
        // Raft narrates every election and retry, and repeats errors that it also returns.
        .with(
            Targets::new()
                .with_default(level)
                .with_target("openraft", LevelFilter::OFF),
        )
        .init();
    guard
}
