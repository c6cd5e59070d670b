//! The public reader, which joins a source, a buffer and a decoder.

use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;

use super::buffer::ReadBuffer;
use super::decoder::{Record, RecordDecoder};
use super::error::{DecodeError, RecordError};
use super::options::{Format, Options};
use super::source::TextSource;
use super::{csv, json};
use crate::records::{Audience, Text, file};

/// An iterator over the records in JSON lines, a JSON array, CSV or TSV, gzipped or not.
///
/// The reader goes on after [`RecordError::Invalid`], and ends after any other error.
pub struct Reader {
    source: TextSource,
    buffer: ReadBuffer,
    decoder: Box<dyn RecordDecoder>,
    /// The fields that the caller will ask for.
    fields: Vec<Text>,
    audience: Audience,
    /// Whether objects need have only those fields.
    is_narrowed: bool,
    has_failed: bool,
}

impl Reader {
    /// Reads a file, in the format of its extension unless the options say otherwise.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened, if it belongs to a SQLite database that is in use, or if the options name an
    /// unknown encoding.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Self, RecordError> {
        Self::new(file::open(path.as_ref())?, options.or_format(Format::of(path.as_ref())))
    }

    /// Reads any bytes, as JSON lines unless the options say otherwise. It does not wait for the first byte.
    ///
    /// # Errors
    ///
    /// Fails if the options name an unknown encoding.
    pub fn new(bytes: impl Read + Send + 'static, options: Options) -> Result<Self, RecordError> {
        let mut encoding = None;
        if let Some(label) = &options.encoding {
            let known = Encoding::for_label(label.as_bytes());
            encoding = Some(known.ok_or_else(|| RecordError::UnknownEncoding(label.clone()))?);
        }
        let source = TextSource::Unread(Box::new(bytes), encoding);
        let fields = options.fields.clone();
        let audience = options.audience;
        let decoder: Box<dyn RecordDecoder> = match options.format.unwrap_or_default() {
            Format::JsonLines => Box::new(json::JsonLinesDecoder::default()),
            Format::Json => Box::new(json::JsonDocumentDecoder::default()),
            Format::Csv | Format::Tsv => Box::new(csv::TableDecoder::new(options)),
        };
        Ok(Self { source, buffer: ReadBuffer::new(), decoder, fields, audience, is_narrowed: false, has_failed: false })
    }

    /// Like [`Self::new`], for bytes that never have to be waited for, as those of a regular file. JSON lines are then
    /// parsed ahead of time, on up to this many threads.
    #[cfg(feature = "stream")]
    pub(crate) fn of_stored(
        bytes: impl Read + Send + 'static,
        options: Options,
        threads: usize,
    ) -> Result<Self, RecordError> {
        let is_parallel = threads > 1 && options.format.unwrap_or_default() == Format::JsonLines;
        let mut reader = Self::new(bytes, options)?;
        if is_parallel {
            reader.decoder = Box::new(super::parallel::ParallelLinesDecoder::new(threads));
        }
        Ok(reader)
    }

    /// From now on, objects have only the [fields](Options::fields) that the options name, which is faster.
    pub fn narrow(&mut self) {
        self.is_narrowed = true;
    }

    /// Returns the next record, if it can be had without waiting for the source.
    #[inline]
    pub fn next_ready(&mut self) -> Option<Result<Record, RecordError>> {
        if self.has_failed {
            return None;
        }
        match self.decoder.decode(&mut self.buffer, self.is_narrowed.then_some(&self.fields)) {
            Ok(record) => record.map(Ok),
            Err(error) => Some(Err(self.report(error))),
        }
    }

    /// Words a decoder's error, and ends the reading unless the error concerns only one record.
    #[cold]
    fn report(&mut self, error: DecodeError) -> RecordError {
        let error = error.render(self.audience);
        self.has_failed = !matches!(error, RecordError::Invalid { .. });
        error
    }

    /// Waits for more text from the source. Call it once [`next_ready`](Self::next_ready) has nothing. Returns false
    /// when there is no more to read.
    ///
    /// # Errors
    ///
    /// Fails if the source does, after which the reader has ended.
    pub fn wait(&mut self) -> Result<bool, RecordError> {
        if self.has_failed || self.buffer.is_at_end {
            return Ok(false);
        }
        let filled = self.buffer.fill(&mut self.source);
        self.has_failed = filled.is_err();
        self.buffer.is_at_end = !filled?;
        Ok(true)
    }

    /// Takes the source's decoded text, for another thread to read and [`feed`](Self::feed) back.
    #[cfg(feature = "stream")]
    pub(crate) fn take_text(&mut self) -> impl Read + Send + use<> {
        std::mem::replace(&mut self.source, TextSource::Decoding(Box::new(std::io::empty())))
    }

    /// Adds text in place of [`wait`](Self::wait). Empty text means the end of the input.
    #[cfg(feature = "stream")]
    pub(crate) fn feed(&mut self, mut text: &[u8]) {
        self.buffer.is_at_end = text.is_empty();
        while self.buffer.fill(&mut text).unwrap_or(false) && !text.is_empty() {}
    }

    /// Describes lines that the reader passed over, such as a title above a table.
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
                Ok(false) => return None,
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_error(text: &'static str, format: Format, audience: Audience) -> String {
        let options = Options::default().format(format).audience(audience);
        Reader::new(text.as_bytes(), options).unwrap().find_map(Result::err).unwrap().to_string()
    }

    #[test]
    fn errors_name_settings_as_the_audience_writes_them() {
        let totals = "item,price\ntea,2\nTotal,2\n";
        let problem = "line 3: the last row looks like the table's totals";
        assert_eq!(
            first_error(totals, Format::Csv, Audience::CommandLine),
            format!("{problem}; leave it out with --skip-invalid, or take it with --keep-totals")
        );
        assert_eq!(
            first_error(totals, Format::Csv, Audience::WorkflowFile),
            format!("{problem}; leave it out with a dead-letter output, or take it with `keep-totals`")
        );
    }

    #[test]
    fn an_error_quotes_the_record_unchanged() {
        let error = first_error("--format,b\n", Format::JsonLines, Audience::WorkflowFile);
        assert!(error.ends_with("of `--format,b`; for a table, give `format` csv"), "{error}");
    }
}
