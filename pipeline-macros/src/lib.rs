//! The attributes of `annotated-pipeline`. Use them through that crate.
//!
//! They form a small compiler: `parse` reads the item, `model` gives it meaning, `validate` refuses what cannot work,
//! `returns` classifies the return type, and `expand` writes the code. `syntax` has helpers for all of them. Code is
//! generated even after a mistake, so that one mistake causes one error. `steps` divides a block with several
//! components into blocks with one.

mod expand;
mod model;
mod parse;
mod returns;
mod steps;
mod syntax;
mod validate;

use model::Family;
use proc_macro::TokenStream;
use proc_macro2::{Ident, TokenStream as Tokens};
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
/// A step returns `T`, `Option<T>`, `Many<T>`, `Spread<(A, B)>` or `()`, each also in a `Result`.
///
/// A step that takes `Batch<'_, T>` in place of `&T` is batched. Its other parameters are batches too, or `#[state]`. It
/// returns a `Vec` with one of the values above for each member, or `()`, each also in a `Result`.
///
/// The options are `id = ".."`, `name = ".."`, `when = f`, `when_result = f`, `when_input = f`, `evaluate = f`,
/// `error_handler = f`, `error_handler_with = f`, `batch_size = n`, `batch_timeout = duration`, `pinned` and `blocking`.
#[proc_macro_attribute]
pub fn step(options: TokenStream, item: TokenStream) -> TokenStream {
    compile(Family::Step, options.into(), item.into(), None).into()
}

/// Makes a sink of a function, or of an `impl` block with one `&self` method.
///
/// A sink takes the parameters of a [`macro@step`], and also `&Output`. It returns `()` or `Result<(), E>`. A batched
/// sink can also fail its members singly, by returning a `Vec<Result<(), E>>`.
///
/// The options are `id = ".."`, `when = f`, `when_result = f`, `when_input = f`, `error_handler = f`,
/// `error_handler_with = f`, `batch_size = n`, `batch_timeout = duration`, `background`, `in_order` and `blocking`.
#[proc_macro_attribute]
pub fn sink(options: TokenStream, item: TokenStream) -> TokenStream {
    compile(Family::Sink, options.into(), item.into(), None).into()
}

/// Makes an initializer of a function, or of an `impl` block with one `&self` method.
///
/// An initializer takes the parameters of a [`macro@step`] that exist before any step has run, and returns the payload: `T` or
/// `Result<T, E>`.
///
/// The options are `id = ".."`, `error_handler = f`, `error_handler_with = f` and `blocking`.
#[proc_macro_attribute]
pub fn initializer(options: TokenStream, item: TokenStream) -> TokenStream {
    compile(Family::Initializer, options.into(), item.into(), None).into()
}

/// Lets several methods of one `impl` block be components, which share the value through `&self`.
///
/// Mark each such method [`macro@step`], [`macro@sink`] or [`macro@initializer`]. A method `f` then becomes a constructor
/// on an `Arc` of the value: hand `value.f()` to the builder. To call the method yourself, write
/// `value.f().call(arguments)`. Methods without such an attribute stay as they are.
#[proc_macro_attribute]
pub fn steps(options: TokenStream, item: TokenStream) -> TokenStream {
    steps::expand(options.into(), item.into()).into()
}

/// Expands one attribute to the generated code, followed by any errors. `method_name` is the name of the `#[steps]`
/// method that the item stands for.
fn compile(family: Family, options: Tokens, item: Tokens, method_name: Option<Ident>) -> Tokens {
    let mut errors = Vec::new();
    let mut code = match syn::parse2(item.clone()) {
        Ok(item) => {
            let component = model::Component::new(family, options, item, method_name, &mut errors);
            validate::check(&component, &mut errors);
            let returns = Returns::of(&component).unwrap_or_else(|error| {
                errors.push(error);
                Returns::nothing()
            });
            expand::component(&component, returns, errors.is_empty())
        }
        Err(error) => {
            errors.push(error);
            item
        }
    };
    code.extend(errors.iter().map(syn::Error::to_compile_error));
    code
}
