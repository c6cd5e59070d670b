//! Mistakes that must not compile, with their messages. `TRYBUILD=overwrite` renews the `.stderr` files.

#[test]
fn mistakes_have_their_messages() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("ui/fail/*.rs");
    cases.pass("core/api.rs");
}
