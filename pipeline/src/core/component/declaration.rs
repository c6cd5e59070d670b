//! What the attributes generate. It is constant data rather than code, because that compiles faster.

use std::borrow::Cow;

use crate::core::base::Location;
use crate::core::execute::{ComponentBody, ComponentOrigin, ComponentSpec, Returns};
use crate::core::signature::{Family, Parameter, Signature};

/// An annotated item's [`Signature`], in a form that can be a constant.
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

impl Declaration {
    fn signature(&self) -> Signature {
        let Self { id, name, family, is_async, parameters, location, ref returns } = *self;
        let products = returns.products(name.map(Cow::Borrowed));
        Signature { id: id.into(), family, is_async, parameters: parameters.to_vec(), products, location }
    }

    pub(super) fn spec(&self, body: ComponentBody) -> Box<ComponentSpec> {
        ComponentSpec::new(self.signature(), body, self.returns, ComponentOrigin::Attribute)
    }
}

/// An entry in the program-wide list that [`components`] reads.
#[doc(hidden)]
pub struct Registration(pub &'static Declaration);

inventory::collect!(Registration);

/// Returns the signature of every annotated function and `impl` block in the program, sorted by file and line.
///
/// Generic components are not listed. Neither are those of a crate that nothing refers to, because the linker leaves
/// it out; `use that_crate as _;` brings it in.
pub fn components() -> Vec<Signature> {
    let mut all: Vec<_> = inventory::iter::<Registration>().map(|registration| registration.0.signature()).collect();
    all.sort_by_key(|signature| signature.location);
    all
}
