//! Several aggregations in one window of a workflow file, which fire an object.
//!
//! The file chooses the members, so their types are erased, and each member's state is boxed. A checkpoint holds each
//! state as bytes. Only the member knows their type, so they are decoded when the member first uses them.

use std::any::Any;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use crate::Error;
use crate::records::{Object, Text, Value};
use crate::stream::operators::aggregation::{
    Aggregation, ArrivalCounter, Member, MemberOperands, OperandColumn, Operands,
};

/// The state of a member, with its type erased.
pub(super) enum MemberState {
    Decoded(Box<dyn DynState>),
    /// The state as a checkpoint held it.
    Saved(Box<ByteBuf>),
}

/// A state that can be saved without knowing its type.
pub(super) trait DynState: Any + Send {
    fn encode(&self) -> Result<Vec<u8>, rmp_serde::encode::Error>;
}

impl<S: Serialize + Any + Send> DynState for S {
    fn encode(&self) -> Result<Vec<u8>, rmp_serde::encode::Error> {
        rmp_serde::to_vec_named(self)
    }
}

const OWN_STATE: &str = "each member is given only the states that it made";

impl MemberState {
    fn new(state: impl DynState) -> Self {
        Self::Decoded(Box::new(state))
    }

    /// Passes the state to a function. A saved state is decoded for that call alone.
    #[inline]
    fn read<S: DeserializeOwned + Any, R>(&self, read: impl FnOnce(&S) -> R) -> Result<R, String> {
        match self {
            Self::Decoded(state) => Ok(read((&**state as &dyn Any).downcast_ref().expect(OWN_STATE))),
            Self::Saved(bytes) => Ok(read(&decode(bytes)?)),
        }
    }

    /// Returns the state for changing. A saved state is decoded for good.
    #[inline]
    fn get_mut<S: DynState + DeserializeOwned>(&mut self) -> Result<&mut S, String> {
        match self {
            Self::Decoded(state) => Ok((&mut **state as &mut dyn Any).downcast_mut().expect(OWN_STATE)),
            Self::Saved(bytes) => {
                *self = Self::new(decode::<S>(bytes)?);
                self.get_mut()
            }
        }
    }

    fn into_inner<S: DeserializeOwned + Any>(self) -> Result<S, String> {
        match self {
            Self::Decoded(state) => Ok(*(state as Box<dyn Any>).downcast().expect(OWN_STATE)),
            Self::Saved(bytes) => decode(&bytes),
        }
    }
}

fn decode<S: DeserializeOwned>(bytes: &[u8]) -> Result<S, String> {
    rmp_serde::from_slice(bytes).map_err(|error| format!("its saved state does not fit its type: {error}"))
}

impl Serialize for MemberState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Decoded(state) => serializer.serialize_bytes(&(**state).encode().map_err(serde::ser::Error::custom)?),
            Self::Saved(bytes) => serializer.serialize_bytes(bytes),
        }
    }
}

impl<'de> Deserialize<'de> for MemberState {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::Saved(Box::new(ByteBuf::deserialize(deserializer)?)))
    }
}

/// A [`Member`] with its types erased. The methods are those of [`Aggregation`] and [`Member`].
pub(super) trait DynMember: Send {
    fn start(&self) -> MemberState;
    fn takes(&self, segment: &Value) -> Result<bool, String>;
    fn check(&self, state: &MemberState, segment: &Value) -> Result<(), String>;
    fn add(&self, state: &mut MemberState, segment: &Value) -> Result<(), Error>;
    fn can_merge(&self) -> bool;
    fn merge(&self, earlier: &mut MemberState, later: MemberState) -> Result<(), Error>;
    fn copy_state(&self, state: &MemberState) -> Option<MemberState>;
    fn set_arrival_counter(&mut self, arrivals: &ArrivalCounter);
    fn operands(&self, segments: &[Option<&Value>]) -> Option<Operands<MemberState>>;
    fn value(&self, state: &MemberState) -> Result<Value, String>;
}

/// Erases the types of a member.
pub(super) fn erase(member: impl Member<Value, Value: Into<Value>>) -> Box<dyn DynMember> {
    Box::new(Erased(member))
}

/// A member or its operands, for states whose type is erased. The wrapper keeps its methods apart from those of the
/// same names in what it wraps.
struct Erased<M>(M);

impl<M: Member<Value, Value: Into<Value>>> DynMember for Erased<M> {
    fn start(&self) -> MemberState {
        MemberState::new(self.0.start())
    }

    fn takes(&self, segment: &Value) -> Result<bool, String> {
        self.0.takes(segment)
    }

    fn check(&self, state: &MemberState, segment: &Value) -> Result<(), String> {
        if !M::CHECKS_STATE {
            return Ok(());
        }
        // A state that cannot be decoded is no fault of the segment. `add` fails the run for it.
        state.read(|state| self.0.check(state, segment)).unwrap_or(Ok(()))
    }

    fn add(&self, state: &mut MemberState, segment: &Value) -> Result<(), Error> {
        self.0.add(state.get_mut()?, segment)
    }

    fn can_merge(&self) -> bool {
        self.0.can_merge()
    }

    fn merge(&self, earlier: &mut MemberState, later: MemberState) -> Result<(), Error> {
        self.0.merge(earlier.get_mut()?, later.into_inner()?)
    }

    fn copy_state(&self, state: &MemberState) -> Option<MemberState> {
        match state {
            MemberState::Saved(bytes) => self.0.copy_state(&self.0.start()).map(|_| MemberState::Saved(bytes.clone())),
            decoded => decoded.read(|state| self.0.copy_state(state)).ok()?.map(MemberState::new),
        }
    }

    fn set_arrival_counter(&mut self, arrivals: &ArrivalCounter) {
        self.0.set_arrival_counter(arrivals);
    }

    fn operands(&self, segments: &[Option<&Value>]) -> Option<Operands<MemberState>> {
        let Operands { readings, column, .. } = self.0.operands(segments)?;
        // Each state is in a box of its own, which has to be allocated, fetched and freed.
        Some(Operands { readings, column: Box::new(Erased(column)), is_slow_to_add: true })
    }

    fn value(&self, state: &MemberState) -> Result<Value, String> {
        state.read(|state| self.0.value(state).into())
    }
}

impl<S: DynState + DeserializeOwned> OperandColumn<MemberState> for Erased<Box<dyn OperandColumn<S>>> {
    fn start(&self) -> MemberState {
        MemberState::new(self.0.start())
    }

    fn accepts(&self, state: &MemberState) -> bool {
        state.read(|state| self.0.accepts(state)) == Ok(true)
    }

    fn add(&self, state: &mut MemberState, index: usize) {
        self.0.add(state.get_mut().expect("an accepted state can be decoded"), index);
    }
}

impl OperandColumn<Box<[MemberState]>> for Vec<Box<dyn OperandColumn<MemberState>>> {
    fn start(&self) -> Box<[MemberState]> {
        self.iter().map(|column| column.start()).collect()
    }

    fn accepts(&self, states: &Box<[MemberState]>) -> bool {
        self.iter().zip(states).all(|(column, state)| column.accepts(state))
    }

    fn add(&self, states: &mut Box<[MemberState]>, index: usize) {
        for (column, state) in self.iter().zip(states) {
            column.add(state, index);
        }
    }
}

/// A member with the field that it fires.
struct Field {
    name: Text,
    /// The place of the field in the fired object.
    position: usize,
    member: Box<dyn DynMember>,
}

impl Field {
    /// Says which member a problem comes from.
    #[cold]
    fn blame(&self, problem: impl std::fmt::Display) -> String {
        format!("aggregation `{}`: {problem}", self.name)
    }
}

/// An aggregation that fires an object with one field for each of its members.
pub(super) struct Members {
    /// The fields in the order of their names. The states are in this order too, so that they still belong to the right
    /// members after the file has reordered those.
    fields: Vec<Field>,
}

impl Members {
    /// Takes the members in the order of their fields, whose names must be distinct.
    pub fn new(members: Vec<(&str, Box<dyn DynMember>)>) -> Self {
        let field = |(position, (name, member)): (usize, (&str, _))| Field { name: name.into(), position, member };
        let mut fields: Vec<_> = members.into_iter().enumerate().map(field).collect();
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        Self { fields }
    }
}

impl Aggregation<Value> for Members {
    type State = Box<[MemberState]>;
    type Output = Value;

    /// The loader describes the members in the saved shape, so this name is not saved.
    fn name(&self) -> String {
        "several aggregations".into()
    }

    fn start(&self) -> Self::State {
        self.fields.iter().map(|field| field.member.start()).collect()
    }

    /// Asks every member, since a later one may reject what an earlier one takes.
    fn takes(&self, segment: &Value) -> Result<bool, String> {
        let mut is_taken = false;
        for field in &self.fields {
            is_taken |= field.member.takes(segment).map_err(|reason| field.blame(reason))?;
        }
        Ok(is_taken)
    }

    const CHECKS_STATE: bool = true;

    fn check(&self, states: &Self::State, segment: &Value) -> Result<(), String> {
        for (field, state) in self.fields.iter().zip(states) {
            field.member.check(state, segment).map_err(|reason| field.blame(reason))?;
        }
        Ok(())
    }

    fn add(&self, states: &mut Self::State, segment: &Value) -> Result<(), Error> {
        self.check(states, segment)?;
        for (field, state) in self.fields.iter().zip(states) {
            field.member.add(state, segment).map_err(|error| field.blame(error))?;
        }
        Ok(())
    }

    fn can_merge(&self) -> bool {
        self.fields.iter().all(|field| field.member.can_merge())
    }

    fn merge(&self, earlier: &mut Self::State, later: Self::State) -> Result<(), Error> {
        for ((field, earlier), later) in self.fields.iter().zip(earlier).zip(later) {
            field.member.merge(earlier, later).map_err(|error| field.blame(error))?;
        }
        Ok(())
    }

    fn copy_state(&self, states: &Self::State) -> Option<Self::State> {
        self.fields.iter().zip(states).map(|(field, state)| field.member.copy_state(state)).collect()
    }

    fn set_arrival_counter(&mut self, arrivals: &ArrivalCounter) {
        for field in &mut self.fields {
            field.member.set_arrival_counter(arrivals);
        }
    }

    fn operands(&self, segments: &[Option<&Value>]) -> Option<Operands<Self::State>> {
        let mut all = MemberOperands::new(segments.len());
        let mut columns = Vec::new();
        for field in &self.fields {
            columns.push(all.merge(field.member.operands(segments)?));
        }
        Some(all.finish(columns))
    }

    /// Panics, which fails the run, if a registered aggregation's state has changed its type since it was saved. This
    /// method cannot return an error, and any value would be wrong.
    fn output(&self, states: &Self::State) -> Value {
        let mut entries = vec![(Text::default(), Value::Null); self.fields.len()];
        for (field, state) in self.fields.iter().zip(states) {
            let value = field.member.value(state).unwrap_or_else(|problem| panic!("{}", field.blame(problem)));
            entries[field.position] = (field.name.clone(), value);
        }
        Object::from_distinct(entries).into()
    }
}
