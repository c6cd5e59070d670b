//! What several tests share. It also compiles and runs the examples in the README and the manual.

#[cfg(all(unix, feature = "integrations"))]
pub mod servers;
#[cfg(all(unix, feature = "integrations"))]
pub mod stores;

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
    dashboard: "docs/dashboard.md",
 jobs: "docs/jobs.md",
    queries: "docs/queries.md",
    streams: "docs/streams.md",
    windows: "docs/windows.md",
    workflows: "docs/workflows.md",
}
