//! The usual ways in which Kafka's producers pick a key's partition.
//!
//! The hashes are our own, because each is a few lines and librdkafka offers them only through `unsafe` calls.

/// The hash function by which a producer picks a key's partition.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Partitioner {
    /// The default of Java's producer, of KafkaJS, of kafka-python and of our output.
    Murmur2,
    /// The default of librdkafka, and so of Confluent's clients for other languages.
    Crc32,
    /// The default of Sarama.
    Fnv1a,
}

impl Partitioner {
    pub const ALL: [Self; 3] = [Self::Murmur2, Self::Crc32, Self::Fnv1a];

    /// Returns the partition that this partitioner picks. Each makes its hash non-negative as its producers do.
    pub fn partition_of(self, key: &[u8], partitions: u32) -> u32 {
        let hash = match self {
            Self::Murmur2 => murmur2(key) & 0x7fff_ffff,
            Self::Crc32 => {
                let mut checksum = flate2::Crc::new();
                checksum.update(key);
                checksum.sum()
            }
            Self::Fnv1a => fnv1a(key).cast_signed().unsigned_abs(),
        };
        hash % partitions
    }
}

/// Computes the 32-bit MurmurHash2 with Kafka's seed.
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const FACTOR: u32 = 0x5bd1_e995;
    let (words, rest) = key.as_chunks::<4>();
    let mut hash = SEED ^ key.len() as u32;
    for &word in words {
        let mixed = u32::from_le_bytes(word).wrapping_mul(FACTOR);
        hash = hash.wrapping_mul(FACTOR) ^ (mixed ^ (mixed >> 24)).wrapping_mul(FACTOR);
    }
    if !rest.is_empty() {
        let mut padded = [0; 4];
        padded[..rest.len()].copy_from_slice(rest);
        hash = (hash ^ u32::from_le_bytes(padded)).wrapping_mul(FACTOR);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(FACTOR);
    hash ^ (hash >> 15)
}

/// Computes the 32-bit FNV-1a hash.
fn fnv1a(key: &[u8]) -> u32 {
    let mut hash = 0x811c_9dc5_u32;
    for &byte in key {
        hash = (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    }
    hash
}
