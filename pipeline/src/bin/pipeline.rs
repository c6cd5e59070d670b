//! The `pipeline` command.

fn main() {
    pipeline::cli::main()
}
