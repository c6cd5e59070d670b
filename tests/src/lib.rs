//! What several tests share. It also compiles and runs the examples in the README and the manual.

#[cfg(feature = "integrations")]
pub mod collected;
#[cfg(all(unix, feature = "integrations"))]
pub mod servers;
#[cfg(all(unix, feature = "integrations"))]
pub mod stores;

#[track_caller]
pub fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in: {text}"));
}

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
    deployment: "docs/deployment.md",
    jobs: "docs/jobs.md",
    queries: "docs/queries.md",
    service: "docs/service.md",
    streams: "docs/streams.md",
    windows: "docs/windows.md",
    workflows: "docs/workflows.md",
}

#[cfg(feature = "kafka")]
pages! {
    kafka: "docs/kafka.md",
}
