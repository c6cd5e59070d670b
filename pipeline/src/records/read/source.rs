//! Turns a file's bytes into UTF-8 text, by unzipping and decoding them where that is needed.

use std::io::{self, BufRead, BufReader, Read};
use std::mem;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

type BoxedRead = Box<dyn Read + Send>;

/// The first byte of every gzip file.
const GZIP_MAGIC: u8 = 0x1f;

/// The text of an input. The first byte shows whether the input is gzipped, and making a reader must not wait for that
/// byte, so the choice is put off until the first read.
pub(super) enum TextSource {
    /// Nothing has been read yet. The encoding is the one that the user named.
    Unread(BoxedRead, Option<&'static Encoding>),
    /// The reader gives UTF-8.
    Decoding(BoxedRead),
}

impl Read for TextSource {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Decoding(text) => text.read(buffer),
            Self::Unread(bytes, encoding) => {
                let bytes = mem::replace(bytes, Box::new(io::empty()));
                *self = Self::Decoding(start_decoding(bytes, *encoding)?);
                self.read(buffer)
            }
        }
    }
}

/// Whether an input with this first byte is not gzipped, and has no byte-order mark.
pub(super) fn starts_plain_text(first: u8) -> bool {
    first.is_ascii() && first != GZIP_MAGIC
}

/// Waits for the first byte, and returns a reader of the text.
fn start_decoding(bytes: BoxedRead, encoding: Option<&'static Encoding>) -> io::Result<BoxedRead> {
    let mut bytes = BufReader::with_capacity(64 << 10, bytes);
    let first = bytes.fill_buf()?.first().copied();
    let is_gzipped = first == Some(GZIP_MAGIC);
    // The decoder would wait for three bytes to look for a byte-order mark, and a live pipe's first line may be
    // shorter.
    if encoding.is_none() && first.is_some_and(starts_plain_text) {
        return Ok(Box::new(bytes));
    }
    let bytes: BoxedRead = if is_gzipped { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
    Ok(Box::new(decoder.build(bytes)))
}
