//! Finds the component to which a saved key belongs in the pipeline's present code.

use crate::Family;
use crate::core::{Plan, PlanNode};
use crate::jobs::model::{CallKey, KeyPart};

/// Where a saved key belongs.
#[derive(Default)]
pub(super) struct Placement {
    /// The key with the components' present ids.
    pub key: CallKey,
    /// The component's position in each pipeline, outermost first. Keys in written order have rising positions.
    pub positions: Vec<usize>,
    pub is_initializer: bool,
    pub is_nested: bool,
}

/// Why a saved key belongs to no component.
pub(super) enum Misplaced {
    /// The pipeline declares the id removed.
    Removed,
    /// The reason follows the key in a sentence.
    Unknown(&'static str),
}

const NO_SUCH_ID: &str = "is not in this pipeline; if it was renamed, give the new step `.formerly(..)`, and if it was \
    removed, declare that with `.removed(..)`";
const OTHER_OBJECTS: &str = "has changed between running once and running for each object; give it a new id, and \
    declare the old one `.removed(..)`";
const NOT_NESTED: &str = "belongs to a step that is no longer a nested pipeline; give that step a new id, and declare \
    the old one `.removed(..)`";
pub(super) const NOW_NESTED: &str = "has become a nested pipeline, which would make its calls anew; if that is safe, give \
    it a new id, and declare the old one `.removed(..)`";

/// Returns the step or sink that has this id, or had it.
pub(super) fn node_with_id<'a>(plan: &'a Plan, id: &str) -> Option<&'a PlanNode> {
    plan.nodes[..plan.sink_positions.end].iter().find(|node| {
        *plan.layout.components[node.position].id == *id
            || node.spec.options.resume.former_ids.iter().any(|former| former == id)
    })
}

/// Finds where a saved key belongs.
pub(super) fn place(plan: &Plan, key: &CallKey) -> Result<Placement, Misplaced> {
    let mut placement = Placement::default();
    place_parts(plan, &key.0, &mut placement)?;
    Ok(placement)
}

/// Adds the parts of a key that lie in this plan, or deeper, to the placement.
fn place_parts(plan: &Plan, parts: &[KeyPart], placement: &mut Placement) -> Result<(), Misplaced> {
    let missing = |id: &String| match plan.resumability.removed_ids.contains(id) {
        true => Misplaced::Removed,
        false => Misplaced::Unknown(NO_SUCH_ID),
    };
    let (id, object, inner) = match parts {
        [] => return Ok(()),
        [KeyPart::Id(id), KeyPart::Object(index), inner @ ..] => (id, Some(*index), inner),
        [KeyPart::Id(id), inner @ ..] => (id, None, inner),
        [KeyPart::Object(_), ..] => return Err(Misplaced::Unknown(OTHER_OBJECTS)),
        [KeyPart::Recovery { recovery: name }, inner @ ..] => {
            let mut recoveries = plan.hooks.recovery_pipelines().map(|recovery| recovery.plan()).enumerate();
            let (index, recovery) =
                recoveries.find(|(_, plan)| *plan.layout.name == **name).ok_or_else(|| missing(name))?;
            placement.key = placement.key.of_recovery(name);
            placement.positions.push(plan.nodes.len() + index);
            return place_parts(recovery, inner, placement);
        }
    };
    let node = node_with_id(plan, id).ok_or_else(|| missing(id))?;
    if node.kind.is_some() != object.is_some() {
        return Err(Misplaced::Unknown(OTHER_OBJECTS));
    }
    placement.key = placement.key.of_call(&plan.layout.components[node.position].id, object);
    placement.positions.push(node.position);
    placement.is_initializer = node.spec.signature.family == Family::Initializer;
    placement.is_nested = node.spec.nested_pipeline().is_some();
    match node.spec.nested_pipeline() {
        Some(nested) => place_parts(nested.plan(), inner, placement),
        None if inner.is_empty() => Ok(()),
        None => Err(Misplaced::Unknown(NOT_NESTED)),
    }
}
