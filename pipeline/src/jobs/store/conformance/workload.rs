//! Makes random changes of every kind. Names come from small sets, so that the changes often meet.

use std::time::Duration;

use super::JobsById;
use crate::jobs::model::{ManualClock, Priority, QueueingKeys, State, Waiting};
use crate::jobs::store::consumer::ReaderRequest;
use crate::jobs::store::{
    AttemptsChange, Change, Guard, JobInsert, LeaseTerms, RunUpdate, StoredLimits, StoredRate, StoredSchedule,
    Suspension, Transition,
};

pub(super) const TYPES: [&str; 2] = ["mail", "mail:é"];
pub(super) const KEYS: [&str; 4] = ["a", "ab", "B", "ü"];
/// With this many jobs, a workload removes jobs instead of saving more.
const MAX_JOBS: usize = 60;
/// No job ever has this id.
const UNKNOWN_ID: u64 = 999_999_999;

/// A seeded source of changes.
pub(super) struct Workload {
    random_state: u64,
    /// The percentage of the new jobs that have a group, and twice that of those with a sequence or a delay.
    keyed_percent: u64,
    /// Whether workers seldom end their jobs, which then lose their leases again and again.
    has_dying_workers: bool,
    /// Whether many jobs record checkpoints, wait and start children.
    has_resumable_runs: bool,
    last_token: u64,
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        let keyed_percent = [70, 10, 40][seed as usize % 3];
        let (has_dying_workers, has_resumable_runs) = (seed % 4 == 3, seed % 2 == 1);
        Self { random_state: seed, keyed_percent, has_dying_workers, has_resumable_runs, last_token: 1 << 51 }
    }

    /// Returns a random number below `bound`, by SplitMix64.
    pub fn below(&mut self, bound: u64) -> u64 {
        self.random_state = self.random_state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.random_state;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (bits ^ (bits >> 31)) % bound
    }

    pub fn chance(&mut self, percent: u64) -> bool {
        self.below(100) < percent
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }

    /// Often moves the clock a little, and sometimes so far that the store sees a gap.
    pub fn move_clock(&mut self, clock: &ManualClock) {
        let longest = self.pick(&[1, 1, 1, 30, 30, 30, 30, 200, 200, 700, 700, 700]);
        let millis = if self.chance(2) { self.below(12_000) } else { self.below(longest) };
        clock.jump(Duration::from_millis(millis));
    }

    /// Returns the changes of one write. `jobs` are the store's, and `expected_ids` those that new jobs may get.
    pub fn batch(&mut self, jobs: &JobsById, schedules: &[StoredSchedule], expected_ids: &[u64]) -> Vec<Change> {
        let mut changes = Vec::new();
        if !self.has_dying_workers && self.chance(25) {
            let wait = self.pick(&[None, Some(500), Some(3000)]);
            for job in jobs.values().filter(|job| job.status.state == State::Active) {
                if self.chance(70) {
                    changes.push(self.completion(job.id, job.status.token, wait));
                }
            }
        }
        for _ in 0..self.pick(&[1, 1, 2, 4, 12]) {
            changes.push(self.change(jobs, schedules, expected_ids));
        }
        changes
    }

    fn change(&mut self, jobs: &JobsById, schedules: &[StoredSchedule], expected_ids: &[u64]) -> Change {
        let job_type = self.pick(&TYPES).to_owned();
        match self.below(100) {
            0..27 if jobs.len() < MAX_JOBS => Change::Save(self.new_job()),
            0..27 => Change::Remove { id: self.target(jobs, &[], false).0, guard: Guard::any_state() },
            27..42 => {
                self.last_token += 1;
                Change::Claim {
                    job_type,
                    limit: self.pick(&[1, 2, 5, 20]),
                    token: self.last_token,
                    lease: self.lease(),
                }
            }
            42..52 => Change::Sweep { limit: self.pick(&[1, 3, 1000, 1000]) },
            52..70 if self.has_resumable_runs && self.chance(50) => self.change_of_run(jobs, expected_ids),
            52..70 => self.change_by_worker(jobs, expected_ids),
            70..86 => self.change_by_operator(jobs, expected_ids),
            86..89 => Change::SetLimits { job_type, limits: self.limits() },
            89..91 => Change::WakeGroups { job_type, after: self.pick(&["", "", "a"]).into() },
            91..93 => Change::Pause { job_type, paused: self.chance(20) },
            _ => self.rare_change(job_type, schedules),
        }
    }

    fn change_by_worker(&mut self, jobs: &JobsById, expected_ids: &[u64]) -> Change {
        let (id, token) = self.target(jobs, expected_ids, true);
        if self.has_dying_workers && self.chance(85) {
            return Change::SetAlone { id, token, is_alone: true, has_failure_hook: self.chance(50) };
        }
        match self.below(12) {
            0..3 => {
                let wait = self.pick(&[None, Some(0), Some(500)]);
                self.completion(id, token, wait)
            }
            3..6 => {
                let (to, wait) =
                    self.pick(&[(State::Failed, None), (State::Inactive, None), (State::Delayed, Some(300))]);
                let release = Transition { wait, ..Transition::new(id, Guard::Token(token), to) };
                if self.chance(25) {
                    return Change::Transition(release);
                }
                Change::Transition(Transition { attempts: AttemptsChange::Add, ..release }.with_error(&self.text()))
            }
            6 => {
                let claims = vec![(id, token), self.target(jobs, expected_ids, true), self.target(jobs, &[], true)];
                Change::Renew { claims, lease: self.lease() }
            }
            7 => Change::SetAlone { id, token, is_alone: self.chance(70), has_failure_hook: self.chance(50) },
            8 => Change::Progress { id, token: Some(token), percent: self.below(101) as u8 },
            9 => Change::Log { id, token: Some(token), line: self.text() },
            _ => Change::SetEntry { id, guard: self.guard(token), token, name: self.key(), value: self.text() },
        }
    }

    fn change_of_run(&mut self, jobs: &JobsById, expected_ids: &[u64]) -> Change {
        let (id, token) = self.target(jobs, expected_ids, true);
        let entries = (0..self.below(3)).map(|_| (self.key(), self.text())).collect();
        let update = RunUpdate { entries, needs_undo: self.chance(60), has_advanced: self.chance(50) };
        let transition =
            |to| Transition { update: Some(update.clone().into()), ..Transition::new(id, Guard::Token(token), to) };
        match self.below(12) {
            0..3 => Change::Checkpoint { id, token, update },
            3 => Change::Transition(transition(self.pick(&[State::Complete, State::Failed]))),
            4..6 => {
                let cancel = Transition::new(self.target(jobs, &[], true).0, Guard::any_state(), State::Failed);
                Change::Transition(Transition { cancels: true, ..cancel }.with_error("cancelled"))
            }
            6..8 => Change::Signal {
                id: self.target(jobs, &[], false).0,
                fingerprint: self.below(4) << 45,
                json: self.text(),
            },
            _ => {
                let waiting = Waiting {
                    reason: self.text(),
                    is_stuck: self.chance(10),
                    wake_after: self.pick(&[0, 1, 2, u32::MAX]),
                };
                let until = self.chance(60).then(|| 1_800_000_000_000 + self.below(90_000));
                let mut children = Vec::new();
                for _ in 0..self.pick(&[0, 1, 2]) {
                    let mut child = JobInsert { key: None, ..self.new_job() };
                    child.keys.debounce_key = None;
                    children.push((format!("child {}", self.below(1_000_000)), child));
                }
                let suspension = Some(Suspension { waiting, until, children }.into());
                Change::Transition(Transition { suspension, ..transition(State::Delayed) })
            }
        }
    }

    fn change_by_operator(&mut self, jobs: &JobsById, expected_ids: &[u64]) -> Change {
        let (id, token) = self.target(jobs, expected_ids, false);
        let guard = self.guard(token);
        let transition = |to| Transition::new(id, guard.clone(), to);
        match self.below(12) {
            0..2 => Change::Transition(Transition { attempts: AttemptsChange::Reset, ..transition(State::Inactive) }),
            2 => {
                let guard = Guard::States(vec![State::Inactive, State::Delayed, State::Complete, State::Failed]);
                let definition = Some(self.new_job().definition);
                Change::Transition(Transition { guard, definition, ..transition(State::Inactive) })
            }
            3 => Change::Transition(Transition { cancels: true, ..transition(State::Failed) }.with_error("cancelled")),
            4 => Change::Transition(transition(self.pick(&[State::Inactive, State::Complete, State::Failed]))),
            5 => Change::Transition(Transition { wait: Some(self.below(900)), ..transition(State::Delayed) }),
            6..8 => Change::Prioritize { id, guard, priority: self.pick(&Priority::ALL) },
            8 => Change::Progress { id, token: None, percent: self.below(101) as u8 },
            9 => Change::Log { id, token: None, line: self.text() },
            _ => Change::Remove { id, guard },
        }
    }

    fn rare_change(&mut self, job_type: String, schedules: &[StoredSchedule]) -> Change {
        let (worker, token) = (self.pick(&[7, 10, u64::MAX >> 1]), self.below(3));
        let next_at = 1_800_000_000_000 + self.below(60_000);
        match self.below(12) {
            0 | 1 => Change::AcquireReader(ReaderRequest {
                job_type,
                workflow: self.key(),
                token: 1 + token,
                state_id: 1 + self.below(2),
                is_starting: self.chance(50),
                lease: self.lease(),
            }),
            2..5 => Change::ReleaseType { job_type, token },
            5 => Change::RegisterWorker { worker, lifetime: 1 + self.below(9000), description: self.text() },
            6 => Change::UnregisterWorker { worker },
            7 => Change::LogError { job_type, message: self.text() },
            8 => Change::RemoveSchedule { name: self.key() },
            9 | 10 if !schedules.is_empty() => {
                let schedule = &schedules[self.below(schedules.len() as u64) as usize];
                let at = schedule.next_at + u64::from(self.chance(20));
                let name = schedule.name.clone();
                if self.chance(40) {
                    return Change::MoveSchedule { name, at, next_at: self.pick(&[next_at, StoredSchedule::PAUSED]) };
                }
                Change::FireSchedule { name, at, next_at, job: self.new_job() }
            }
            _ => Change::SetSchedule(StoredSchedule {
                name: self.key(),
                next_at,
                definition: format!("[{token}]"),
                last_firing: None,
            }),
        }
    }

    /// Returns a job's id with a token, which is mostly that of its latest claim.
    fn target(&mut self, jobs: &JobsById, expected_ids: &[u64], prefers_active: bool) -> (u64, u64) {
        let wants_active = prefers_active && self.chance(85);
        let candidates = jobs.values().filter(|job| !wants_active || job.status.state == State::Active);
        let mut targets: Vec<_> = candidates.map(|job| (job.id, job.status.token)).collect();
        if targets.is_empty() || self.chance(10) {
            targets.clear();
            targets.extend(expected_ids.iter().chain([&UNKNOWN_ID]).map(|&id| (id, self.last_token)));
        }
        let (id, token) = self.pick(&targets);
        // The newest token may be that of an earlier claim in the same write.
        (id, if self.chance(15) { self.last_token } else { token })
    }

    fn completion(&mut self, id: u64, token: u64, wait: Option<u64>) -> Change {
        let result = self.chance(50).then(|| self.below(1000).to_string());
        Change::Transition(Transition { wait, result, ..Transition::new(id, Guard::Token(token), State::Complete) })
    }

    fn new_job(&mut self) -> JobInsert {
        let delay = if self.chance(self.keyed_percent / 2) { self.pick(&[1, 300, 2000]) } else { 0 };
        let sequence = self.maybe_key(self.keyed_percent / 2);
        let keys = QueueingKeys {
            group: self.maybe_key(self.keyed_percent),
            continues_after_failure: sequence.is_some() && self.chance(30),
            sequence,
            debounce_key: self.maybe_key(40),
        };
        JobInsert {
            job_type: self.pick(&TYPES).into(),
            priority: if self.chance(30) { self.pick(&Priority::ALL) } else { Priority::Normal },
            key: self.maybe_key(15),
            delay,
            keys,
            definition: format!(r#"{{"address_id":"","max_attempts":1,"data":{}}}"#, self.below(100_000)),
        }
    }

    fn limits(&mut self) -> StoredLimits {
        let mut rate = |percent, most| {
            let rate = StoredRate { count: 1 + self.below(most) as u32, period: self.pick(&[100, 1000, 2000]) };
            self.chance(percent).then_some(rate)
        };
        let (rate, group_rate) = (rate(25, 8), rate(35, 2));
        let concurrency = self.chance(25).then(|| 1 + self.below(8) as u32);
        let group_concurrency = self.chance(35).then(|| 1 + self.below(2) as u32);
        StoredLimits { concurrency, rate, group_concurrency, group_rate }
    }

    fn guard(&mut self, token: u64) -> Guard {
        match self.below(10) {
            0 => Guard::Token(token),
            1..4 => Guard::States(vec![self.pick(&State::ALL), self.pick(&State::ALL)]),
            _ => Guard::any_state(),
        }
    }

    fn lease(&mut self) -> LeaseTerms {
        let longest = if self.has_dying_workers { 600 } else { 5000 };
        LeaseTerms { length: self.pick(&[100, 600, longest]), grace: self.pick(&[100, 1000]) }
    }

    fn key(&mut self) -> String {
        self.pick(&KEYS).into()
    }

    fn maybe_key(&mut self, percent: u64) -> Option<String> {
        self.chance(percent).then(|| self.key())
    }

    fn text(&mut self) -> String {
        format!("text {}", self.below(1000))
    }
}
