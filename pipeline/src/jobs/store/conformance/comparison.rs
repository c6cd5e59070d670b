//! Applies the same writes to the machine on SQLite and to a store on a server, and compares all that can be read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::workload::{KEYS, TYPES, Workload};
use super::{JobsById, WHOLE_LISTING, new_clock, open_sqlite, read_all_jobs, seeds};
use crate::jobs::model::{ManualClock, QueueClock, State, Substate};
use crate::jobs::store::{
    Change, ChangeReply, IdPage, JobFilter, JobStore, RequestId, StatusFilter, StoredEvent, StoredEventKind, Transition,
};

const WRITES_PER_SEED: usize = 200;

#[cfg(feature = "redis")]
#[tokio::test]
#[ignore = "needs redis-server"]
async fn redis_does_what_the_machine_does() {
    let server = test_servers::Redis::start(&[]);
    for seed in seeds(4) {
        let clock = new_clock();
        compare(&open_empty_redis(&server, &clock).await, &clock, seed, true).await;
    }
}

#[cfg(feature = "redis")]
#[tokio::test]
#[ignore = "needs redis-server"]
async fn redis_does_what_the_machine_does_at_the_bounds_of_a_write() {
    use std::time::Duration;

    let (server, clock) = (test_servers::Redis::start(&[]), new_clock());
    let (store, (machine, _folder)) = (open_empty_redis(&server, &clock).await, open_sqlite(&clock).await);
    let mut pair = StorePair::new(&machine, &store);
    for (step, changes) in super::large_writes::large_writes().into_iter().enumerate() {
        clock.jump(Duration::from_millis(400));
        pair.context = format!("write {step}");
        let replies = pair.write(&changes, true).await;
        pair.compare_events(&changes, &replies).await;
    }
    pair.compare_jobs().await;
    pair.compare_listings(&mut Workload::new(0)).await;
}

#[cfg(feature = "redis")]
async fn open_empty_redis(server: &test_servers::Redis, clock: &ManualClock) -> impl JobStore + use<> {
    server.ask("FLUSHALL");
    let address = crate::store::redis::RedisAddress::parse(&(server.url() + "?durability=none")).unwrap();
    crate::jobs::store::RedisStore::open(address, QueueClock::Manual(clock.clone())).await.unwrap()
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_does_what_the_machine_does() {
    use crate::jobs::store::PostgresStore;
    use crate::store::postgres::PostgresAddress;

    let server = test_servers::Postgres::start();
    for seed in seeds(2) {
        let clock = new_clock();
        server.sql("DROP SCHEMA IF EXISTS pipeline CASCADE");
        let address = PostgresAddress::parse(&server.url()).unwrap();
        let store = PostgresStore::open(address, QueueClock::Manual(clock.clone())).await.unwrap();
        compare(&store, &clock, seed, false).await;
    }
}

/// Runs the workload of one seed. If the store skips no ids, a write may also name the jobs that it adds.
async fn compare(store: &dyn JobStore, clock: &ManualClock, seed: u64, skips_no_ids: bool) {
    let (machine, _folder) = open_sqlite(clock).await;
    let mut pair = StorePair::new(&machine, store);
    let mut workload = Workload::new(seed);
    for step in 0..WRITES_PER_SEED {
        workload.move_clock(clock);
        let schedules = machine.schedules((0, String::new())).await.unwrap();
        let last_id = pair.store_ids.keys().max().copied().unwrap_or(0);
        let expected_ids = if skips_no_ids { vec![last_id + 1, last_id + 2] } else { Vec::new() };
        let mut changes = workload.batch(&pair.jobs, &schedules, &expected_ids);
        // A sweep of the machine reports on the schedules as they were before its write.
        if changes.iter().any(|change| matches!(change, Change::Sweep { .. })) {
            changes.retain(|change| !changes_schedules(change));
        }
        pair.context = format!("seed {seed}, write {step} at {}: {changes:?}", clock.now());

        let replies = pair.write(&changes, workload.chance(10)).await;
        pair.compare_jobs().await;
        pair.compare_events(&changes, &replies).await;
        if workload.chance(10) {
            pair.compare_listings(&mut workload).await;
            pair.compare_other_reads().await;
        }
    }
}

fn changes_schedules(change: &Change) -> bool {
    matches!(
        change,
        Change::SetSchedule(_)
            | Change::RemoveSchedule { .. }
            | Change::FireSchedule { .. }
            | Change::MoveSchedule { .. }
    )
}

/// The machine and the store that is held to it. Everything is compared in the store's ids.
struct StorePair<'a> {
    machine: &'a dyn JobStore,
    store: &'a dyn JobStore,
    request: RequestId,
    /// The store's id for each id that the machine has given out.
    store_ids: HashMap<u64, u64>,
    /// The machine's jobs after the last write.
    jobs: JobsById,
    /// How far the event logs of the machine and of the store have been read.
    event_cursors: (u64, u64),
    /// The types whose workers wait for a hint from the store, each with whether the machine would have woken them.
    waiting_types: HashMap<String, bool>,
    /// What a failed assertion says about the last write.
    context: String,
}

impl<'a> StorePair<'a> {
    fn new(machine: &'a dyn JobStore, store: &'a dyn JobStore) -> Self {
        Self {
            machine,
            store,
            request: RequestId::first(),
            store_ids: HashMap::new(),
            jobs: JobsById::new(),
            event_cursors: (0, 0),
            waiting_types: HashMap::new(),
            context: String::new(),
        }
    }

    fn store_id(&self, id: u64) -> u64 {
        self.store_ids.get(&id).copied().unwrap_or(id)
    }

    /// Sends the changes to both, and returns the replies, which must be the same.
    async fn write(&mut self, changes: &[Change], is_resent: bool) -> Vec<ChangeReply> {
        self.request = self.request.next();
        let translated: Arc<[Change]> = changes.iter().map(|change| self.translate_change(change.clone())).collect();
        let mut expected = self.machine.write(self.request, changes.into()).await.expect(&self.context);
        let mut actual = self.store.write(self.request, translated.clone()).await.expect(&self.context);
        for pair in expected.iter().zip(&actual) {
            if let (ChangeReply::Saved { id, .. }, ChangeReply::Saved { id: store_id, .. }) = pair {
                self.store_ids.entry(*id).or_insert(*store_id);
            }
        }
        let mut again = actual.clone();
        if is_resent {
            again = self.store.write(self.request, translated).await.expect(&self.context);
        }

        self.jobs = read_all_jobs(self.machine).await;
        // No reply names a child, but both stores give out rising ids.
        let known: HashSet<_> = self.store_ids.values().copied().collect();
        let children: Vec<_> = self.jobs.keys().copied().filter(|id| !self.store_ids.contains_key(id)).collect();
        let stored_children = read_all_jobs(self.store).await.into_keys().filter(|id| !known.contains(id));
        self.store_ids.extend(children.into_iter().zip(stored_children));
        let existing: HashSet<_> = self.jobs.keys().map(|&id| self.store_id(id)).collect();
        for reply in &mut expected {
            self.translate_reply(reply);
        }
        // A store may leave out a job that the same write has removed again.
        for reply in expected.iter_mut().chain(&mut actual).chain(&mut again) {
            if let ChangeReply::Claimed { jobs, .. } = reply {
                jobs.retain(|job| existing.contains(&job.id));
            }
        }
        assert_eq!(again, actual, "{}", self.context);
        for reply in expected.iter_mut().chain(&mut actual) {
            if let ChangeReply::Saved { last_event, .. } | ChangeReply::Claimed { last_event, .. } = reply {
                *last_event = 0;
            }
        }
        assert_eq!(actual, expected, "{}", self.context);
        actual
    }

    fn translate_change(&self, mut change: Change) -> Change {
        match &mut change {
            Change::Transition(Transition { id, .. })
            | Change::SetAlone { id, .. }
            | Change::Progress { id, .. }
            | Change::Log { id, .. }
            | Change::SetEntry { id, .. }
            | Change::Checkpoint { id, .. }
            | Change::Signal { id, .. }
            | Change::Prioritize { id, .. }
            | Change::Remove { id, .. } => *id = self.store_id(*id),
            Change::Renew { claims, .. } => claims.iter_mut().for_each(|(id, _)| *id = self.store_id(*id)),
            _ => {}
        }
        change
    }

    fn translate_reply(&self, reply: &mut ChangeReply) {
        match reply {
            ChangeReply::Saved { id, .. } => *id = self.store_id(*id),
            ChangeReply::Claimed { jobs, .. } => jobs.iter_mut().for_each(|job| job.id = self.store_id(job.id)),
            ChangeReply::Swept { lost, .. } => lost.iter_mut().for_each(|job| job.id = self.store_id(job.id)),
            _ => {}
        }
    }

    async fn compare_jobs(&mut self) {
        let mut actual = read_all_jobs(self.store).await;
        // The numbers of positions are each store's own, except for 0.
        for job in self.jobs.values_mut().chain(actual.values_mut()) {
            if let Some(member) = &mut job.status.details.sequence {
                member.position = member.position.min(1);
            }
        }
        let machine_ids: HashMap<_, _> = self.store_ids.iter().map(|(&id, &store_id)| (store_id, id)).collect();
        for (&id, expected) in &self.jobs {
            let mut job = actual.remove(&self.store_id(id));
            if let Some(job) = &mut job {
                job.id = id;
                if let Some(parent) = job.status.details.run.as_mut().and_then(|run| run.parent.as_mut()) {
                    parent.id = machine_ids[&parent.id];
                }
            }
            assert_eq!(job.as_ref(), Some(expected), "{}", self.context);
        }
        assert_eq!(actual, JobsById::new(), "{}", self.context);
    }

    /// Compares the events of the last write. A store may leave out a hint that would give no waiting worker a job.
    async fn compare_events(&mut self, changes: &[Change], replies: &[ChangeReply]) {
        let mut expected = read_new_events(self.machine, &mut self.event_cursors.0).await;
        let mut actual = read_new_events(self.store, &mut self.event_cursors.1).await;
        let hinted = |events: &[(u64, StoredEvent)], kind| -> HashSet<String> {
            events.iter().filter(|(_, event)| event.kind == kind).map(|(_, event)| event.job_type.clone()).collect()
        };
        let (ready, delayed) = (StoredEventKind::Ready, StoredEventKind::Delayed);
        assert_eq!(hinted(&actual, delayed), hinted(&expected, delayed), "{}", self.context);

        for job_type in hinted(&expected, ready) {
            self.waiting_types.entry(job_type).and_modify(|is_hint_missed| *is_hint_missed = true);
        }
        let woken = hinted(&actual, ready);
        self.waiting_types.retain(|job_type, _| !woken.contains(job_type));
        for pair in changes.iter().zip(replies) {
            if let (Change::Claim { job_type, .. }, ChangeReply::Claimed { jobs, may_have_more, rate_wait, .. }) = pair
            {
                let is_hint_missed = self.waiting_types.remove(job_type) == Some(true);
                assert!(jobs.is_empty() || !is_hint_missed, "a worker was not woken: {}", self.context);
                if !may_have_more && rate_wait.is_none() && !woken.contains(job_type) {
                    self.waiting_types.insert(job_type.clone(), false);
                }
            }
        }

        for (_, event) in &mut expected {
            event.id = self.store_id(event.id);
        }
        for events in [&mut expected, &mut actual] {
            events.retain(|(_, event)| event.kind != ready && event.kind != delayed);
        }
        assert_eq!(actual, expected, "{}", self.context);
    }

    /// Compares the counts, and a whole listing and a random page for every filter.
    async fn compare_listings(&self, workload: &mut Workload) {
        let Self { machine, store, context, .. } = self;
        let ids: Vec<_> = self.jobs.keys().copied().map(Some).chain([None]).collect();
        for job_type in [None, Some(TYPES[0].to_owned()), Some(TYPES[1].to_owned())] {
            let counts = machine.counts(job_type.clone()).await.unwrap();
            assert_eq!(store.counts(job_type.clone()).await.unwrap(), counts, "{context}");
            let by_state = State::ALL.map(StatusFilter::InState);
            let by_substate = Substate::ALL.map(|substate| StatusFilter::InSubstates(vec![substate]));
            let several = StatusFilter::InSubstates(vec![Substate::Retrying, Substate::Errored]);
            for status in [StatusFilter::Any, several].into_iter().chain(by_state).chain(by_substate) {
                let filter = JobFilter { job_type: job_type.clone(), status };
                let (after, skip) = (workload.pick(&ids), workload.below(4));
                let part = IdPage { after, skip, take: workload.pick(&[1, 3, 10]), newest_first: workload.chance(50) };
                for page in [WHOLE_LISTING, part] {
                    let expected = machine.ids(filter.clone(), page).await.unwrap();
                    let expected: Vec<_> = expected.into_iter().map(|id| self.store_id(id)).collect();
                    let page = IdPage { after: page.after.map(|id| self.store_id(id)), ..page };
                    let actual = store.ids(filter.clone(), page).await.unwrap();
                    assert_eq!(actual, expected, "{filter:?}, {page:?}, {context}");
                }
            }
        }
    }

    async fn compare_other_reads(&self) {
        let Self { machine, store, context, .. } = self;
        for &id in self.jobs.keys() {
            assert_eq!(
                store.endings(vec![self.store_id(id), 0]).await,
                machine.endings(vec![id, 0]).await,
                "{context}"
            );
            assert_eq!(store.log(self.store_id(id)).await, machine.log(id).await, "{context}");
            let mut entries = [store.entries(self.store_id(id)).await.unwrap(), machine.entries(id).await.unwrap()];
            for (_, value) in entries[1].iter_mut().filter(|(name, _)| name.starts_with("child")) {
                let child = value.split(' ').next().unwrap();
                *value = value.replacen(child, &self.store_id(child.parse().unwrap()).to_string(), 1);
            }
            entries.iter_mut().for_each(|entries| entries.sort());
            assert_eq!(entries[0], entries[1], "{context}");
        }
        for job_type in TYPES {
            assert_eq!(store.limits(job_type.into()).await, machine.limits(job_type.into()).await, "{context}");
            let mut groups =
                [store.groups(job_type.into()).await.unwrap(), machine.groups(job_type.into()).await.unwrap()];
            groups.iter_mut().for_each(|groups| groups.sort_by(|a, b| a.key.cmp(&b.key)));
            assert_eq!(groups[0], groups[1], "{context}");
            for key in KEYS {
                let expected = machine.id_of_key(job_type.into(), key.into()).await.unwrap();
                let actual = store.id_of_key(job_type.into(), key.into()).await.unwrap();
                assert_eq!(actual, expected.map(|id| self.store_id(id)), "{context}");
            }
        }
        for after in ["", TYPES[0]] {
            assert_eq!(store.types(after.into()).await, machine.types(after.into()).await, "{context}");
            assert_eq!(store.paused_types(after.into()).await, machine.paused_types(after.into()).await, "{context}");
        }
        for after in [0, 7] {
            assert_eq!(store.workers(after).await, machine.workers(after).await, "{context}");
        }
        let start = (0, String::new());
        let mut schedules = machine.schedules(start.clone()).await.unwrap();
        for firing in schedules.iter_mut().filter_map(|schedule| schedule.last_firing.as_mut()) {
            firing.job_id = self.store_id(firing.job_id);
        }
        assert_eq!(store.schedules(start).await.unwrap(), schedules, "{context}");
        let [actual, expected] = [store.history().await, machine.history().await].map(|minutes| {
            let used = minutes.unwrap().into_iter().filter(|minute| minute.start > 0);
            used.map(|minute| (minute.start, minute)).collect::<BTreeMap<_, _>>()
        });
        assert_eq!(actual, expected, "{context}");
    }
}

/// Reads the events after the cursor, each with its time, and moves the cursor on.
async fn read_new_events(store: &dyn JobStore, cursor: &mut u64) -> Vec<(u64, StoredEvent)> {
    let page = store.events(*cursor).await.unwrap();
    assert_eq!(page.missed, 0);
    let mut events = Vec::new();
    for entry in page.entries {
        *cursor = entry.last;
        events.extend(entry.events.into_iter().map(|event| (entry.at, event)));
    }
    events
}
