//! The argument of a batched component.

use std::ops::Deref;
use std::{fmt, iter, slice, vec};

/// One value for each member of a batch. It dereferences to `[&T]`.
///
/// A `Batch` parameter makes a step or sink *batched*: one call of it serves many *members*, which can be concurrent
/// runs, the objects of one run, a worker's jobs or a stream's records. All `Batch` parameters of a call line up by
/// index, and a step returns a `Vec` with one answer for each member, in that order.
///
/// ```
/// # use pipeline::prelude::*;
/// struct Length(usize);
///
/// #[step]
/// fn measure(#[input] texts: Batch<'_, str>) -> Vec<Length> {
///     texts.iter().map(|text| Length(text.len())).collect()
/// }
///
/// // A unit test makes a batch from its own values.
/// assert_eq!(measure().call(["to", "be"].into_iter().collect())[1].0, 2);
/// ```
pub struct Batch<'a, T: ?Sized>(Vec<&'a T>);

impl<'a, T: ?Sized> Deref for Batch<'a, T> {
    type Target = [&'a T];

    fn deref(&self) -> &[&'a T] {
        &self.0
    }
}

impl<'a, T: ?Sized> IntoIterator for Batch<'a, T> {
    type Item = &'a T;
    type IntoIter = vec::IntoIter<&'a T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, 'b, T: ?Sized> IntoIterator for &'b Batch<'a, T> {
    type Item = &'a T;
    type IntoIter = iter::Copied<slice::Iter<'b, &'a T>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter().copied()
    }
}

impl<'a, T: ?Sized> FromIterator<&'a T> for Batch<'a, T> {
    fn from_iter<I: IntoIterator<Item = &'a T>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl<'a, T, C: AsRef<[T]> + ?Sized> From<&'a C> for Batch<'a, T> {
    fn from(values: &'a C) -> Self {
        values.as_ref().iter().collect()
    }
}

impl<T: ?Sized> Clone for Batch<'_, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: fmt::Debug + ?Sized> fmt::Debug for Batch<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
