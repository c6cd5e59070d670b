//! Compiles and runs the examples in the README and the manual.

macro_rules! pages {
    ($($module:ident: $path:literal,)*) => {
        $(#[cfg(doctest)] #[doc = include_str!(concat!("../../", $path))] mod $module {})*
    };
}

pages! {
    readme: "README.md",
    components: "docs/components.md",
    runs: "docs/runs.md",
    concurrency: "docs/concurrency.md",
    errors: "docs/errors.md",
    sinks: "docs/sinks.md",
    observation: "docs/observation.md",
    testing: "docs/testing.md",
}

#[cfg(feature = "integrations")]
pages! {
    jobs: "docs/jobs.md",
    queries: "docs/queries.md",
    streams: "docs/streams.md",
    windows: "docs/windows.md",
    workflows: "docs/workflows.md",
}
