//! What a user says of a window and its triggers.
//!
//! [`Window`] and [`Trigger`] are the public builders. Each holds the user's functions beside a spec, which is plain
//! data. The builder copies the [`WindowSpec`] into the graph, where it is checked, drawn and compared with a
//! checkpoint. The functions, such as the [`KeyReader`], go straight to the running window.

mod key;
mod spec;
mod trigger;
mod window;

pub(crate) use key::KeyReader;
pub(crate) use spec::{Computation, TriggerKind, WindowKind, WindowSpec};
pub use trigger::{Firing, Punctuation, Trigger};
pub use window::Window;
