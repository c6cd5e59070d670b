//! The `pipeline` command. Call [`main`] from your own binary to give it the same commands.

// Each subcommand has a module with a clap struct for its arguments and a function that runs it. `main_with` parses
// the command line, calls that function and turns its error into an exit status. `console` writes to the terminal, and
// `store` and `dashboard` have the options that several subcommands share.
//
// A *store* is the SQLite file or the server that keeps jobs. A *workflow* is a graph of tasks that processes a
// stream of records, which are called *segments*. Its *state* is what its checkpoints save so that a run can resume,
// and its *partitions* are the parts of its input that processes can share. The *registry* holds the functions, plugins
// and query operators that a workflow file or a query can name.

mod console;
mod dashboard;
mod jobs;
mod query;
mod serve;
mod store;
mod workflow;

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

/// Queries records, runs workflows over streams, and processes durable jobs.
#[derive(Parser)]
#[command(name = "pipeline", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Answers a query over files or stdin
    #[command(after_help = query::EXAMPLES)]
    Query(query::QueryArgs),
    /// Runs a workflow file
    #[command(after_help = workflow::EXAMPLES)]
    Run(workflow::RunArgs),
    /// Reports every mistake in a workflow file
    #[command(after_help = workflow::EXAMPLES)]
    Check(workflow::WorkflowFileArgs),
    /// Draws a workflow file as a Mermaid flowchart
    #[command(after_help = workflow::EXAMPLES)]
    Graph(workflow::WorkflowFileArgs),
    /// Prints the JSON Schema of workflow files
    Schema,
    /// Adds, processes and manages the jobs in a store
    #[command(after_help = jobs::EXAMPLES)]
    Jobs(jobs::JobsArgs),
    /// Serves the dashboard and the REST API of a job store
    #[command(after_help = serve::EXAMPLES)]
    Serve(serve::ServeArgs),
    /// Prints completions for a shell
    #[command(after_help = "Example:\n  source <(pipeline completions bash)")]
    Completions { shell: Shell },
}

/// Runs the command that the program's arguments ask for, and exits with status 0 if it succeeds.
pub fn main() -> ! {
    main_with(Registry::default())
}

/// Like [`main`], but workflow files and queries can also name what the registry holds, such as plugins and operators.
///
/// With [`main`] they can name only what is built in and the program's annotated functions.
pub fn main_with(registry: Registry) -> ! {
    let registry = registry.with_jobs();
    let result = match Cli::parse().command {
        CliCommand::Query(arguments) => query::run(arguments, &registry.operators),
        CliCommand::Run(arguments) => block_on(Builder::new_multi_thread(), workflow::run(arguments, &registry)),
        CliCommand::Check(file) => workflow::check(file, &registry),
        CliCommand::Graph(file) => workflow::graph(file, &registry),
        CliCommand::Serve(arguments) => {
            block_on(Builder::new_multi_thread(), serve::run(arguments, registry.operators))
        }
        CliCommand::Completions { shell } => completions(shell),
        CliCommand::Schema => workflow::schema(),
        CliCommand::Jobs(arguments) => block_on(Builder::new_current_thread(), jobs::run(arguments)),
    };
    let Err(error) = result else { process::exit(0) };
    if console::is_broken_pipe(&error) {
        process::exit(0);
    }
    console::print_message("error", error);
    process::exit(1)
}

/// Prints the shell's completion script, for the name that this program was started by.
fn completions(shell: Shell) -> Result<(), Error> {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or("pipeline".into()));
    let name = program.file_stem().unwrap_or_default().to_string_lossy();
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), name, &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// Runs the command on a new runtime, and does not wait for blocking tasks that the command leaves behind.
fn block_on(mut runtime: Builder, command: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
    let runtime = runtime.enable_all().build()?;
    let result = runtime.block_on(command);
    runtime.shutdown_background();
    result
}
