use crate::{Call, ComponentTag, Context, Error, Output, PipelineTag, Results, UidGenerator};

/// A type that a component can ask for without an attribute, as `&T` or `Option<&T>`.
///
/// ```
/// # use pipeline::prelude::*;
/// struct Tenant(String);
///
/// impl FromRun for Tenant {
///     const READS_RESULTS: bool = false;
///
///     fn from_run(call: &Call<'_>) -> Result<Option<Self>, pipeline::Error> {
///         Ok(call.context().get("tenant").cloned().map(Tenant))
///     }
/// }
///
/// #[step]
/// fn quota(tenant: &Tenant) -> usize {
///     tenant.0.len()
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "a parameter of type `&{Self}` needs an attribute that says where it comes from",
    label = "no attribute",
    note = "add `#[input]`, `#[current]`, `#[latest]`, `#[state]`, `#[payload]`, `#[object]` or `#[context(\"key\")]`",
    note = "or implement `pipeline::FromRun` for it"
)]
pub trait FromRun: Sized + Send + Sync + 'static {
    /// Whether it may look at results. In a `concurrently` group, a step that takes it then waits for all earlier ones.
    const READS_RESULTS: bool = true;

    /// The value for this call. `None` is an error unless the parameter is an `Option`.
    fn from_run(call: &Call<'_>) -> Result<Option<Self>, Error>;
}

macro_rules! supply {
    ($ty:ty, reads_results: $reads:literal, |$call:ident| $value:expr) => {
        #[diagnostic::do_not_recommend]
        impl FromRun for $ty {
            const READS_RESULTS: bool = $reads;

            fn from_run($call: &Call<'_>) -> Result<Option<Self>, Error> {
                Ok($value)
            }
        }
    };
}

supply!(Results, reads_results: true, |call| Some(call.results()));
supply!(Output, reads_results: true, |call| call.output().map(|output| {
    // Without the ledger, or a sink that awaited `background` would wait for itself.
    Output { results: call.results(), ledger: None, ..output.share() }
}));
supply!(Context, reads_results: false, |call| Some(call.context().clone()));
supply!(PipelineTag, reads_results: false, |call| Some(call.pipeline_tag().clone()));
supply!(ComponentTag, reads_results: false, |call| Some(call.tag().clone()));
supply!(UidGenerator, reads_results: false, |call| Some(call.frame().layout.uids.clone()));
