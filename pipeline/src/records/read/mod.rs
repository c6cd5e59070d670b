//! Reads records from bytes.
//!
//! A [`Reader`] pulls text from its `source`, which unzips and decodes it, into a `buffer`. A decoder for the
//! [`Format`] (`json` or `csv`) takes one [`Record`] at a time from the buffer. Decoders never wait for input: they
//! return nothing until a whole record is there, so a caller always knows when reading would block.
//!
//! - *Pending* text is in the buffer, and no decoder has taken it yet.
//! - The *wanted* fields are those that the caller will ask for. A *narrowed* reader builds no others.
//! - After an *invalid* record the reading goes on, but after a *broken* input it ends.
//! - An `Advice` is an error message that may name a `Setting`. It is rendered for an `Audience`, which writes the
//!   setting either as a command's option or as a workflow file's key.
//! - A *remark* tells the user of something that is no error, such as a title that was left out.
//! - A *template* is the text of a JSON line without its values, by which `template` reads similar lines faster.
//! - A *checkpoint* is the saved state from which a streaming workflow resumes.

mod block;
mod buffer;
mod csv;
mod decoder;
mod error;
mod json;
mod options;
#[cfg(feature = "stream")]
mod parallel;
mod reader;
mod source;
mod template;

pub use decoder::Record;
pub use error::RecordError;
#[cfg(feature = "stream")]
pub(crate) use options::RecordLayout;
pub use options::{Format, Options};
#[cfg(feature = "stream")]
pub(crate) use parallel::available_cores;
pub use reader::Reader;
