//! What the attributes generate. It is constant data rather than code, because that compiles faster.

use std::borrow::Cow;
use std::sync::Arc;

use super::shape::Shape;
use super::{Body, Component, ComponentSpec, Family, Location, Origin, Parameter, Product, Quantity, Signature, Type};
use crate::core::results::{NewSlot, new_slot};

/// The types are parameters, because a public type cannot have a private associated type.
#[doc(hidden)]
pub trait Declare<F, S, A> {
    const DECLARATION: &'static Declaration;

    fn declare(self) -> Component<F, S, A>;
}

#[doc(hidden)]
pub trait DeclareShared<F, S, A> {
    fn declare(this: Arc<Self>) -> Component<F, S, A>;
}

#[doc(hidden)]
pub struct Declaration {
    pub id: &'static str,
    pub name: Option<&'static str>,
    pub family: Family,
    pub is_async: bool,
    pub parameters: &'static [Parameter],
    pub returns: Returns,
    pub location: Location,
}

#[doc(hidden)]
pub struct Returns {
    item: Type,
    quantity: Option<Quantity>,
    new_slot: NewSlot,
}

impl Returns {
    pub const fn of<S: Shape>() -> Self {
        Self { item: Type::of::<S::Item>(), quantity: S::QUANTITY, new_slot: new_slot::<S> }
    }
}

impl Declaration {
    fn signature(&self) -> Signature {
        let Self { id, name, family, is_async, parameters, location, ref returns } = *self;
        let products = Product::unless_unit(returns.item, returns.quantity, name.map(Cow::Borrowed));
        Signature { id: id.into(), family, is_async, parameters: parameters.to_vec(), products, location }
    }

    pub(super) fn spec(&self, body: Body) -> Box<ComponentSpec> {
        ComponentSpec::new(self.signature(), body, self.returns.new_slot, Origin::Attribute)
    }
}

#[doc(hidden)]
pub struct Registration(pub &'static Declaration);

inventory::collect!(Registration);

/// The signature of every annotated function and `impl` block in the program, by file and line.
///
/// Generic components are not listed. Neither are those of a crate that nothing refers to, because the linker leaves
/// it out; `use that_crate as _;` brings it in.
pub fn components() -> Vec<Signature> {
    let mut all: Vec<_> = inventory::iter::<Registration>().map(|registration| registration.0.signature()).collect();
    all.sort_by_key(|signature| signature.location);
    all
}
