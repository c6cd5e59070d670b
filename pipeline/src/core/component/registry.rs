use super::Signature;

/// Submitted by each attribute.
#[doc(hidden)]
pub struct Registration(pub fn() -> Signature);

inventory::collect!(Registration);

/// The signature of every annotated function and `impl` block in the program, by file and line.
///
/// Generic components are not listed. Neither are those of a crate that nothing refers to, because the linker leaves
/// it out; `use that_crate as _;` brings it in.
pub fn components() -> Vec<Signature> {
    let mut all: Vec<_> = inventory::iter::<Registration>().map(|registration| registration.0()).collect();
    all.sort_by_key(|signature| signature.location);
    all
}
