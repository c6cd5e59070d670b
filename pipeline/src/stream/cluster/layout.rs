//! How a checkpoint lies in the fields of one Redis hash.
//!
//! A part's blocks are cut into numbered pieces, and the field `N:PART` holds piece `N`. The fields `^PART` and `#PART` hold
//! the numbers of the part's first and last piece. A piece outside that range counts for nothing. So new pieces can be written
//! after the last one over any number of requests, and they take effect together when the range is changed.
//!
//! Version 1 had one piece for each block and no `^PART`, which stands for 1.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;

/// The most bytes of a block in one piece.
const PIECE_BYTES: usize = 256 << 10;
/// A piece that starts with this byte continues the block of the piece before. MessagePack starts no value with it.
const CONTINUATION: u8 = 0xc1;

/// A field's name and its value.
pub(crate) type Field = (String, Vec<u8>);

/// The numbers of the pieces that each part has.
#[derive(Default)]
pub(crate) struct Layout(BTreeMap<String, Range<u64>>);

pub(crate) struct Block {
    pub bytes: Vec<u8>,
    /// The number after that of its last piece.
    pub end: u64,
}

/// What a hash holds.
#[derive(Default)]
pub(crate) struct Contents {
    pub layout: Layout,
    pub parts: BTreeMap<String, Vec<Block>>,
    /// The fields that an unfinished checkpoint has left behind.
    pub leftovers: VecDeque<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("the field `{0}` of a checkpoint is missing or damaged")]
pub(crate) struct DamagedField(String);

impl Layout {
    fn range_of(&mut self, part: &str) -> &mut Range<u64> {
        self.0.entry(part.into()).or_insert(1..1)
    }

    /// Returns the number that the part's next piece will get.
    pub fn end_of(&mut self, part: &str) -> u64 {
        self.range_of(part).end
    }

    /// Adds a block to a part, and returns the fields that hold it.
    pub fn append(&mut self, part: &str, block: &[u8]) -> Vec<Field> {
        let range = self.range_of(part);
        let mut fields = Vec::new();
        for (index, piece) in block.chunks(PIECE_BYTES).enumerate() {
            let prefix: &[u8] = if index == 0 { &[] } else { &[CONTINUATION] };
            fields.push((piece_field(part, range.end), [prefix, piece].concat()));
            range.end += 1;
        }
        fields
    }

    /// Takes the pieces before this number out of a part, and returns the names of their fields.
    pub fn drop_before(&mut self, part: &str, number: u64) -> Vec<String> {
        let start = std::mem::replace(&mut self.range_of(part).start, number);
        (start..number).map(|dropped| piece_field(part, dropped)).collect()
    }

    /// Returns the fields whose writing makes the part's changes take effect.
    pub fn range_fields(&mut self, part: &str) -> [Field; 2] {
        let Range { start, end } = *self.range_of(part);
        [(format!("^{part}"), start.to_string().into()), (format!("#{part}"), (end - 1).to_string().into())]
    }
}

impl Contents {
    pub fn of(mut fields: HashMap<String, Vec<u8>>) -> Result<Self, DamagedField> {
        let names = Vec::from_iter(fields.keys().filter_map(|field| field.strip_prefix('#')).map(String::from));
        let mut contents = Self::default();
        for part in names {
            let first = take_number(&mut fields, format!("^{part}"))?.unwrap_or(1);
            let last = take_number(&mut fields, format!("#{part}"))?.unwrap_or(0);
            let range = first..last.saturating_add(1);
            contents.parts.insert(part.clone(), take_blocks(&mut fields, &part, range.clone())?);
            contents.layout.0.insert(part, range);
        }
        contents.leftovers = fields.into_keys().collect();
        Ok(contents)
    }
}

fn piece_field(part: &str, number: u64) -> String {
    format!("{number}:{part}")
}

fn take_number(fields: &mut HashMap<String, Vec<u8>>, field: String) -> Result<Option<u64>, DamagedField> {
    let Some(text) = fields.remove(&field) else { return Ok(None) };
    String::from_utf8_lossy(&text).parse().map(Some).map_err(|_| DamagedField(field))
}

fn take_blocks(
    fields: &mut HashMap<String, Vec<u8>>,
    part: &str,
    pieces: Range<u64>,
) -> Result<Vec<Block>, DamagedField> {
    let mut blocks = Vec::<Block>::new();
    for number in pieces {
        let field = piece_field(part, number);
        let piece = fields.remove(&field).ok_or(DamagedField(field))?;
        match (piece.strip_prefix(&[CONTINUATION]), blocks.last_mut()) {
            (Some(rest), Some(block)) => {
                block.bytes.extend_from_slice(rest);
                block.end = number + 1;
            }
            _ => blocks.push(Block { bytes: piece, end: number + 1 }),
        }
    }
    Ok(blocks)
}
