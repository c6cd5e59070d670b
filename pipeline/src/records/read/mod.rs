//! Reads records from bytes.
//!
//! A [`Reader`] pulls text from its `source`, which unzips and decodes it, into a `buffer`. A decoder for the
//! [`Format`] (`json` or `csv`) takes one [`Record`] at a time from the buffer. Decoders never wait for input: they
//! return nothing until a whole record is there, so a caller always knows when reading would block.

mod buffer;
mod csv;
mod decoder;
mod error;
mod json;
mod options;
mod reader;
mod source;
mod template;

pub use decoder::Record;
pub use error::RecordError;
#[cfg(feature = "stream")]
pub(crate) use options::RecordLayout;
pub use options::{Format, Options};
pub use reader::Reader;
