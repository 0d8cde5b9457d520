//! The `topicmesh` command: the broker and its clients in one binary.

mod commands;
mod config;
mod logging;

use clap::{Parser, Subcommand};
use miette::MietteHandlerOpts;

/// An event broker that routes by hierarchical topic.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(commands::serve::Serve),
    Check(commands::check::Check),
    Pub(commands::publish::Publish),
    Sub(commands::subscribe::Subscribe),
    Request(commands::request::Request),
    #[command(subcommand)]
    Queue(commands::queue::Queue),
    #[command(subcommand)]
    Cache(commands::cache::Cache),
    Replay(commands::replay::Replay),
    Apply(commands::apply::Apply),
    Export(commands::export::Export),
    Explain(commands::explain::Explain),
    Trace(commands::trace::Trace),
    #[command(subcommand)]
    Catalog(commands::catalog::Catalog),
    #[command(subcommand)]
    Cluster(commands::cluster::Cluster),
    Backup(commands::backup::Backup),
    Restore(commands::restore::Restore),
    #[command(subcommand)]
    Store(commands::store::Store),
    Password(commands::password::Password),
    Cert(commands::cert::Cert),
    Geo(commands::geo::Geo),
    Bench(commands::bench::Bench),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> miette::Result<()> {
    // Unwrapped lines keep a path or a key whole for searching and copying.
    miette::set_hook(Box::new(|_| {
        Box::new(MietteHandlerOpts::new().wrap_lines(false).build())
    }))?;
    match Arguments::parse().command {
        Command::Serve(serve) => serve.run().await,
        Command::Check(check) => check.run(),
        Command::Pub(publish) => publish.run().await,
        Command::Sub(subscribe) => subscribe.run().await,
        Command::Request(request) => request.run().await,
        Command::Queue(queue) => queue.run().await,
        Command::Cache(cache) => cache.run().await,
        Command::Replay(replay) => replay.run().await,
        Command::Apply(apply) => apply.run().await,
        Command::Export(export) => export.run().await,
        Command::Explain(explain) => explain.run().await,
        Command::Trace(trace) => trace.run().await,
        Command::Catalog(catalog) => catalog.run().await,
        Command::Cluster(cluster) => cluster.run().await,
        Command::Backup(backup) => backup.run().await,
        Command::Restore(restore) => restore.run(),
        Command::Store(store) => store.run(),
        Command::Password(password) => password.run(),
        Command::Cert(cert) => cert.run(),
        Command::Geo(geo) => geo.run(),
        Command::Bench(bench) => bench.run().await,
    }
}
