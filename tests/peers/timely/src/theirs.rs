//! The workload in timely, with a window that is written for it alone.

use foldhash::HashMap;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::vec::{Filter, Input, Map};
use timely::dataflow::operators::{Inspect, Operator, Probe};

use crate::{Digest, Event, MINUTE, event, is_kept, priced};

pub fn run(events: u64) -> Digest {
    timely::execute_directly(move |worker| {
        let digest = std::rc::Rc::new(std::cell::Cell::new(Digest::default()));
        let seen = digest.clone();
        let (mut input, probe) = worker.dataflow::<u64, _, _>(|scope| {
            let (input, stream) = scope.new_input::<Event>();
            let totals = stream.filter(is_kept).map(priced).unary_frontier(Pipeline, "window", |_, _| {
                #[expect(clippy::mutable_key_type, reason = "a capability hashes by its time")]
                let mut minutes = HashMap::<_, HashMap<u32, u64>>::default();
                move |(input, frontier), output| {
                    input.for_each_stamp(|stamp, batches| {
                        let totals = minutes.entry(stamp.retain_least(output.output_index()).unwrap()).or_default();
                        for batch in batches {
                            Vec::<Event>::drain(batch, ..)
                                .for_each(|event| *totals.entry(event.user).or_default() += u64::from(event.amount));
                        }
                    });
                    for (minute, totals) in
                        minutes.extract_if(|minute, _| !frontier.frontier().less_equal(minute.time()))
                    {
                        output.session(&minute).give_iterator(
                            totals.into_iter().map(|(user, total)| (user, minute.time() * MINUTE, total)),
                        );
                    }
                }
            });
            let totals: timely::dataflow::Stream<_, Vec<(u32, u64, u64)>> = totals;
            (
                input,
                totals.inspect(move |&(user, lower, total)| seen.set(seen.get().with(user, lower, total))).probe().0,
            )
        });
        for index in 0..events {
            let event = event(index);
            if event.time_ms / MINUTE > *input.time() {
                input.advance_to(event.time_ms / MINUTE);
            }
            input.send(event);
            if index % 1024 == 0 {
                worker.step();
            }
        }
        drop(input);
        worker.step_while(|| !probe.done());
        digest.get()
    })
}
