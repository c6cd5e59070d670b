//! Arguments that are made from the run, and so need no attribute.

use crate::core::execute::Call;
use crate::core::lineage::{ComponentTag, PipelineTag, UidGenerator};
use crate::core::results::{Context, Error, Output, Results};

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
    /// Whether [`from_run`](Self::from_run) may look at results. The default is `true`. In a `concurrently` group, a
    /// step that takes such a type waits for all earlier steps.
    const READS_RESULTS: bool = true;

    /// Makes the value for this call. `None` fails the call unless the parameter is an `Option`.
    ///
    /// # Errors
    ///
    /// An error fails the call before the component's function runs.
    fn from_run(call: &Call<'_>) -> Result<Option<Self>, Error>;
}

/// Implements [`FromRun`] for one of the crate's own types.
macro_rules! impl_from_run {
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

impl_from_run!(Results, reads_results: true, |call| Some(call.results()));
impl_from_run!(Output, reads_results: true, |call| call.output().map(|output| {
    // The copy has no task tracker, or a sink that awaited `background` would wait for itself.
    Output { results: call.results(), tracker: None, ..output.share() }
}));
impl_from_run!(Context, reads_results: false, |call| Some(call.context().clone()));
impl_from_run!(PipelineTag, reads_results: false, |call| Some(call.pipeline_tag().clone()));
impl_from_run!(ComponentTag, reads_results: false, |call| Some(call.tag().clone()));
impl_from_run!(UidGenerator, reads_results: false, |call| Some(call.frame().layout.uids.clone()));
