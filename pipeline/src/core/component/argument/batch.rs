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
pub trait Answers<const IS_VEC: bool>: Sized + 'static {
    type Answer;

    /// Returns the answers for that many members.
    fn into_answers(self, members: usize) -> Vec<Self::Answer>;

    /// Returns what `erase` makes of each answer in the outcome. An empty outcome is a success for every member.
    fn divide(
        mut outcome: Outcome,
        members: usize,
        erase: impl Fn(Self::Answer) -> Result<Outcome, Error>,
    ) -> Result<Vec<Result<Outcome, Error>>, Type> {
        if outcome.is_empty() {
            return Ok((0..members).map(|_| Ok(Outcome::empty())).collect());
        }
        let returned = outcome.take::<Self>().ok_or(Type::of::<Self>())?;
        Ok(returned.into_answers(members).into_iter().map(erase).collect())
    }
}

/// The attributes allow only `()` here.
impl<T: Any> Answers<false> for T {
    type Answer = ();

    fn into_answers(self, members: usize) -> Vec<()> {
        vec![(); members]
    }
}

impl<A: Any> Answers<true> for Vec<A> {
    type Answer = A;

    fn into_answers(self, _: usize) -> Self {
        self
    }
}
