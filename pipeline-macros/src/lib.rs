//! The attributes of `annotated-pipeline`. Use them through that crate.
//!
//! They form a small compiler: `parse` reads the item, `model` gives it meaning, `validate` refuses what cannot work,
//! `returns` classifies the return type, and `expand` writes the code. `syntax` has helpers for all of them. Code is
//! generated even after a mistake, so that one mistake causes one error.

mod expand;
mod model;
mod parse;
mod returns;
mod syntax;
mod validate;

use model::Family;
use proc_macro::TokenStream;
use returns::Returns;

/// Makes a step of a function, or of an `impl` block with one `&self` method.
///
/// A function `f` becomes a constructor without parameters. Hand `f` to the builder. To call the function yourself, as
/// a unit test does, write `f().call(arguments)` rather than `f(arguments)`.
///
/// | Parameter | Receives |
/// |---|---|
/// | `#[input] &T` | The run's input |
/// | `#[current] &T`, `Option<&T>`, `All<'_, T>` | The newest `T` of this run; the same if any; all of them |
/// | `#[latest]`, in the same forms | Likewise, with inherited results |
/// | `name = ".."` on either | Only results of that name |
/// | `#[state] &T` | A value given to the builder |
/// | `#[payload] &T`, `#[object] &T` | The initializer's value; the object that this call is for |
/// | `#[context("key")] &T`, `Option<&T>` | One context entry |
/// | `&T`, `Option<&T>` | A type that implements `FromRun` |
///
/// A step returns `T`, `Option<T>`, `Many<T>` or `()`, each also in a `Result`.
///
/// The options are `id = ".."`, `name = ".."`, `when = f`, `when_result = f`, `evaluate = f`, `error_handler = f`,
/// `error_handler_with = f`, `pinned` and `blocking`.
#[proc_macro_attribute]
pub fn step(options: TokenStream, item: TokenStream) -> TokenStream {
    compile(Family::Step, options, item)
}

/// Makes a sink of a function, or of an `impl` block with one `&self` method.
///
/// A sink takes the parameters of a [`macro@step`], and also `&Output`. It returns `()` or `Result<(), E>`.
///
/// The options are `id = ".."`, `when = f`, `when_result = f`, `error_handler = f`, `error_handler_with = f`,
/// `background`, `in_order` and `blocking`.
#[proc_macro_attribute]
pub fn sink(options: TokenStream, item: TokenStream) -> TokenStream {
    compile(Family::Sink, options, item)
}

/// Makes an initializer of a function, or of an `impl` block with one `&self` method.
///
/// An initializer takes the parameters of a [`macro@step`] that exist before any step has run, and returns the payload: `T` or
/// `Result<T, E>`.
///
/// The options are `id = ".."`, `error_handler = f`, `error_handler_with = f` and `blocking`.
#[proc_macro_attribute]
pub fn initializer(options: TokenStream, item: TokenStream) -> TokenStream {
    compile(Family::Initializer, options, item)
}

/// Expands one attribute to the generated code, followed by any errors.
fn compile(family: Family, options: TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Vec::new();
    let mut code = match syn::parse(item.clone()) {
        Ok(item) => {
            let component = model::Component::new(family, options.into(), item, &mut errors);
            validate::check(&component, &mut errors);
            let returns = Returns::of(&component).unwrap_or_else(|error| {
                errors.push(error);
                Returns::nothing()
            });
            expand::component(&component, returns, errors.is_empty())
        }
        Err(error) => {
            errors.push(error);
            item.into()
        }
    };
    code.extend(errors.iter().map(syn::Error::to_compile_error));
    code.into()
}
