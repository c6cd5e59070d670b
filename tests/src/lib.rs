//! What several tests share. It also compiles and runs the examples in the README and the manual.

#[cfg(feature = "integrations")]
pub mod collected;
#[cfg(feature = "integrations")]
pub mod random_runs;
#[cfg(all(unix, feature = "integrations"))]
pub use test_servers as servers;
#[cfg(all(unix, feature = "integrations"))]
pub mod stores;

#[track_caller]
pub fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in: {text}"));
}

/// Turns each Markdown page into a module, so that rustdoc tests the page's Rust examples.
#[cfg(doctest)]
macro_rules! pages {
    ($($module:ident: $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $module {})*
    };
}

/// The pages of the manual that have Rust examples.
#[cfg(doctest)]
mod manual {
    pages! {
        readme: "README.md",
        guide_axum: "docs/guides/axum.md",
        guide_batching: "docs/guides/batching.md",
        guide_branches: "docs/guides/branches.md",
        guide_errors: "docs/guides/errors.md",
        guide_typed_results: "docs/guides/typed-results.md",
        guide_undo: "docs/guides/undo.md",
        components: "docs/reference/components.md",
        concurrency: "docs/reference/concurrency.md",
        errors: "docs/reference/errors.md",
        runs: "docs/reference/runs.md",
        sinks: "docs/reference/sinks.md",
    }

    #[cfg(feature = "integrations")]
    pages! {
        guide_testing: "docs/guides/testing.md",
        tutorial: "docs/tutorial.md",
        observation: "docs/reference/observation.md",
        guide_background_work: "docs/guides/background-work.md",
        guide_limits: "docs/guides/limits.md",
        guide_order_and_fairness: "docs/guides/order-and-fairness.md",
        guide_resumable_runs: "docs/guides/resumable-runs.md",
        guide_service: "docs/guides/service.md",
        guide_transactions: "docs/guides/transactions.md",
        aggregations: "docs/reference/aggregations.md",
        dashboard: "docs/reference/dashboard.md",
        jobs: "docs/reference/jobs.md",
        managing_jobs: "docs/reference/managing-jobs.md",
        order_and_limits: "docs/reference/order-and-limits.md",
        joins: "docs/reference/joins.md",
        partitions: "docs/reference/partitions.md",
        queries: "docs/reference/queries.md",
        streams: "docs/reference/streams.md",
        windows: "docs/reference/windows.md",
        workflows: "docs/reference/workflows.md",
    }

    #[cfg(feature = "kafka")]
    pages! {
        kafka: "docs/reference/kafka.md",
    }
}

/// The pages of the first release, whose programs must keep working unchanged.
#[cfg(doctest)]
mod released {
    pages! {
        readme: "tests/released/pages/README.md",
        components: "tests/released/pages/components.md",
        concurrency: "tests/released/pages/concurrency.md",
        errors: "tests/released/pages/errors.md",
        observation: "tests/released/pages/observation.md",
        runs: "tests/released/pages/runs.md",
        sinks: "tests/released/pages/sinks.md",
        testing: "tests/released/pages/testing.md",
    }

    #[cfg(feature = "integrations")]
    pages! {
        dashboard: "tests/released/pages/dashboard.md",
        deployment: "tests/released/pages/deployment.md",
        jobs: "tests/released/pages/jobs.md",
        queries: "tests/released/pages/queries.md",
        service: "tests/released/pages/service.md",
        streams: "tests/released/pages/streams.md",
        windows: "tests/released/pages/windows.md",
        workflows: "tests/released/pages/workflows.md",
    }

    #[cfg(feature = "kafka")]
    pages! {
        kafka: "tests/released/pages/kafka.md",
    }
}
