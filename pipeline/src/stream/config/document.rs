//! A workflow file's values, and the lines that they are on.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use toml::Spanned;
use toml::de::DeValue;

use crate::records::{Object, Text, Value, parse_duration};
use crate::stream::model::Distance;
use crate::stream::model::limits::{FILE_BYTES, FILE_NESTING};
use crate::{Location, Mistake};

pub(super) struct Document {
    file: &'static str,
    value: Value,
    spot: Spot,
}

/// Where a value and its parts are. A key's is where the key is.
#[derive(Default)]
pub(super) struct Spot {
    line: usize,
    key: Text,
    parts: Vec<Spot>,
}

/// A value, which knows its place. What is missing is null, at the place of what lacks it.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    file: &'static str,
    pub value: &'a Value,
    spot: &'a Spot,
}

/// A problem at a byte of the text.
type Flaw = (usize, String);

impl Document {
    pub fn read(path: &Path) -> Result<Self, Vec<Mistake>> {
        let file = Location::start_of(path).file;
        let mistake =
            |line: usize, problem: String| Mistake::in_workflow(Location { file, line: line as u32 }, problem);
        let text = text_of(path).map_err(|problem| vec![mistake(1, problem)])?;
        let lines = Lines { text: &text, breaks: text.match_indices('\n').map(|(at, _)| at).collect() };
        let is_json =
            text.trim_start().starts_with('{') || path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
        let parsed = if is_json { lines.json() } else { lines.toml() };
        let (value, spot) = parsed
            .map_err(|flaws| Vec::from_iter(flaws.into_iter().map(|(at, problem)| mistake(lines.of(at), problem))))?;
        Ok(Self { file, value, spot })
    }

    pub fn root(&self) -> Node<'_> {
        Node { file: self.file, value: &self.value, spot: &self.spot }
    }
}

fn text_of(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    let read = crate::records::file::open(path).and_then(|file| {
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        decoder.utf8_passthru(true).strip_bom(true).build(file).take(FILE_BYTES + 1).read_to_string(&mut text)
    });
    match read.map_err(|error| format!("it cannot be read: {error}"))? as u64 {
        ..=FILE_BYTES => Ok(text),
        _ => Err(format!("it is over the limit of {FILE_BYTES} bytes")),
    }
}

struct Lines<'a> {
    text: &'a str,
    breaks: Vec<usize>,
}

fn too_deep(at: usize) -> Flaw {
    (at, format!("it nests deeper than the limit of {FILE_NESTING}"))
}

impl Lines<'_> {
    fn of(&self, byte: usize) -> usize {
        self.breaks.partition_point(|&at| at < byte) + 1
    }

    fn array(&self, at: usize, parts: Vec<(Value, Spot)>) -> (Value, Spot) {
        let (values, parts): (Vec<_>, _) = parts.into_iter().unzip();
        (values.into(), Spot { line: self.of(at), key: Text::default(), parts })
    }

    fn table(&self, at: usize, parts: Vec<(Value, Spot)>) -> (Value, Spot) {
        let (entries, parts): (Vec<_>, _) =
            parts.into_iter().map(|(value, spot)| ((spot.key.clone(), value), spot)).unzip();
        (Object::from_iter(entries).into(), Spot { line: self.of(at), key: Text::default(), parts })
    }

    fn toml(&self) -> Result<(Value, Spot), Vec<Flaw>> {
        let (root, errors) = toml::de::DeTable::parse_recoverable(self.text);
        let mut flaws = Vec::from_iter(
            errors.iter().map(|error| (error.span().map_or(0, |span| span.start), error.message().to_owned())),
        );
        flaws.sort();
        flaws.dedup_by_key(|(at, _)| self.of(*at));
        if !flaws.is_empty() {
            return Err(flaws);
        }
        self.of_toml(&Spanned::new(0..0, DeValue::Table(root.into_inner())), 0).map_err(|flaw| vec![flaw])
    }

    fn of_toml(&self, value: &Spanned<DeValue<'_>>, depth: usize) -> Result<(Value, Spot), Flaw> {
        let at = value.span().start;
        let plain = match value.get_ref() {
            _ if depth > FILE_NESTING => return Err(too_deep(at)),
            DeValue::Array(items) => {
                return Ok(
                    self.array(at, items.iter().map(|item| self.of_toml(item, depth + 1)).collect::<Result<_, _>>()?)
                );
            }
            DeValue::Table(table) => {
                let parts = table.iter().map(|(key, value)| {
                    let (value, spot) = self.of_toml(value, depth + 1)?;
                    Ok((value, Spot { line: self.of(key.span().start), key: key.get_ref().as_ref().into(), ..spot }))
                });
                return Ok(self.table(at, parts.collect::<Result<_, Flaw>>()?));
            }
            DeValue::String(text) => Some((**text).into()),
            DeValue::Integer(integer) => i64::from_str_radix(integer.as_str(), integer.radix()).ok().map(Value::from),
            DeValue::Float(float) => {
                float.as_str().parse().ok().filter(|float: &f64| float.is_finite()).map(Value::from)
            }
            DeValue::Boolean(flag) => Some((*flag).into()),
            DeValue::Datetime(time) => Some(time.to_string().into()),
        };
        Ok((
            plain.ok_or((at, "this number is out of range".to_owned()))?,
            Spot { line: self.of(at), ..Spot::default() },
        ))
    }

    fn json(&self) -> Result<(Value, Spot), Vec<Flaw>> {
        let root = serde_json::from_str(self.text).map_err(|error| {
            let line_start = error.line().checked_sub(2).and_then(|line| self.breaks.get(line)).map_or(0, |at| at + 1);
            (line_start, format!("not valid JSON: {error}"))
        });
        root.and_then(|root| self.of_json(root, 0)).map_err(|flaw| vec![flaw])
    }

    fn of_json(&self, raw: &RawValue, depth: usize) -> Result<(Value, Spot), Flaw> {
        let (json, at) = (raw.get(), raw.get().as_ptr().addr() - self.text.as_ptr().addr());
        let flaw = |error: serde_json::Error| (at, format!("not valid JSON: {error}"));
        match json.as_bytes().first() {
            _ if depth > FILE_NESTING => Err(too_deep(at)),
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(json).map_err(flaw)?;
                Ok(self
                    .array(at, items.into_iter().map(|item| self.of_json(item, depth + 1)).collect::<Result<_, _>>()?))
            }
            Some(b'{') => {
                let Entries(entries) = serde_json::from_str(json).map_err(flaw)?;
                let mut keys = foldhash::HashSet::default();
                let parts = entries.into_iter().map(|(key, raw)| {
                    let (value, spot) = self.of_json(raw, depth + 1)?;
                    let at = raw.get().as_ptr().addr() - self.text.as_ptr().addr();
                    if keys.insert(key.clone()) {
                        Ok((value, Spot { key, ..spot }))
                    } else {
                        Err((at, format!("`{key}` is given twice")))
                    }
                });
                Ok(self.table(at, parts.collect::<Result<_, _>>()?))
            }
            _ => Ok((serde_json::from_str(json).map_err(flaw)?, Spot { line: self.of(at), ..Spot::default() })),
        }
    }
}

/// An object's entries as they are written.
struct Entries<'a>(Vec<(Text, &'a RawValue)>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Self)
    }
}

/// The getters give `None` for the wrong type too. The table of keys reports that.
impl<'a> Node<'a> {
    pub fn location(self) -> Location {
        Location { file: self.file, line: self.spot.line as u32 }
    }

    pub fn mistake(self, problem: impl Into<String>) -> Mistake {
        Mistake::in_workflow(self.location(), problem)
    }

    pub fn get(self, key: &str) -> Self {
        let spot = self.spot.parts.iter().find(|part| part.key == key).unwrap_or(self.spot);
        Self { value: &self.value[key], spot, ..self }
    }

    pub fn has(self, key: &str) -> bool {
        !self.value[key].is_null()
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.value.as_array().unwrap_or_default().iter().zip(&self.spot.parts).map(move |(value, spot)| Self {
            value,
            spot,
            ..self
        })
    }

    pub fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        let entries = self.value.as_object().into_iter().flat_map(Object::iter).zip(&self.spot.parts);
        entries.map(move |((key, value), spot)| (key, Self { value, spot, ..self }))
    }

    pub fn text(self) -> Option<&'a str> {
        self.value.as_str()
    }

    /// One, or a list.
    pub fn texts(self) -> Option<Vec<String>> {
        self.text().map(|text| vec![text.into()]).or_else(|| self.value.to().ok())
    }

    pub fn flag(self) -> bool {
        *self.value == Value::Bool(true)
    }

    pub fn whole<T: TryFrom<i128>>(self) -> Option<T> {
        self.value.as_number()?.as_i128()?.try_into().ok()
    }

    /// A plain number is milliseconds.
    pub fn duration(self) -> Option<Duration> {
        self.whole().map(Duration::from_millis).or_else(|| parse_duration(self.text()?).ok())
    }

    pub fn distance(self) -> Option<Distance> {
        self.value.as_number().map(Distance::from).or_else(|| self.duration().map(Distance::from))
    }
}
