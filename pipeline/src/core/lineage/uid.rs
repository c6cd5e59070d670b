//! The formats of uids.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use uuid::fmt::Hyphenated;

use super::seed::UidSeed;
use crate::core::base::random;

/// Makes the uids of tags. A component can take it as an argument, to give its own data ids of the same kind.
///
/// In a job, the uids of tags are derived from the job, so that they are the same on every attempt. The uids from
/// [`generate`](Self::generate) are always new.
#[derive(Clone)]
pub struct UidGenerator {
    /// The default, UUIDs of version 7, is `None`, so that the tags of different threads share no reference count.
    scheme: Option<Arc<Scheme>>,
}

/// The text of a tag's uid.
pub(super) enum Uid {
    /// A UUID, which needs no allocation.
    Uuid([u8; Hyphenated::LENGTH]),
    Other(String),
}

impl Uid {
    /// Makes the UUID that has this time, and the low bits of `bits` in place of its random ones.
    fn uuid_v7(time: SystemTime, bits: u128) -> Self {
        let [_, _, _, _, _, _, low_bytes @ ..] = bits.to_be_bytes();
        let builder = uuid::Builder::from_unix_timestamp_millis(since_epoch(time).as_millis() as u64, &low_bytes);
        let mut text = [0; Hyphenated::LENGTH];
        builder.into_uuid().hyphenated().encode_lower(&mut text);
        Self::Uuid(text)
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Uuid(text) => str::from_utf8(text).expect("a UUID is written in ASCII"),
            Self::Other(text) => text,
        }
    }

    fn into_string(self) -> String {
        match self {
            Self::Uuid(_) => self.as_str().to_owned(),
            Self::Other(text) => text,
        }
    }
}

/// The two ways to make a uid of one format.
struct Scheme {
    /// Makes a new uid that carries the given time.
    generate: Box<dyn Fn(SystemTime) -> String + Send + Sync>,
    /// Makes the uid that belongs to the given time and bits, the same in every process.
    derive: Box<dyn Fn(SystemTime, u128) -> String + Send + Sync>,
}

impl UidGenerator {
    /// Generates UUIDs of version 7. This is the default.
    pub fn uuid_v7() -> Self {
        Self { scheme: None }
    }

    /// Generates ULIDs.
    #[cfg(feature = "ulid")]
    pub fn ulid() -> Self {
        Self::new(
            |time| ulid::Ulid::from_datetime(time).to_string(),
            |time, bits| ulid::Ulid::from_parts(since_epoch(time).as_millis() as u64, bits).to_string(),
        )
    }

    /// Generates KSUIDs.
    #[cfg(feature = "ksuid")]
    pub fn ksuid() -> Self {
        use svix_ksuid::{Ksuid, KsuidLike};
        fn ksuid(time: SystemTime, payload: Option<&[u8]>) -> String {
            Ksuid::from_seconds(since_epoch(time).as_secs().try_into().ok(), payload).to_string()
        }
        Self::new(|time| ksuid(time, None), |time, bits| ksuid(time, Some(&bits.to_be_bytes())))
    }

    /// Generates TSIDs. They are unique within a process; between processes, only 22 bits per millisecond set them
    /// apart.
    ///
    /// The TSID of a tag in a job carries no time. It is derived rather than counted, and with only 22 derived bits,
    /// jobs that were saved together would share uids.
    #[cfg(feature = "tsid")]
    pub fn tsid() -> Self {
        const EPOCH: Duration = Duration::from_secs(1_577_836_800);
        // The crate's own factory can only stamp the present.
        let generate = |time| {
            static COUNTER: std::sync::LazyLock<std::sync::atomic::AtomicU64> =
                std::sync::LazyLock::new(|| random().into());
            let count = COUNTER.fetch_add(1, std::sync::atomic::Ordering::Relaxed) % (1 << 22);
            let millis = since_epoch(time).saturating_sub(EPOCH).as_millis() as u64;
            tsid::TSID::from(millis << 22 | count).to_string()
        };
        // The top bit stays clear, because databases keep a TSID as a signed number.
        Self::new(generate, |_, bits| tsid::TSID::from(bits as u64 >> 1).to_string())
    }

    /// Generates uids with your own function, which is handed the time that the uid stands for.
    ///
    /// Nothing can make `generate` repeat itself, so in a job the tags get UUIDs of version 7 instead. To keep your
    /// scheme there too, use [`from_bits`](Self::from_bits).
    pub fn custom(generate: impl Fn(SystemTime) -> String + Send + Sync + 'static) -> Self {
        Self::new(generate, |time, bits| Uid::uuid_v7(time, bits).into_string())
    }

    /// Your own scheme, also in jobs. `format` is handed the time that the uid stands for and 128 bits, and must make
    /// the uid from those alone. The bits are random, except that a tag in a job gets the same on every attempt.
    ///
    /// ```
    /// let uids = pipeline::UidGenerator::from_bits(|_time, bits| format!("order_{bits:032x}"));
    /// assert_ne!(uids.generate(), uids.generate());
    /// ```
    pub fn from_bits(format: impl Fn(SystemTime, u128) -> String + Send + Sync + 'static) -> Self {
        let derive = Arc::new(format);
        let format = derive.clone();
        Self::new(move |time| format(time, random_bits()), move |time, bits| derive(time, bits))
    }

    fn new(
        generate: impl Fn(SystemTime) -> String + Send + Sync + 'static,
        derive: impl Fn(SystemTime, u128) -> String + Send + Sync + 'static,
    ) -> Self {
        Self { scheme: Some(Arc::new(Scheme { generate: Box::new(generate), derive: Box::new(derive) })) }
    }

    /// Returns a new uid that carries the present time.
    pub fn generate(&self) -> String {
        self.generate_at(SystemTime::now())
    }

    /// Returns a new uid that carries `time`.
    pub fn generate_at(&self, time: SystemTime) -> String {
        self.new_uid(time).into_string()
    }

    /// Like [`Self::generate_at`], in the form that a tag keeps.
    pub(super) fn new_uid(&self, time: SystemTime) -> Uid {
        match &self.scheme {
            Some(scheme) => Uid::Other((scheme.generate)(time)),
            None => Uid::uuid_v7(time, random_bits()),
        }
    }

    /// Returns the uid that belongs to `seed`, which is the same in every process.
    pub(super) fn derive(&self, seed: UidSeed) -> Uid {
        match &self.scheme {
            Some(scheme) => Uid::Other((scheme.derive)(seed.time, seed.bits)),
            None => Uid::uuid_v7(seed.time, seed.bits),
        }
    }
}

fn random_bits() -> u128 {
    u128::from(random()) << 64 | u128::from(random())
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

impl Default for UidGenerator {
    fn default() -> Self {
        Self::uuid_v7()
    }
}

impl fmt::Debug for UidGenerator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UidGenerator").finish_non_exhaustive()
    }
}
