//! Lets an attribute give its component a codec if the result can be saved, and compile without one otherwise.
//!
//! An inherent method of [`CodecProbe`] beats the trait's, but the compiler ignores most lifetimes when it chooses. It
//! would choose the inherent method for a `&'static str`, and then reject the program, because that type is not
//! `DeserializeOwned`. So the method is called only in unreachable code, where lifetimes are never checked, and only
//! its type is used. The codec itself needs just `Deserialize<'static>`, which such a type has, and the type's name
//! then shows that it borrows.

#![allow(missing_docs, reason = "only generated code names these")]

use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::codec::SavableShape;
use crate::Component;
use crate::core::AnyValue;
use crate::core::shape::Shape;

/// Adds a codec for the shape to a component, through one of the two methods below.
#[doc(hidden)]
#[macro_export]
macro_rules! __codec {
    ($component:expr, $method:ident, $shape:ty) => {
        $component.$method::<$shape, _>(
            #[allow(unreachable_code, unused_imports, clippy::diverging_sub_expression)]
            || {
                use $crate::__private::ProbeUnsavable as _;
                $crate::__private::never_called();
                $crate::__private::CodecProbe::<$shape>::NEW.answer()
            },
        )
    };
}

pub fn never_called() -> ! {
    unreachable!("only the closure's type is used")
}

/// Answers whether results of the shape `S` can be saved.
pub struct CodecProbe<S>(PhantomData<S>);

impl<S> CodecProbe<S> {
    pub const NEW: Self = Self(PhantomData);
}

impl<S: SavableShape + Shape<Item: DeserializeOwned>> CodecProbe<S> {
    pub fn answer(&self) -> IsSavable {
        IsSavable
    }
}

/// The answer for a shape that has no inherent method of that name.
pub trait ProbeUnsavable {
    fn answer(&self) -> IsUnsavable {
        IsUnsavable
    }
}

impl<S> ProbeUnsavable for CodecProbe<S> {}

pub struct IsSavable;
pub struct IsUnsavable;

/// Turns the probe's answer into a codec.
pub trait ProbeAnswer<S> {
    fn codec() -> Option<Arc<AnyValue>>;
}

impl<S: SavableShape> ProbeAnswer<S> for IsSavable {
    fn codec() -> Option<Arc<AnyValue>> {
        let codec = S::codec();
        if codec.may_borrow() { None } else { Some(Arc::new(codec)) }
    }
}

impl<S> ProbeAnswer<S> for IsUnsavable {
    fn codec() -> Option<Arc<AnyValue>> {
        None
    }
}

impl<F, S, A> Component<F, S, A> {
    #[doc(hidden)]
    pub fn with_result_codec<Probed, Answer: ProbeAnswer<Probed>>(mut self, _probe: fn() -> Answer) -> Self {
        self.spec.options.resume.codec = Answer::codec();
        self
    }

    #[doc(hidden)]
    pub fn with_object_codec<Probed, Answer: ProbeAnswer<Probed>>(mut self, _probe: fn() -> Answer) -> Self {
        self.spec.options.resume.object_codec = Answer::codec();
        self
    }
}
