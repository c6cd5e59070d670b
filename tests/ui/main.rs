//! Mistakes that must not compile, with their messages. `TRYBUILD=overwrite` renews the `.stderr` files.

#[test]
#[cfg(feature = "integrations")]
fn mistakes_have_their_messages() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("ui/fail/*.rs");
    cases.pass("core/api.rs");
}

/// With the feature `stream`, a workflow file may be a function's only user.
#[test]
#[cfg(not(feature = "integrations"))]
fn an_unused_component_is_dead_code() {
    trybuild::TestCases::new().compile_fail("ui/unused_component.rs");
}
