//! What a user says of a window and its triggers.
//!
//! [`Window`] and [`Trigger`] are the public builders. Each holds the user's functions beside a spec, which is plain
//! data. The builder copies the [`WindowSpec`] into the graph, where it is checked, drawn and compared with a
//! checkpoint. The functions, such as the [`KeyReader`], go straight to the running window.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. Its *key* is the number or time that places it in a
//!   window, and its *group* is what its task is grouped by.
//! - An *extent* is a window's aggregate of one range of keys, for one group. A *firing* is the value that a trigger
//!   sends for an extent.
//! - A window's *watermark* is the greatest key that its inputs have reached. A trigger's *delay* holds it back for
//!   that trigger.
//! - An extent *closes* when the watermark passes its end, and is *freed* when the allowed lateness has passed too.

mod key;
mod spec;
mod trigger;
mod window;

pub(crate) use key::KeyReader;
pub(crate) use spec::{Computation, TriggerKind, WindowKind, WindowSpec};
pub use trigger::{Firing, Punctuation, Trigger};
pub use window::Window;
