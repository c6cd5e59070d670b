//! Saves a step's results as JSON, and makes them again from that.

use std::any::Any;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::core::shape::{Maybe, One, Several, Shape};
use crate::core::{AnyValue, PlanNode, Spreading};
use crate::jobs::model::{JobError, decode_owned, encode};
use crate::{Component, IntoComponent, Many, Type};

/// Adds [`saved`](Self::saved) to steps.
pub trait Saved<M>: IntoComponent<M> {
    /// Lets a resumable run save the results of a closure or a generic step. Any other step needs no such mark, because
    /// its attribute finds out whether its result can be saved.
    ///
    /// ```
    /// use pipeline::jobs::{Resumable, Saved};
    /// use pipeline::prelude::*;
    ///
    /// let length = step_fn("length", |call| Ok(call.input::<String>()?.len()));
    /// Pipeline::<String>::builder("measure").step(length.saved()).resumable().build()?;
    /// # Ok::<(), pipeline::Error>(())
    /// ```
    fn saved(self) -> Component<Self::Family, Self::Shape, Self::Arguments>
    where
        Self::Shape: SavableShape + Shape<Item: DeserializeOwned>,
    {
        let mut component = self.into_component();
        component.spec.options.resume.codec = Some(Arc::new(Self::Shape::codec()));
        component
    }
}

impl<M, C: IntoComponent<M>> Saved<M> for C {}

/// The [shape](crate::types::shape) of a result that a resumable run can save.
#[diagnostic::on_unimplemented(
    message = "a resumable run cannot save this step's result",
    label = "its results are saved as JSON",
    note = "derive `serde::Serialize` and `serde::Deserialize` for the result, or mark the step `.rerun()`"
)]
pub trait SavableShape: Shape {
    #[doc(hidden)]
    fn codec() -> Codec;
}

/// The types that a codec handles. The bound is not `DeserializeOwned`, for the reason that `codec_probe` gives.
pub trait SavableItem: Serialize + Deserialize<'static> + Any + Send + Sync {}

impl<T: Serialize + Deserialize<'static> + Any + Send + Sync> SavableItem for T {}

/// Saves and restores the results of one step, whose type is erased.
#[doc(hidden)]
pub struct Codec {
    /// One codec for all items, or one for each element of a `Spread`.
    items: Vec<ItemCodec>,
    /// Makes the value for the step's slot out of decoded items, of which there is at least one. It returns `None` if
    /// their number does not fit the shape.
    assemble: fn(Vec<Box<AnyValue>>) -> Option<Box<AnyValue>>,
}

/// Saves and restores values of one type.
struct ItemCodec {
    ty: Type,
    encode: fn(&AnyValue) -> Result<Box<RawValue>, JobError>,
    decode: fn(&str) -> Result<Box<AnyValue>, JobError>,
}

/// Names a result in errors.
const RESULT: &str = "its result";

impl ItemCodec {
    fn of<T: SavableItem>() -> Self {
        Self {
            ty: Type::of::<T>(),
            encode: |item| encode(RESULT, item.downcast_ref::<T>().expect("a step's slot holds its own type")),
            decode: |json| Ok(Box::new(decode_owned::<T>(RESULT, json)?)),
        }
    }
}

impl Codec {
    /// Returns the codec for the results of a component, unless they are made again.
    pub(super) fn of_results(node: &PlanNode) -> Option<&Self> {
        let resume = &node.spec.options.resume;
        resume.codec.as_ref().filter(|_| !resume.is_rerun)?.downcast_ref()
    }

    /// Returns the codec for the object that a component takes.
    pub(super) fn of_object(node: &PlanNode) -> Option<&Self> {
        node.spec.options.resume.object_codec.as_ref()?.downcast_ref()
    }

    /// Returns whether any of the codec's types may borrow, as far as its name tells. Such a type would decode only
    /// from text that lives for ever.
    pub(super) fn may_borrow(&self) -> bool {
        let borrows = |name: &str| name.replace("alloc::borrow::Cow<'_", "").contains(['&', '\'']);
        self.items.iter().any(|item| borrows(item.ty.full_name()))
    }

    fn item(&self, index: usize) -> &ItemCodec {
        self.items.get(index).unwrap_or(&self.items[0])
    }

    /// Encodes items. An item that would not decode again fails now, while its step can still be named as the cause.
    pub(super) fn encode(&self, items: &[&AnyValue]) -> Result<Vec<Box<RawValue>>, JobError> {
        let encoded = items.iter().enumerate().map(|(index, &item)| (self.item(index).encode)(item));
        let encoded = encoded.collect::<Result<Vec<_>, _>>()?;
        self.decode(&encoded)?;
        Ok(encoded)
    }

    pub(super) fn decode(&self, items: &[Box<RawValue>]) -> Result<Vec<Box<AnyValue>>, JobError> {
        if self.items.len() > 1 && ![0, self.items.len()].contains(&items.len()) {
            return Err(wrong_count(items.len()));
        }
        items.iter().enumerate().map(|(index, json)| (self.item(index).decode)(json.get())).collect()
    }

    /// Decodes at least one item into the boxed `Option` from which the step's slot takes its value.
    pub(super) fn decode_value(&self, items: &[Box<RawValue>]) -> Result<Box<AnyValue>, JobError> {
        (self.assemble)(self.decode(items)?).ok_or_else(|| wrong_count(items.len()))
    }
}

fn wrong_count(count: usize) -> JobError {
    JobError::Json { what: RESULT, problem: format!("has {count} item(s), which the step's type does not allow") }
}

/// Returns the only item, if there is exactly one.
fn only<T: Any>(mut items: Vec<Box<AnyValue>>) -> Option<T> {
    let item = items.pop().filter(|_| items.is_empty())?;
    Some(*item.downcast().ok()?)
}

#[diagnostic::do_not_recommend]
impl<T: SavableItem> SavableShape for One<T> {
    fn codec() -> Codec {
        Codec { items: vec![ItemCodec::of::<T>()], assemble: |items| Some(Box::new(Some(only::<T>(items)?))) }
    }
}

#[diagnostic::do_not_recommend]
impl<T: SavableItem> SavableShape for Maybe<T> {
    fn codec() -> Codec {
        Codec { items: vec![ItemCodec::of::<T>()], assemble: |items| Some(Box::new(Some(Some(only::<T>(items)?)))) }
    }
}

#[diagnostic::do_not_recommend]
impl<T: SavableItem> SavableShape for Several<T> {
    fn codec() -> Codec {
        let assemble = |items: Vec<Box<AnyValue>>| {
            let many: Option<Many<T>> = items.into_iter().map(|item| Some(*item.downcast().ok()?)).collect();
            Some(Box::new(Some(many?)) as _)
        };
        Codec { items: vec![ItemCodec::of::<T>()], assemble }
    }
}

/// Implements [`SavableShape`] for a `Spread` of these types, whose slot holds the boxed elements.
macro_rules! savable_spread {
    ($($element:ident),*) => {
        #[diagnostic::do_not_recommend]
        impl<$($element: SavableItem),*> SavableShape for Spreading<($($element,)*)> {
            fn codec() -> Codec {
                Codec { items: vec![$(ItemCodec::of::<$element>()),*], assemble: |items| Some(Box::new(Some(items))) }
            }
        }
    };
}

savable_spread!(A, B);
savable_spread!(A, B, C);
savable_spread!(A, B, C, D);
savable_spread!(A, B, C, D, E);
savable_spread!(A, B, C, D, E, F);
savable_spread!(A, B, C, D, E, F, G);
savable_spread!(A, B, C, D, E, F, G, H);
