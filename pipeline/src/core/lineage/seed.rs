//! Seeds, from which a job's runs and calls get the same uids on every attempt.
//!
//! Attempts of one job can run in different releases, so the arithmetic here is a stored format and must never change.
//! The standard library's hashers are not used, because their output may change.

use std::time::SystemTime;

/// All that a repeatable uid is made from. Each run and each call of a job has a seed of its own.
#[derive(Clone, Copy)]
pub(crate) struct UidSeed {
    /// The time that the uid carries.
    pub time: SystemTime,
    /// What takes the place of the uid's random bits.
    pub bits: u128,
}

/// What sets one call of a component apart from its other calls in a job.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallCoordinates {
    /// The index of the call's object, or 0 for a component that runs once.
    pub object_index: usize,
    /// How often earlier attempts have undone the call. Each time gives the call, and its undo, a new uid.
    pub times_undone: u32,
}

impl UidSeed {
    /// Returns the seed of a job's run. It carries the time in the job's UUID, which is when the job was saved.
    #[cfg(feature = "__queue")]
    pub fn of_job(job_uuid: &str) -> Self {
        let saved_at = uuid::Uuid::try_parse(job_uuid).ok().and_then(|uuid| uuid.get_timestamp());
        let (seconds, nanos) = saved_at.map_or((0, 0), |timestamp| timestamp.to_unix());
        let time = SystemTime::UNIX_EPOCH + std::time::Duration::new(seconds, nanos);
        Self { time, bits: 0 }.child("job", job_uuid, 0)
    }

    /// Returns the seed of a call in this run. It depends on the component's id and not on its position, so that a
    /// deploy can add or move other components.
    pub fn of_call(self, component_id: &str, call: CallCoordinates) -> Self {
        self.child("call", component_id, call.object_index).after_undos(call.times_undone)
    }

    /// Returns the seed of the run of a pipeline that is a step of this run.
    pub fn of_nested_run(self, step_id: &str, call: CallCoordinates) -> Self {
        self.child("nested", step_id, call.object_index).after_undos(call.times_undone)
    }

    /// Returns the seed of the run of a recovery pipeline. `same_name_count` counts the earlier recovery pipelines with
    /// its name.
    pub fn of_recovery_run(self, pipeline: &str, same_name_count: usize) -> Self {
        self.child("recovery", pipeline, same_name_count)
    }

    /// Returns the seed that takes this one's place once its call has been undone that many times.
    fn after_undos(self, times: u32) -> Self {
        if times == 0 { self } else { self.child("undone", "", times as usize) }
    }

    /// Mixes a role, a name and a number into the seed.
    fn child(self, role: &str, name: &str, number: usize) -> Self {
        let mut bits = self.bits;
        for part in [role.as_bytes(), name.as_bytes(), &(number as u64).to_le_bytes()] {
            bits = mix(bits ^ part.len() as u128);
            for &byte in part {
                bits = mix(bits ^ u128::from(byte));
            }
        }
        Self { bits, ..self }
    }
}

/// Spreads each bit over the whole number. Every operation can be undone, so different inputs give different outputs.
fn mix(mut bits: u128) -> u128 {
    /// The first 128 bits of the golden ratio's fraction, made odd.
    const MULTIPLIER: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
    for _ in 0..3 {
        bits = bits.wrapping_add(1).wrapping_mul(MULTIPLIER);
        bits ^= bits >> 64;
    }
    bits
}
