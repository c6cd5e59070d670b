//! Parses a workflow file into values that know the lines that they are on.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use toml::Spanned;
use toml::de::DeValue;

use crate::records::{Object, Period, Text, Value, parse_duration};
use crate::stream::model::Distance;
use crate::stream::model::limits::{FILE_BYTES, FILE_NESTING};
use crate::{Location, Mistake};

/// A parsed workflow file.
pub(super) struct WorkflowDocument {
    file: &'static str,
    value: Value,
    source_map: SourceMap,
}

/// The line of a value, and those of its items or entries. In TOML, an entry has the line of its key.
#[derive(Default)]
pub(super) struct SourceMap {
    line: usize,
    /// The value's key, if it is an entry of a table.
    key: Text,
    parts: Vec<SourceMap>,
}

/// A value in the file, with its line. A missing value is null, and has the line of the table that lacks it.
///
/// The getters return `None` for a value of the wrong type too, which [`keys`](super::keys) reports.
#[derive(Clone, Copy)]
pub(super) struct ConfigNode<'a> {
    file: &'static str,
    pub value: &'a Value,
    source_map: &'a SourceMap,
}

/// A byte offset in the text, and what is wrong there.
type DocumentError = (usize, String);

impl WorkflowDocument {
    /// Reads and parses the file. It is JSON if its extension or its first character says so, and otherwise TOML.
    pub fn read(path: &Path) -> Result<Self, Vec<Mistake>> {
        let file = Location::start_of(path).file;
        let mistake =
            |line: usize, problem: String| Mistake::in_workflow(Location { file, line: line as u32 }, problem);
        let text = read_text(path).map_err(|problem| vec![mistake(1, problem)])?;
        let parser =
            DocumentParser { text: &text, line_breaks: text.match_indices('\n').map(|(offset, _)| offset).collect() };
        let is_json =
            text.trim_start().starts_with('{') || path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
        let parsed = if is_json { parser.parse_json() } else { parser.parse_toml() };
        match parsed {
            Ok((value, source_map)) => Ok(Self { file, value, source_map }),
            Err(errors) => {
                Err(errors.into_iter().map(|(offset, problem)| mistake(parser.line_of(offset), problem)).collect())
            }
        }
    }

    pub fn root(&self) -> ConfigNode<'_> {
        ConfigNode { file: self.file, value: &self.value, source_map: &self.source_map }
    }
}

/// Reads a file of at most [`FILE_BYTES`], in UTF-8 or the encoding that its byte order mark names.
fn read_text(path: &Path) -> Result<String, String> {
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

/// Converts the text of a file to a value and its [`SourceMap`].
struct DocumentParser<'a> {
    text: &'a str,
    /// The offset of each line feed.
    line_breaks: Vec<usize>,
}

fn too_deep(offset: usize) -> DocumentError {
    (offset, format!("it nests deeper than the limit of {FILE_NESTING}"))
}

impl DocumentParser<'_> {
    /// Returns the line that a byte is on, counting from 1.
    fn line_of(&self, byte: usize) -> usize {
        self.line_breaks.partition_point(|&offset| offset < byte) + 1
    }

    /// Returns where a JSON value starts in the text, from which it is borrowed.
    fn offset_of(&self, raw: &RawValue) -> usize {
        raw.get().as_ptr().addr() - self.text.as_ptr().addr()
    }

    /// Builds an array and its source map from its converted items. `offset` is where it starts in the text.
    fn array(&self, offset: usize, parts: Vec<(Value, SourceMap)>) -> (Value, SourceMap) {
        let (values, parts): (Vec<_>, _) = parts.into_iter().unzip();
        (values.into(), SourceMap { line: self.line_of(offset), key: Text::default(), parts })
    }

    /// Builds a table and its source map from its converted entries, whose source maps hold their keys.
    fn table(&self, offset: usize, parts: Vec<(Value, SourceMap)>) -> (Value, SourceMap) {
        let (entries, parts): (Vec<_>, _) =
            parts.into_iter().map(|(value, source_map)| ((source_map.key.clone(), value), source_map)).unzip();
        (Object::from_iter(entries).into(), SourceMap { line: self.line_of(offset), key: Text::default(), parts })
    }

    /// Parses TOML, and reports at most one syntax error for each line.
    fn parse_toml(&self) -> Result<(Value, SourceMap), Vec<DocumentError>> {
        let (root, errors) = toml::de::DeTable::parse_recoverable(self.text);
        let mut syntax_errors: Vec<DocumentError> = errors
            .iter()
            .map(|error| (error.span().map_or(0, |span| span.start), error.message().to_owned()))
            .collect();
        syntax_errors.sort();
        syntax_errors.dedup_by_key(|(offset, _)| self.line_of(*offset));
        if !syntax_errors.is_empty() {
            return Err(syntax_errors);
        }
        self.convert_toml(&Spanned::new(0..0, DeValue::Table(root.into_inner())), 0)
            .map_err(|syntax_error| vec![syntax_error])
    }

    /// Converts a TOML value that is nested `depth` levels deep, and records the lines of all that is in it.
    fn convert_toml(&self, value: &Spanned<DeValue<'_>>, depth: usize) -> Result<(Value, SourceMap), DocumentError> {
        let offset = value.span().start;
        let scalar = match value.get_ref() {
            _ if depth > FILE_NESTING => return Err(too_deep(offset)),
            DeValue::Array(items) => {
                return Ok(self.array(
                    offset,
                    items.iter().map(|item| self.convert_toml(item, depth + 1)).collect::<Result<_, _>>()?,
                ));
            }
            DeValue::Table(table) => {
                let parts = table.iter().map(|(key, value)| {
                    let (value, source_map) = self.convert_toml(value, depth + 1)?;
                    Ok((
                        value,
                        SourceMap {
                            line: self.line_of(key.span().start),
                            key: key.get_ref().as_ref().into(),
                            ..source_map
                        },
                    ))
                });
                return Ok(self.table(offset, parts.collect::<Result<_, DocumentError>>()?));
            }
            DeValue::String(text) => Some((**text).into()),
            DeValue::Integer(integer) => i64::from_str_radix(integer.as_str(), integer.radix()).ok().map(Value::from),
            DeValue::Float(float) => {
                float.as_str().parse().ok().filter(|float: &f64| float.is_finite()).map(Value::from)
            }
            DeValue::Boolean(flag) => Some((*flag).into()),
            DeValue::Datetime(time) => Some(time.to_string().into()),
        };
        let scalar = scalar.ok_or((offset, "this number is out of range".to_owned()))?;
        Ok((scalar, SourceMap { line: self.line_of(offset), ..SourceMap::default() }))
    }

    /// Parses JSON, and reports only the first error.
    fn parse_json(&self) -> Result<(Value, SourceMap), Vec<DocumentError>> {
        let root = serde_json::from_str(self.text).map_err(|error| {
            // Lines count from 1, so line `n` starts after the line feed at index `n - 2`.
            let line_start =
                error.line().checked_sub(2).and_then(|line| self.line_breaks.get(line)).map_or(0, |offset| offset + 1);
            (line_start, format!("not valid JSON: {error}"))
        });
        root.and_then(|root| self.convert_json(root, 0)).map_err(|syntax_error| vec![syntax_error])
    }

    /// Converts a JSON value that is nested `depth` levels deep, and records its lines. A repeated key is an error.
    fn convert_json(&self, raw: &RawValue, depth: usize) -> Result<(Value, SourceMap), DocumentError> {
        let json = raw.get();
        let offset = self.offset_of(raw);
        let syntax_error = |error: serde_json::Error| (offset, format!("not valid JSON: {error}"));
        match json.as_bytes().first() {
            _ if depth > FILE_NESTING => Err(too_deep(offset)),
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(json).map_err(syntax_error)?;
                Ok(self.array(
                    offset,
                    items.into_iter().map(|item| self.convert_json(item, depth + 1)).collect::<Result<_, _>>()?,
                ))
            }
            Some(b'{') => {
                let RawEntries(entries) = serde_json::from_str(json).map_err(syntax_error)?;
                let mut keys = foldhash::HashSet::default();
                let parts = entries.into_iter().map(|(key, raw)| {
                    let (value, source_map) = self.convert_json(raw, depth + 1)?;
                    let offset = self.offset_of(raw);
                    if keys.insert(key.clone()) {
                        Ok((value, SourceMap { key, ..source_map }))
                    } else {
                        Err((offset, format!("`{key}` is given twice")))
                    }
                });
                Ok(self.table(offset, parts.collect::<Result<_, _>>()?))
            }
            _ => Ok((
                serde_json::from_str(json).map_err(syntax_error)?,
                SourceMap { line: self.line_of(offset), ..SourceMap::default() },
            )),
        }
    }
}

/// The entries of a JSON object as they are written, including any repeated keys.
struct RawEntries<'a>(Vec<(Text, &'a RawValue)>);

impl<'de> Deserialize<'de> for RawEntries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RawEntries(Vec::new()))
    }
}

impl<'de> Visitor<'de> for RawEntries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        Ok(Self(entries))
    }
}

impl<'a> ConfigNode<'a> {
    pub fn location(self) -> Location {
        Location { file: self.file, line: self.source_map.line as u32 }
    }

    /// Returns a mistake at this value's line.
    pub fn mistake(self, problem: impl Into<String>) -> Mistake {
        Mistake::in_workflow(self.location(), problem)
    }

    pub fn get(self, key: &str) -> Self {
        let source_map = self.source_map.parts.iter().find(|part| part.key == key).unwrap_or(self.source_map);
        Self { value: &self.value[key], source_map, ..self }
    }

    pub fn has(self, key: &str) -> bool {
        !self.value[key].is_null()
    }

    /// Returns the items of a list. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.value
            .as_array()
            .unwrap_or_default()
            .iter()
            .zip(&self.source_map.parts)
            .map(move |(value, source_map)| Self { value, source_map, ..self })
    }

    /// Returns the entries of a table. Any other value has none.
    pub fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        let entries = self.value.as_object().into_iter().flat_map(Object::iter).zip(&self.source_map.parts);
        entries.map(move |((key, value), source_map)| (key, Self { value, source_map, ..self }))
    }

    pub fn text(self) -> Option<&'a str> {
        self.value.as_str()
    }

    /// Reads one string, or a list of strings.
    pub fn texts(self) -> Option<Vec<String>> {
        self.text().map(|text| vec![text.into()]).or_else(|| self.value.to().ok())
    }

    /// Whether the value is `true`.
    pub fn flag(self) -> bool {
        *self.value == Value::Bool(true)
    }

    pub fn integer<T: TryFrom<i128>>(self) -> Option<T> {
        self.value.as_number()?.as_i128()?.try_into().ok()
    }

    /// Reads a duration with a unit, or a whole number of milliseconds.
    pub fn duration(self) -> Option<Duration> {
        self.integer().map(Duration::from_millis).or_else(|| parse_duration(self.text()?).ok())
    }

    /// Reads a number, or a duration with a unit.
    pub fn distance(self) -> Option<Distance> {
        self.value.as_number().map(Distance::from).or_else(|| self.text()?.parse::<Period>().ok().map(Distance::from))
    }
}
