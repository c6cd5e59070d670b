//! Finds the parameter of a key's or a case's closure by its type alone.

use std::any::{Any, TypeId};
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use super::Call;
use crate::core::base::{AnyValue, ErasedKey, Type, join_with_commas};
use crate::core::execute::plan::HandoffArguments;
use crate::core::results::{ContextValue, Error};

impl<'a> Call<'a> {
    /// Returns the call's object, the run's newest result, the payload or the input, whichever is the first to be a `T`.
    pub(crate) fn look_up<T: ContextValue + ?Sized>(&self) -> Option<&'a T> {
        T::read(self.look_up_erased(T::STORED.id)?)
    }

    fn key_argument<T: ContextValue + ?Sized>(&self) -> Result<&'a T, Error> {
        self.look_up().ok_or_else(|| self.fault(format_args!("key: &{}", T::STORED), T::STORED, None))
    }

    fn look_up_erased(&self, ty: TypeId) -> Option<&'a AnyValue> {
        let frame = self.frame();
        let has_type = |value: &&AnyValue| (*value).type_id() == ty;
        let own = self.row.object(frame).filter(has_type).or_else(|| self.newest_current(ty));
        let found =
            own.or_else(|| frame.payload().filter(has_type)).or_else(|| frame.input.item(0, 0).filter(has_type));
        found.or_else(|| frame.input::<HandoffArguments>()?.all_values().find(has_type))
    }
}

/// A closure that gives each call a key, such as `|doc: &Doc| doc.tenant`.
///
/// The closure takes one, two or three references. Each is found by its type, as the call's object, the newest result,
/// the payload or the input. `M` only tells the numbers of parameters apart.
#[diagnostic::on_unimplemented(
    message = "this is not a key function",
    note = "a key function takes one to three references with their types written out, as in `|doc: &Doc| doc.tenant`",
    note = "it returns an owned value that implements `Hash` and `Eq`"
)]
pub trait KeyFunction<M>: Send + Sync + 'static {
    #[doc(hidden)]
    fn erase(self) -> KeyFn;
}

macro_rules! impl_key_function {
    ($($parameter:ident),+) => {
        impl<F, K, $($parameter),+> KeyFunction<fn($(&$parameter),+) -> K> for F
        where
            F: Fn($(&$parameter),+) -> K + Send + Sync + 'static,
            K: Hash + Eq + Any + Send + Sync,
            $($parameter: ContextValue + ?Sized,)+
        {
            fn erase(self) -> KeyFn {
                KeyFn {
                    parameters: Arc::new([$($parameter::STORED),+]),
                    function: Arc::new(move |call| Ok(ErasedKey::new(self($(call.key_argument::<$parameter>()?),+)))),
                }
            }
        }
    };
}

impl_key_function!(A);
impl_key_function!(A, B);
impl_key_function!(A, B, C);

type ErasedKeyFn = dyn Fn(&Call<'_>) -> Result<ErasedKey, Error> + Send + Sync;

/// A [`KeyFunction`] with its types erased.
#[doc(hidden)]
#[derive(Clone)]
pub struct KeyFn {
    /// The types of the function's parameters.
    pub(crate) parameters: Arc<[Type]>,
    function: Arc<ErasedKeyFn>,
}

impl KeyFn {
    /// Returns the key of a call.
    pub(crate) fn of(&self, call: &Call<'_>) -> Result<ErasedKey, Error> {
        (self.function)(call)
    }
}

/// A key function is shown as the types of its parameters.
impl fmt::Display for KeyFn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join_with_commas(self.parameters.iter()))
    }
}

impl fmt::Debug for KeyFn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeyFn({self})")
    }
}
