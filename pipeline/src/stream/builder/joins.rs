//! Adds the joins whose two sides have types of their own.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::segments::Segments;
use super::task::Task;
use crate::Location;
use crate::core::lock;
use crate::stream::graph::{JoinKind, JoinSpec, TaskRole, TaskSpec, second_side_names};
use crate::stream::model::{Key, Segment};
use crate::stream::operators::{Inbox, IntervalJoin, JoinSetup, JoinSide, JoinStage, LookupJoin, Sided, TaskFunction};

impl<T: Segment> Segments<T> {
    /// Adds a task that merges each segment with the newest of the `records` that has the same key.
    ///
    /// The inputs that lead to `records` are read first: a finite one to its end, and a live one until it has caught
    /// up. The task's grouping, windows and flow conditions see the merged segments.
    ///
    /// ```
    /// use pipeline::stream::{LookupJoin, Workflow, plugin};
    ///
    /// type Order = (u32, u64); // customer, cents
    /// type Customer = (u32, String); // id, name
    ///
    /// let flow = Workflow::new("orders");
    /// let orders = flow.input("orders", plugin::from_iter([(7, 250)]));
    /// let customers = flow.input("customers", plugin::from_iter([(7, "Ann".to_owned())]));
    /// let by_customer = LookupJoin::new(
    ///     |order: &Order| Some(order.0),
    ///     |customer: &Customer| Some(customer.0),
    ///     |order, customer| (customer.1.clone(), order.1),
    /// );
    /// orders.lookup_join("named", &customers, by_customer).output("out", plugin::to_stdout());
    /// flow.check()?;
    /// # Ok::<(), pipeline::Error>(())
    /// ```
    #[track_caller]
    pub fn lookup_join<R, K, O>(&self, name: &str, records: &Segments<R>, join: LookupJoin<T, R, K, O>) -> Task<O>
    where
        R: Segment + DeserializeOwned,
        K: Key,
        O: Segment,
    {
        self.two_sided_join(name, records, JoinKind::Lookup, |inbox, setup| join.start(inbox, as_sent, setup))
    }

    /// Adds a task that pairs each segment with every one of the `others` that has the same key and is near it in event
    /// time. These segments are the join's first side, and the others its second.
    ///
    /// The task's grouping, windows and flow conditions see the merged pairs.
    ///
    /// ```
    /// use pipeline::stream::{IntervalJoin, Workflow, plugin};
    ///
    /// type Event = (char, u64); // ad, second
    ///
    /// let flow = Workflow::new("ads");
    /// let views = flow.input("views", plugin::from_iter([('a', 10), ('b', 12)]));
    /// let clicks = flow.input("clicks", plugin::from_iter([('a', 14)]));
    /// let side = (|event: &Event| Some(event.0), |event: &Event| event.1);
    /// let soon = IntervalJoin::new(side, side, 60, |view, click| (view.0, click.1 - view.1));
    /// views.interval_join("clicked", &clicks, soon.before(0).drop_unmatched()).output("out", plugin::to_stdout());
    /// flow.check()?;
    /// # Ok::<(), pipeline::Error>(())
    /// ```
    #[track_caller]
    pub fn interval_join<B, K, O>(&self, name: &str, others: &Segments<B>, join: IntervalJoin<T, B, K, O>) -> Task<O>
    where
        T: DeserializeOwned,
        B: Segment + DeserializeOwned,
        K: Key,
        O: Segment,
    {
        let kind = JoinKind::Interval(join.span);
        self.two_sided_join(name, others, kind, |inbox, setup| join.start(inbox, as_sent, setup))
    }

    /// Adds a task whose segments are the results of a join. The join has an inbox of its own, for both its sides.
    #[track_caller]
    fn two_sided_join<B: Segment, O: Segment>(
        &self,
        name: &str,
        second: &Segments<B>,
        kind: JoinKind,
        start: impl FnOnce(Inbox<Sided<T, B>>, JoinSetup) -> Box<dyn JoinStage<O>> + Send + 'static,
    ) -> Task<O> {
        let mut join_inlet = None;
        let task = Task::new(&self.workflow, TaskSpec::new(name, TaskRole::Function), TaskFunction::IDENTITY);
        let task = task.change(|_, parts| {
            let (inlet, inbox) = parts.inlet.of_other_type();
            join_inlet = Some(Arc::new(inlet));
            parts.join_stage = Some(Box::new(move |_, setup| start(inbox, setup)));
        });
        let Some(inlet) = join_inlet else { return task };

        self.converted(|segment, _| Sided::First(segment)).connect_to(&inlet);
        let first_links = lock(&self.workflow).graph.links.len();
        if Arc::ptr_eq(&self.workflow, &second.workflow) {
            second.converted(|segment, _| Sided::Second(segment)).connect_to(&inlet);
        } else {
            lock(&self.workflow).graph.add_mistake(Location::caller(), "these segments are another workflow's");
        }
        let graph = &mut lock(&self.workflow).graph;
        for link in &mut graph.links[first_links..] {
            link.side = JoinSide::Second;
        }
        let second_side = second_side_names(graph, task.index);
        graph.tasks[task.index].join = Some(JoinSpec::two_sided(kind, "a key", &second_side));
        task
    }
}

/// Leaves a segment as it is, since the edges into a typed join have already wrapped it.
fn as_sent<A, B>(segment: Sided<A, B>, _: JoinSide) -> Sided<A, B> {
    segment
}
