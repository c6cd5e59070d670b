//! The `pipeline` command. Call [`main`] from your own binary to give it the same commands.

mod jobs;

use std::io::{self, Write};
use std::process;
use std::time::Duration;

use clap::{Parser, Subcommand};

use crate::Error;

const EXAMPLES: &str = "\
Examples:
  pipeline jobs add email '{\"to\": \"a@example.com\"}'
  pipeline jobs work email --concurrency 4 -- ./send-email
  pipeline jobs stats --store redis://127.0.0.1:6379";

/// Runs and inspects durable jobs.
#[derive(Parser)]
#[command(name = "pipeline", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Adds, works off and steers the jobs in a store
    #[command(after_help = EXAMPLES)]
    Jobs(jobs::Arguments),
}

/// Runs the command that the program's arguments ask for, and exits.
pub fn main() -> ! {
    let Command::Jobs(arguments) = Arguments::parse().command;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Error::from).and_then(|runtime| {
        let result = runtime.block_on(jobs::run(arguments));
        runtime.shutdown_background();
        result
    });
    let Err(error) = result else { process::exit(0) };
    // Whoever reads the output has seen enough.
    if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
        process::exit(0);
    }
    let _ = writeln!(io::stderr(), "error: {error}");
    process::exit(1)
}

/// A duration such as `500ms`, `30s`, `5m`, `1h` or `7d`.
fn duration(text: &str) -> Result<Duration, String> {
    let parsed =
        text.parse::<jiff::Span>().and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    parsed
        .and_then(Duration::try_from)
        .map_err(|_| "expected a number with a unit, such as 500ms, 30s, 5m, 1h or 7d".to_owned())
}

/// Waits for Ctrl-C, a closed terminal, or the signal with which a service manager stops a program.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use futures_util::future::select_all;
        use tokio::signal::unix::{SignalKind, signal};
        let mut signals =
            [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?];
        Ok(async move { drop(select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await) })
    }
    #[cfg(not(unix))]
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
