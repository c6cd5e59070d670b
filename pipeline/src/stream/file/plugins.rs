//! Plugins in a workflow file.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::de::DeserializeOwned;

use super::Registry;
use super::document::Node;
use super::needs::Needs;
use crate::Error;
use crate::records::{Options, Value};
use crate::stream::plugin::{self, About, DynInput, DynOutput, FileInput};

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
            .decimal(self.parsed("decimal")?)
            .keep_totals(self.optional("keep-totals")?.unwrap_or(false))
            .no_quotes(self.optional("no-quotes")?.unwrap_or(false))
            .encoding(self.optional::<String>("encoding")?);
        // It reads nothing yet, and knows the encodings.
        crate::records::Reader::new(std::io::empty(), options.clone())?;
        Ok(input.options(options).expecting(self.needs.fields.iter().cloned().collect(), !self.needs.is_whole))
    }
}

pub(super) fn add_built_in(registry: Registry) -> Registry {
    registry
        .input("file", |settings| {
            let path: PathBuf = settings.required("path")?;
            let file = plugin::from_file(settings.resolve(path));
            let file = if settings.optional("follow")?.unwrap_or(false) { file.follow() } else { file };
            settings.records(file)
        })
        .input("stdin", |settings| settings.records(plugin::from_stdin()))
        .output("file", |settings| {
            settings.required::<PathBuf>("path").map(|path| plugin::to_file(settings.resolve(path)))
        })
        .output("stdout", |_| Ok(plugin::to_stdout()))
        .output("discard", |_| Ok(plugin::discard()))
}
