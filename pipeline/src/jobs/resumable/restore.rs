//! Gives a run the results, decisions and objects that earlier attempts have saved.

use serde_json::value::RawValue;

use super::codec::Codec;
use super::placement::node_with_id;
use super::record::{object_count, promises_result, unrecordable};
use super::recorder::{RunRecorder, halting_error};
use crate::core::{AnyValue, ComponentOrigin, Frame, ObjectSet, Run};
use crate::jobs::model::{Checkpoint, SavedObjects, SavedResults, StepStatus};
use crate::{Call, Error, Status, Strategy};

impl RunRecorder {
    /// Checks that the call's index stands for the object that it was recorded for, as far as their number tells.
    pub(super) fn check_objects(&self, call: &Call<'_>, saved: &Checkpoint) -> Result<(), String> {
        let count = object_count(call);
        if saved.object_count != count && saved.holds_progress() && saved.object_count > 0 {
            return Err(format!("was one of {} calls, but the run now has {count} such objects", saved.object_count));
        }
        Ok(())
    }

    /// Puts a finished call's status and results into its cell. The error says why they do not fit the code.
    pub(super) fn restore(&self, call: &Call<'_>, saved: &Checkpoint) -> Result<(), String> {
        let cell = call.cell();
        if call.node.spec.origin == ComponentOrigin::Switch {
            cell.adopt(&mut restored_arm(call, &saved.arm)?);
        } else if cell.stored_item(0).is_none() {
            restore_results(call, saved)?;
        }
        if let Some(error) = &saved.error {
            cell.set_error(error.clone().into());
        }
        cell.set_status(match saved.status {
            StepStatus::Skipped => Status::Skipped,
            StepStatus::Recovered => Status::Recovered,
            StepStatus::Discarded => Status::Failed,
            _ => Status::Done,
        });
        Ok(())
    }

    /// Gives a call's undo what the call has returned, if that was saved apart from its results.
    pub(super) fn restore_returned(&self, call: &Call<'_>, saved: &Checkpoint) -> Result<(), String> {
        if let (Some(returned @ [_, ..]), Some(codec)) = (saved.returned.as_deref(), Codec::of_results(call.node)) {
            call.cell().keep_returned(codec.decode(returned).map_err(no_longer_fits)?);
        }
        Ok(())
    }

    /// Returns the objects of a kind that an earlier attempt has saved, or else saves those that were `picked`. Only
    /// the objects that a closure makes are saved, since the closure could make them in another order the next time.
    pub(super) fn restore_or_record_objects(
        &self,
        run: &Run,
        kind: usize,
        picked: Vec<Box<dyn ObjectSet>>,
    ) -> Result<Vec<Box<dyn ObjectSet>>, Error> {
        let (plan, frame) = (run.plan(), run.output.frame());
        let ty = plan.layout.object_types[kind];
        let is_made = plan.indexers.iter().any(|indexer| indexer.object == ty && indexer.makes_objects);
        let codec = plan.nodes.iter().filter(|node| node.kind == Some(kind)).find_map(Codec::of_object);
        let Some(codec) = codec.filter(|_| is_made && !picked.is_empty()) else { return Ok(picked) };

        let nodes = plan.nodes[..plan.sink_positions.end].iter().filter(|node| node.kind == Some(kind));
        let components: Vec<_> = nodes.map(|node| plan.layout.components[node.position].id.to_string()).collect();
        let takes_them = |id: &String| node_with_id(plan, id).is_some_and(|node| node.kind == Some(kind));
        let checkpoint = self.journal.checkpoint(&self.key).unwrap_or_default();
        if let Some(at) = checkpoint.picked.iter().position(|saved| saved.components.iter().any(takes_them)) {
            let saved = &checkpoint.picked[at];
            let new_ids: Vec<_> = components.into_iter().filter(|id| !saved.components.contains(id)).collect();
            if !new_ids.is_empty() {
                self.journal.note(&self.key, |run| run.picked[at].components.extend(new_ids));
            }
            return self.restore_objects(codec, &ty.to_string(), &saved.objects);
        }
        let objects = picked.iter().flat_map(|set| (0..set.len()).filter_map(|index| set.get(index, frame)));
        let saved = codec.encode(&objects.collect::<Vec<_>>()).map(|objects| SavedObjects { components, objects });
        let recorded = saved.and_then(|saved| self.journal.decide(&self.key, |run| run.picked.push(saved)));
        match recorded {
            Ok(_) => Ok(picked),
            Err(error) => Err(Error::permanent(format!("the indexer of `{ty}` failed: {}", unrecordable(error)))),
        }
    }

    fn restore_objects(
        &self,
        codec: &Codec,
        name: &str,
        saved: &[Box<RawValue>],
    ) -> Result<Vec<Box<dyn ObjectSet>>, Error> {
        match codec.decode(saved) {
            Ok(objects) => Ok(vec![Box::new(RestoredObjects(objects))]),
            Err(error) => {
                self.journal.stuck.get_or_init(|| format!("the saved indexer of `{name}` {}", no_longer_fits(error)));
                Err(halting_error())
            }
        }
    }
}

fn no_longer_fits(error: impl ToString) -> String {
    format!("no longer fits its type: {}", error.to_string())
}

fn restore_results(call: &Call<'_>, saved: &Checkpoint) -> Result<(), String> {
    let made_none = matches!(saved.results, SavedResults::NotApplicable | SavedResults::Absent);
    if saved.status == StepStatus::Done && saved.strategy != Strategy::Skip && made_none && promises_result(call) {
        return Err(format!("made no result, but now returns `{}`", call.node.spec.returns.value));
    }
    if let (items @ [_, ..], Some(codec)) = (saved.results.items(), Codec::of_results(call.node)) {
        call.cell().adopt(&mut *codec.decode_value(items).map_err(no_longer_fits)?);
    }
    Ok(())
}

/// Returns the number of the arm that now has the components with these ids, or `None` if no arm is to run.
fn restored_arm(call: &Call<'_>, ids: &[String]) -> Result<Option<usize>, String> {
    let (plan, layout) = (call.run.plan(), &call.frame().layout);
    let nodes = ids.iter().filter_map(|id| node_with_id(plan, id));
    let mut arms = nodes.filter_map(|node| layout.arm_of(&layout.components[node.position], call.node.position));
    let is_gone = |id: &String| plan.resumability.removed_ids.contains(id) || node_with_id(plan, id).is_some();
    match arms.next() {
        Some(arm) if arms.all(|other| other == arm) => Ok(Some(arm)),
        None if ids.iter().all(is_gone) => Ok(None),
        _ => Err(format!("chose the arm with `{}`, and no single arm has that now", ids.join("`, `"))),
    }
}

/// Objects that an earlier attempt has saved.
struct RestoredObjects(Vec<Box<AnyValue>>);

impl ObjectSet for RestoredObjects {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn get<'a>(&'a self, index: usize, _: &'a Frame) -> Option<&'a AnyValue> {
        Some(&**self.0.get(index)?)
    }
}
