//! The public reader, which joins a source, a buffer and a decoder.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs::Encoding;

use super::buffer::ReadBuffer;
use super::decoder::{Decoded, Record, RecordDecoder};
use super::error::{DecodeError, RecordError};
use super::options::{Format, Options};
#[cfg(feature = "stream")]
use super::parallel::ParallelParser;
use super::source::TextSource;
use super::{csv, json};
use crate::records::{Audience, Text, Value, file};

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
    #[cfg(feature = "stream")]
    parallel: Option<ParallelParser>,
    /// A failure of the source, which is reported once the records before it have been returned.
    source_error: Option<io::Error>,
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
        Ok(Self {
            source,
            buffer: ReadBuffer::new(),
            decoder,
            fields,
            audience,
            is_narrowed: false,
            has_failed: false,
            #[cfg(feature = "stream")]
            parallel: None,
            source_error: None,
        })
    }

    /// Like [`Self::new`], followed by [`Self::parse_ahead`].
    #[cfg(feature = "stream")]
    pub(crate) fn of_stored(
        bytes: impl Read + Send + 'static,
        options: Options,
        threads: usize,
    ) -> Result<Self, RecordError> {
        let mut reader = Self::new(bytes, options)?;
        reader.parse_ahead(threads);
        Ok(reader)
    }

    /// From now on, JSON lines and tables are parsed ahead of time, on up to this many threads. The bytes must never
    /// have to be waited for, as those of a regular file do not.
    #[cfg(feature = "stream")]
    pub(crate) fn parse_ahead(&mut self, threads: usize) {
        if threads > 1 && self.source_error.is_none() {
            self.parallel.get_or_insert_with(|| ParallelParser::new(threads));
        }
    }

    /// From now on, objects have only the [fields](Options::fields) that the options name, which is faster.
    pub fn narrow(&mut self) {
        self.is_narrowed = true;
    }

    /// Returns the next record, if it can be had without waiting for the source.
    #[inline]
    pub fn next_ready(&mut self) -> Option<Result<Record, RecordError>> {
        let mut value = Value::Null;
        Some(self.read_ready(&mut value)?.map(|line| Record { value, line }))
    }

    /// Like [`Self::next_ready`], but writes the record over `record`, and returns its line. That is faster if `record`
    /// is what remains of an earlier one, whose memory is used again. Unless a line is returned, `record` is left with
    /// any content.
    #[inline(always)]
    pub(crate) fn read_ready(&mut self, record: &mut Value) -> Option<Result<u64, RecordError>> {
        if self.has_failed {
            return None;
        }
        match self.decode(record) {
            Ok(line) => line.map(Ok),
            Err(error) => Some(Err(self.report(error))),
        }
    }

    #[inline(always)]
    fn decode(&mut self, record: &mut Value) -> Decoded {
        let fields = self.is_narrowed.then_some(&self.fields[..]);
        #[cfg(feature = "stream")]
        if let Some(parallel) = &mut self.parallel {
            return parallel.decode(&mut *self.decoder, &mut self.buffer, fields, record);
        }
        self.decoder.decode(&mut self.buffer, fields, record)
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
        if let Some(error) = self.source_error.take() {
            self.has_failed = true;
            return Err(error.into());
        }
        match self.buffer.fill(&mut self.source) {
            Ok(has_more) => self.buffer.is_at_end = !has_more,
            Err(error) => {
                self.source_error = Some(error);
                // The records that were parsed ahead come before the error, as they would on one thread.
                #[cfg(feature = "stream")]
                if let Some(mut parallel) = self.parallel.take() {
                    parallel.put_back(&mut self.buffer);
                    return Ok(true);
                }
                return self.wait();
            }
        }
        Ok(true)
    }

    /// Takes the source's decoded text, for another thread to read and [`feed`](Self::feed) back.
    #[cfg(feature = "stream")]
    pub(crate) fn take_text(&mut self) -> impl Read + Send + use<> {
        std::mem::replace(&mut self.source, TextSource::Decoding(Box::new(io::empty())))
    }

    /// Adds text in place of [`wait`](Self::wait). Empty text means the end of the input. Returns a buffer that is no
    /// longer needed.
    #[cfg(feature = "stream")]
    pub(crate) fn feed(&mut self, text: Vec<u8>) -> Vec<u8> {
        self.buffer.is_at_end = text.is_empty();
        self.buffer.append(text)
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
