use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use uuid::{NoContext, Timestamp, Uuid};

/// Makes the uids of tags. A component can take it as an argument, to give its own data ids of the same kind.
#[derive(Clone)]
pub struct UidGenerator(Arc<dyn Fn(SystemTime) -> String + Send + Sync>);

impl UidGenerator {
    /// UUIDs of version 7: the default.
    pub fn uuid_v7() -> Self {
        Self::custom(|time| {
            let time = since_epoch(time);
            Uuid::new_v7(Timestamp::from_unix(NoContext, time.as_secs(), time.subsec_nanos())).to_string()
        })
    }

    /// ULIDs.
    #[cfg(feature = "ulid")]
    pub fn ulid() -> Self {
        Self::custom(|time| ulid::Ulid::from_datetime(time).to_string())
    }

    /// KSUIDs.
    #[cfg(feature = "ksuid")]
    pub fn ksuid() -> Self {
        use svix_ksuid::{Ksuid, KsuidLike};
        Self::custom(|time| Ksuid::from_seconds(since_epoch(time).as_secs().try_into().ok(), None).to_string())
    }

    /// TSIDs. They are unique within a process; between processes, only 22 bits per millisecond set them apart.
    #[cfg(feature = "tsid")]
    pub fn tsid() -> Self {
        const EPOCH: Duration = Duration::from_secs(1_577_836_800);
        // The crate's own factory can only stamp the present.
        Self::custom(|time| {
            static COUNTER: std::sync::LazyLock<std::sync::atomic::AtomicU64> =
                std::sync::LazyLock::new(|| crate::core::random().into());
            let count = COUNTER.fetch_add(1, std::sync::atomic::Ordering::Relaxed) % (1 << 22);
            let millis = since_epoch(time).saturating_sub(EPOCH).as_millis() as u64;
            tsid::TSID::from(millis << 22 | count).to_string()
        })
    }

    /// Your own scheme. It is handed the time that the uid stands for.
    pub fn custom(generate: impl Fn(SystemTime) -> String + Send + Sync + 'static) -> Self {
        Self(Arc::new(generate))
    }

    /// A new uid for the present.
    pub fn generate(&self) -> String {
        self.generate_at(SystemTime::now())
    }

    /// A new uid that carries `time`.
    pub fn generate_at(&self, time: SystemTime) -> String {
        self.0(time)
    }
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
