//! A user's binary with the commands of `pipeline`.

fn main() {
    pipeline::cli::main()
}
