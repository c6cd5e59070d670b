//! The `pipeline` command. Call [`main`] from your own binary to give it the same commands.

mod jobs;
mod query;

use std::fmt::Display;
use std::io::{self, Write};
use std::process;

use clap::{Parser, Subcommand};

use crate::Error;
use crate::query::Operators;

const EXAMPLES: &str = "\
Examples:
  pipeline query '.group-by(user).amount.sum()' sales.csv
  pipeline jobs add email '{\"to\": \"a@example.com\"}'
  pipeline jobs work email --concurrency 4 -- ./send-email";

/// Queries records, and runs durable jobs.
#[derive(Parser)]
#[command(name = "pipeline", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Answers a query over files or stdin
    #[command(after_help = query::EXAMPLES)]
    Query(query::Arguments),
    /// Adds, works off and steers the jobs in a store
    #[command(after_help = jobs::EXAMPLES)]
    Jobs(jobs::Arguments),
}

/// Runs the command that the program's arguments ask for, and exits.
pub fn main() -> ! {
    main_with(Operators::default())
}

/// [`main`], with your own operators in queries.
pub fn main_with(operators: Operators) -> ! {
    let result = match Arguments::parse().command {
        Command::Query(arguments) => query::run(arguments, &operators),
        Command::Jobs(arguments) => block_on(jobs::run(arguments)),
    };
    let Err(error) = result else { process::exit(0) };
    // Whoever reads the output has seen enough.
    if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
        process::exit(0);
    }
    tell("error", error);
    process::exit(1)
}

fn block_on(command: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command);
    runtime.shutdown_background();
    result
}

fn note(text: impl Display) {
    tell("note", text);
}

fn warn(text: impl Display) {
    tell("warning", text);
}

/// Unlike `eprintln!`, it does not panic if stderr is closed.
fn tell(kind: &str, text: impl Display) {
    let _ = writeln!(io::stderr(), "{kind}: {text}");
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
