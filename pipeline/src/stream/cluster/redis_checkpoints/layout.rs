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
pub(super) type HashField = (String, Vec<u8>);

/// The numbers of the pieces that each part has.
#[derive(Default)]
pub(super) struct PieceRanges(BTreeMap<String, Range<u64>>);

/// A block that has been put together from its pieces.
pub(super) struct Block {
    pub bytes: Vec<u8>,
    /// The number after that of its last piece.
    pub end: u64,
}

/// The checkpoint that a hash holds.
#[derive(Default)]
pub(super) struct HashContents {
    pub layout: PieceRanges,
    pub parts: BTreeMap<String, Vec<Block>>,
    /// The fields that an unfinished checkpoint has left behind.
    pub leftovers: VecDeque<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("the field `{0}` of a checkpoint is missing or damaged")]
pub(super) struct DamagedField(String);

impl PieceRanges {
    /// Returns the numbers of a part's pieces. A new part has none, and starts at 1.
    fn range_of(&mut self, part: &str) -> &mut Range<u64> {
        self.0.entry(part.into()).or_insert(1..1)
    }

    /// Returns the number that the part's next piece will get.
    pub fn end_of(&mut self, part: &str) -> u64 {
        self.range_of(part).end
    }

    /// Adds a block to a part, and returns the fields that hold it.
    pub fn append(&mut self, part: &str, block: &[u8]) -> Vec<HashField> {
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
    pub fn range_fields(&mut self, part: &str) -> [HashField; 2] {
        let Range { start, end } = *self.range_of(part);
        [(format!("^{part}"), start.to_string().into()), (format!("#{part}"), (end - 1).to_string().into())]
    }
}

impl HashContents {
    /// Sorts a hash's fields into parts and leftovers.
    pub fn of(mut fields: HashMap<String, Vec<u8>>) -> Result<Self, DamagedField> {
        let names: Vec<_> = fields.keys().filter_map(|field| field.strip_prefix('#')).map(String::from).collect();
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

/// Removes a field, if it exists, and parses its value as the number of a piece.
fn take_number(fields: &mut HashMap<String, Vec<u8>>, field: String) -> Result<Option<u64>, DamagedField> {
    let Some(text) = fields.remove(&field) else { return Ok(None) };
    String::from_utf8_lossy(&text).parse().map(Some).map_err(|_| DamagedField(field))
}

/// Removes a part's pieces from the fields, and joins them into blocks.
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

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks_of(contents: &HashContents) -> Vec<&[u8]> {
        contents.parts["part"].iter().map(|block| &block.bytes[..]).collect()
    }

    #[test]
    fn a_large_block_is_cut_into_pieces_and_read_back_whole() {
        let mut ranges = PieceRanges::default();
        let large = vec![7; 2 * PIECE_BYTES + 1];
        let mut hash = HashMap::new();
        hash.extend(ranges.append("part", &large));
        hash.extend(ranges.append("part", b"small"));
        hash.extend(ranges.range_fields("part"));
        assert_eq!(hash["3:part"], [CONTINUATION, 7]);
        assert_eq!(hash["#part"], b"4");
        assert_eq!(blocks_of(&HashContents::of(hash).unwrap()), [&large[..], b"small"]);
    }

    #[test]
    fn new_pieces_replace_old_ones_only_once_the_range_is_written() {
        let mut ranges = PieceRanges::default();
        let mut hash = HashMap::new();
        hash.extend(ranges.append("part", b"old"));
        hash.extend(ranges.range_fields("part"));
        assert_eq!(ranges.drop_before("part", 2), ["1:part"]);
        hash.extend(ranges.append("part", b"new"));

        let before = HashContents::of(hash.clone()).unwrap();
        assert_eq!(blocks_of(&before), [b"old"]);
        assert_eq!(before.leftovers, ["2:part"]);

        hash.extend(ranges.range_fields("part"));
        let after = HashContents::of(hash).unwrap();
        assert_eq!(blocks_of(&after), [b"new"]);
        assert_eq!(after.leftovers, ["1:part"]);
    }

    #[test]
    fn a_part_of_version_1_starts_at_piece_1_and_needs_every_piece() {
        let mut hash = HashMap::from([("#part".into(), b"2".to_vec()), ("2:part".into(), b"b".to_vec())]);
        assert_eq!(HashContents::of(hash.clone()).err().unwrap().0, "1:part");
        hash.insert("1:part".into(), b"a".to_vec());
        assert_eq!(blocks_of(&HashContents::of(hash).unwrap()), [b"a", b"b"]);
    }
}
