//! The record reader. Its decoders are handed text and never wait, so that a caller knows when reading would.

mod buffer;
mod csv;
mod error;
mod json;
mod options;
mod shape;

use std::io::{self, BufRead, BufReader, Read};
use std::mem;
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
pub use error::RecordError;
use flate2::bufread::MultiGzDecoder;
#[cfg(feature = "stream")]
pub(crate) use options::RecordLayout;
pub use options::{Decimal, Format, Options};

use self::buffer::Buffer;
use super::{Text, Value};

/// A value, and the line on which it starts.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    /// A table's row is an object.
    pub value: Value,
    /// From 1.
    pub line: u64,
}

trait Decoder: Send {
    /// The next record, if all of it is in the buffer. It need build only the `fields`, if they are given.
    fn decode(&mut self, buffer: &mut Buffer, fields: Option<&[Text]>) -> Result<Option<Record>, RecordError>;

    /// What it left out that the user should hear of.
    fn remark(&self) -> Option<String> {
        None
    }
}

type Bytes = Box<dyn Read + Send>;

/// An iterator over the records in JSON lines, a JSON array, CSV or TSV, gzipped or not.
///
/// It goes on after [`RecordError::Invalid`], and ends after any other error.
pub struct Reader {
    source: Source,
    buffer: Buffer,
    decoder: Box<dyn Decoder>,
    named: Vec<Text>,
    is_narrowed: bool,
    has_failed: bool,
}

impl Reader {
    /// Reads a file, in the format of its extension unless the options say otherwise. It refuses the files of a SQLite
    /// database that is in use.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Self, RecordError> {
        Self::new(super::file::open(path.as_ref())?, options.or_format(Format::of(path.as_ref())))
    }

    /// Reads any bytes, as JSON lines unless the options say otherwise.
    pub fn new(bytes: impl Read + Send + 'static, options: Options) -> Result<Self, RecordError> {
        let encoding = options.encoding.as_ref().map(|label| {
            Encoding::for_label(label.as_bytes()).ok_or_else(|| RecordError::UnknownEncoding(label.clone()))
        });
        let source = Source::Unread(Box::new(bytes), encoding.transpose()?);
        let named = options.named.clone();
        let decoder: Box<dyn Decoder> = match options.format.unwrap_or_default() {
            Format::JsonLines => Box::new(json::Lines::default()),
            Format::Json => Box::new(json::Document::default()),
            Format::Csv | Format::Tsv => Box::new(csv::Table::new(options)),
        };
        Ok(Self { source, buffer: Buffer::new(), decoder, named, is_narrowed: false, has_failed: false })
    }

    /// From now on, objects have only the [fields](Options::fields) that the options name, which is faster.
    pub fn narrow(&mut self) {
        self.is_narrowed = true;
    }

    /// The next record, if it can be had without waiting for the source.
    #[inline]
    pub fn next_ready(&mut self) -> Option<Result<Record, RecordError>> {
        if self.has_failed {
            return None;
        }
        let next = self.decoder.decode(&mut self.buffer, self.is_narrowed.then_some(&self.named));
        self.has_failed = next.as_ref().is_err_and(|error| !matches!(error, RecordError::Invalid { .. }));
        next.transpose()
    }

    /// Waits for more from the source, once [`next_ready`](Self::next_ready) has nothing. False means the end.
    pub fn wait(&mut self) -> Result<bool, RecordError> {
        if self.has_failed || self.buffer.is_last {
            return Ok(false);
        }
        let filled = self.buffer.fill(&mut self.source);
        self.has_failed = filled.is_err();
        self.buffer.is_last = !filled?;
        Ok(true)
    }

    /// Its decoded text, for another thread to read and [`feed`](Self::feed) back.
    #[cfg(feature = "stream")]
    pub(crate) fn take_text(&mut self) -> impl Read + Send + use<> {
        mem::replace(&mut self.source, Source::Text(Box::new(io::empty())))
    }

    /// In place of [`wait`](Self::wait). No text means the end.
    #[cfg(feature = "stream")]
    pub(crate) fn feed(&mut self, mut text: &[u8]) {
        self.buffer.is_last = text.is_empty();
        while self.buffer.fill(&mut text).unwrap_or(false) && !text.is_empty() {}
    }

    /// Tells of lines that it passed over, such as a title above a table.
    pub fn remark(&self) -> Option<String> {
        self.decoder.remark()
    }
}

impl Iterator for Reader {
    type Item = Result<Record, RecordError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(next) = self.next_ready() {
                return Some(next);
            }
            match self.wait() {
                Ok(true) => {}
                end => return end.err().map(Err),
            }
        }
    }
}

/// Whether it is gzipped shows in its first byte, for which making a reader must not wait.
enum Source {
    Unread(Bytes, Option<&'static Encoding>),
    Text(Bytes),
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Text(text) => text.read(buffer),
            Self::Unread(bytes, encoding) => {
                let mut bytes = BufReader::with_capacity(64 << 10, mem::replace(bytes, Box::new(io::empty())));
                let first = bytes.fill_buf()?.first().copied();
                let is_gzipped = first == Some(0x1f);
                let bytes: Bytes = if is_gzipped { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
                let mut decoder = DecodeReaderBytesBuilder::new();
                decoder.encoding(*encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
                // The decoder waits for three bytes, which a live pipe's first line may not have.
                let is_plain = encoding.is_none() && !is_gzipped && first.is_some_and(|first| first.is_ascii());
                *self = Self::Text(if is_plain { bytes } else { Box::new(decoder.build(bytes)) });
                self.read(buffer)
            }
        }
    }
}
