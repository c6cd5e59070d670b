//! The `pipeline` command. Call [`main`] from your own binary to give it the same commands.

mod jobs;
mod query;
mod serve;
mod workflow;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use tokio::runtime::Builder;

use crate::Error;
use crate::stream::Registry;

const EXAMPLES: &str = "\
Examples:
  pipeline query '.group-by(user).amount.sum()' sales.csv
  pipeline run flow.toml --state flow.db
  pipeline jobs add email '{\"to\": \"a@example.com\"}'
  pipeline jobs work email --concurrency 4 -- ./send-email
  pipeline serve";

/// Queries records, runs workflows over streams, and works off durable jobs.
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
    /// Runs a workflow file
    #[command(after_help = workflow::EXAMPLES)]
    Run(workflow::Run),
    /// Reports every mistake in a workflow file
    #[command(after_help = workflow::EXAMPLES)]
    Check(workflow::File),
    /// Draws a workflow file as a Mermaid flowchart
    #[command(after_help = workflow::EXAMPLES)]
    Graph(workflow::File),
    /// Prints the JSON Schema of workflow files
    Schema,
    /// Adds, works off and steers the jobs in a store
    #[command(after_help = jobs::EXAMPLES)]
    Jobs(jobs::Arguments),
    /// Serves the dashboard and the REST API of a job store
    #[command(after_help = serve::EXAMPLES)]
    Serve(serve::Arguments),
    /// Prints completions for a shell
    #[command(after_help = "Example:\n  source <(pipeline completions bash)")]
    Completions { shell: Shell },
}

/// Runs the command that the program's arguments ask for, and exits.
pub fn main() -> ! {
    main_with(Registry::default())
}

/// [`main`], with more for workflow files and queries to name than the program's annotated functions.
pub fn main_with(registry: Registry) -> ! {
    let registry = registry.with_jobs();
    let result = match Arguments::parse().command {
        Command::Query(arguments) => query::run(arguments, &registry.operators),
        Command::Run(arguments) => block_on(Builder::new_multi_thread(), workflow::run(arguments, &registry)),
        Command::Check(file) => workflow::check(file, &registry),
        Command::Graph(file) => workflow::graph(file, &registry),
        Command::Serve(arguments) => block_on(Builder::new_multi_thread(), serve::run(arguments, registry.operators)),
        Command::Completions { shell } => completions(shell),
        Command::Schema => workflow::schema(),
        Command::Jobs(arguments) => block_on(Builder::new_current_thread(), jobs::run(arguments)),
    };
    let Err(error) = result else { process::exit(0) };
    // Whoever reads the output has seen enough.
    if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
        process::exit(0);
    }
    tell("error", error);
    process::exit(1)
}

/// They are for the name that this program was started by.
fn completions(shell: Shell) -> Result<(), Error> {
    let (program, mut script) = (PathBuf::from(std::env::args_os().next().unwrap_or("pipeline".into())), Vec::new());
    clap_complete::generate(
        shell,
        &mut Arguments::command(),
        program.file_stem().unwrap_or_default().to_string_lossy(),
        &mut script,
    );
    Ok(io::stdout().write_all(&script)?)
}

fn block_on(mut runtime: Builder, command: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
    let runtime = runtime.enable_all().build()?;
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
