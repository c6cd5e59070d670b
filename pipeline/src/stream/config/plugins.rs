//! Plugins in a workflow file.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::de::DeserializeOwned;

use super::document::Node;
use super::fields::Fields;
use super::needs::Needs;
use super::registry::Registry;
use crate::Error;
use crate::records::{Options, Value};
use crate::stream::connectors;
use crate::stream::connectors::{About, DynInput, DynOutput, FileInput, FileOutput};

pub(super) type Input = (About, Box<dyn DynInput<Value>>);
pub(super) type Output = (About, Box<dyn DynOutput<Value>>);

/// The keys of a task that are its plugin's. Any that the plugin does not ask for is a mistake.
pub struct Settings<'a> {
    pub(super) task: Node<'a>,
    pub(super) folder: &'a Path,
    pub(super) needs: Needs,
    /// An error is reported at the last of them.
    pub(super) asked_for: Vec<String>,
}

impl Settings<'_> {
    /// The value of a key, if the task has it.
    pub fn optional<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, Error> {
        self.asked_for.push(key.into());
        self.task.value[key].to().map_err(|error| format!("`{key}`: {error}").into())
    }

    /// The value of a key that the task must have.
    pub fn required<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, Error> {
        self.optional(key)?.ok_or_else(|| format!("`{key}` is missing").into())
    }

    /// A path, which is relative to the workflow file.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.join(path)
    }

    /// The text with each `${NAME}` replaced by that environment variable, so that the file need hold no secret.
    pub fn expand(&self, text: &str) -> Result<String, Error> {
        let Some((before, (name, rest))) =
            text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
        else {
            return Ok(text.into());
        };
        let value = std::env::var(name).map_err(|error| format!("${{{name}}}: {error}"))?;
        Ok(format!("{before}{value}{}", self.expand(rest)?))
    }

    /// One text or a list of them; none if the task lacks the key.
    pub fn texts(&mut self, key: &str) -> Result<Vec<String>, Error> {
        let one = self.optional::<String>(key).map(Vec::from_iter);
        one.or_else(|_| self.required(key))
    }

    /// What reads the field or fields that a key names, as `group-by-key` does.
    pub fn key(&mut self, key: &str) -> Result<Option<impl Fn(&Value) -> Value + use<>>, Error> {
        self.texts(key)?;
        Ok(Fields::of(self.task.get(key)).map(|fields| move |segment: &Value| fields.values(segment)))
    }

    fn with_ids(&mut self, output: FileOutput) -> Result<FileOutput, Error> {
        Ok(self.optional::<String>("id-field")?.into_iter().fold(output, FileOutput::id_field))
    }

    fn parsed<T: FromStr<Err: std::error::Error>>(&mut self, key: &str) -> Result<Option<T>, Error> {
        let text: Option<String> = self.optional(key)?;
        text.map(|text| text.parse().map_err(|error| format!("`{key}`: {error}").into())).transpose()
    }

    fn records(&mut self, input: FileInput<Value>) -> Result<FileInput<Value>, Error> {
        let separator = match self.optional::<char>("separator")? {
            Some(separator) if !separator.is_ascii() || "\"\r\n".contains(separator) => {
                return Err("this cannot be a `separator`".into());
            }
            separator => separator.map(|separator| separator as u8),
        };
        let options = Options::default()
            .separator(separator)
            .format(self.parsed("format")?)
            .header_line(self.optional::<u64>("header-line")?)
            .no_header(self.optional("no-header")?.unwrap_or(false))
            .decimal(self.parsed("decimal")?)
            .keep_totals(self.optional("keep-totals")?.unwrap_or(false))
            .no_quotes(self.optional("no-quotes")?.unwrap_or(false))
            .encoding(self.optional::<String>("encoding")?);
        // It reads nothing yet, and knows the encodings.
        crate::records::Reader::new(std::io::empty(), options.clone())?;
        Ok(input.options(options).expecting(self.needs.fields.iter().cloned().collect(), !self.needs.is_whole))
    }
}

pub(super) fn unknown_plugin<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    match name {
        "redis" | "kafka" => {
            format!("the plugin `{name}` needs a program that is built with the feature `{name}`").into()
        }
        _ => super::registry::unknown(what, name, known.map(String::as_str)).into(),
    }
}

pub(super) fn add_built_in(registry: Registry) -> Registry {
    #[cfg(feature = "redis")]
    let registry = super::redis::add_plugins(registry);
    #[cfg(feature = "kafka")]
    let registry = super::kafka::add_plugins(registry);
    registry
        .input("file", |settings| {
            let path: PathBuf = settings.required("path")?;
            let file = connectors::from_file(settings.resolve(path));
            let file = if settings.optional("follow")?.unwrap_or(false) { file.follow() } else { file };
            settings.records(file)
        })
        .input("stdin", |settings| settings.records(connectors::from_stdin()))
        .output("file", |settings| {
            let path: PathBuf = settings.required("path")?;
            settings.with_ids(connectors::to_file(settings.resolve(path)))
        })
        .output("stdout", |settings| settings.with_ids(connectors::to_stdout()))
        .output("discard", |_| Ok(connectors::discard()))
}
