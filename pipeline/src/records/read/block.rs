//! Compares 16 bytes of text at once, with the processor's vector instructions.

use wide::u8x16;

/// A run of [`Block::LEN`] bytes. Each comparison returns a *mask*, whose bit `n` tells about byte `n`.
#[derive(Clone, Copy)]
pub(super) struct Block(u8x16);

impl Block {
    pub const LEN: usize = 16;

    #[inline(always)]
    pub fn new(bytes: &[u8; Self::LEN]) -> Self {
        Self(u8x16::from_array(*bytes))
    }

    /// Returns the mask of the bytes that are any of these.
    #[inline(always)]
    pub fn any_of<const N: usize>(self, wanted: [u8; N]) -> u32 {
        let mut found = u8x16::splat(0);
        for byte in wanted {
            found |= self.0.simd_eq(u8x16::splat(byte));
        }
        found.to_bitmask()
    }

    /// Returns the mask of the bytes that are control characters below the space, or are not ASCII.
    #[inline(always)]
    pub fn control_or_not_ascii(self) -> u32 {
        // The mask is made of each byte's high bit, which the subtraction sets for a byte below the space.
        (self.0 | (self.0 - u8x16::splat(b' '))).to_bitmask()
    }

    /// Returns the mask of the bytes that equal their counterparts in the other block.
    #[inline(always)]
    pub fn same_as(self, other: Self) -> u32 {
        self.0.simd_eq(other.0).to_bitmask()
    }
}

/// Returns the start of the text, with zeros after it if it is shorter than `N`.
pub(super) fn padded<const N: usize>(text: &[u8]) -> [u8; N] {
    let mut bytes = [0; N];
    let len = text.len().min(N);
    bytes[..len].copy_from_slice(&text[..len]);
    bytes
}
