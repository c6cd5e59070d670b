//! What generated code calls to gather a batch's arguments, and to divide what its function returns.

#![allow(missing_docs, clippy::missing_errors_doc, reason = "only generated code names these")]

use std::any::Any;

use crate::core::base::Type;
use crate::core::component::probe::ComponentError;
use crate::core::execute::Call;
use crate::core::results::Error;
use crate::core::signature::Outcome;

/// Fetches one argument of each member.
pub fn gather<'a, T, C: FromIterator<T>>(
    members: &'a [Call<'a>],
    fetch: impl Fn(&'a Call<'a>) -> Result<T, Error>,
) -> Result<C, Error> {
    members.iter().map(fetch).collect()
}

/// Erases the type of what a batched function returned, or of one member's answer.
pub fn erase<T: Any + Send + Sync, E: ComponentError>(returned: Result<T, E>) -> Result<Outcome, Error> {
    returned.map(Outcome::new).map_err(E::into_error)
}

/// Views what a batched function returns, without any `Result`, as the answers of its members.
pub trait Answers<const IS_VEC: bool> {
    type Answer;

    /// Returns what `erase` makes of each answer in the outcome. An empty outcome is a success for every member.
    fn divide(
        outcome: Outcome,
        members: usize,
        erase: impl Fn(Self::Answer) -> Result<Outcome, Error>,
    ) -> Result<Vec<Result<Outcome, Error>>, Type>;
}

/// The attributes allow only `()` here.
impl<T> Answers<false> for T {
    type Answer = ();

    fn divide(
        outcome: Outcome,
        members: usize,
        _: impl Fn(()) -> Result<Outcome, Error>,
    ) -> Result<Vec<Result<Outcome, Error>>, Type> {
        if outcome.is_empty() { Ok(all_succeed(members)) } else { Err(Type::of::<()>()) }
    }
}

impl<A: Any> Answers<true> for Vec<A> {
    type Answer = A;

    fn divide(
        outcome: Outcome,
        members: usize,
        erase: impl Fn(A) -> Result<Outcome, Error>,
    ) -> Result<Vec<Result<Outcome, Error>>, Type> {
        let Some(mut value) = outcome.into_boxed() else { return Ok(all_succeed(members)) };
        let answers = value.downcast_mut::<Option<Self>>().and_then(Option::take).ok_or(Type::of::<Self>())?;
        Ok(answers.into_iter().map(erase).collect())
    }
}

fn all_succeed(members: usize) -> Vec<Result<Outcome, Error>> {
    (0..members).map(|_| Ok(Outcome::empty())).collect()
}
