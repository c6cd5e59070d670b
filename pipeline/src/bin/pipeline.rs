//! The `pipeline` command.

/// Queries and workflows allocate for each record, often on one thread and free on another. The system's allocator takes
/// several times as long for that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    pipeline::cli::main()
}
