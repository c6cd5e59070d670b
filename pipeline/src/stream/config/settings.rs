//! Gives a plugin the keys of its task.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::document::ConfigNode;
use super::fields::KeyFields;
use super::projection::Projection;
use crate::Error;
use crate::records::Value;

/// The keys of a task that configure its plugin. A key that the plugin does not ask for is reported as a mistake.
pub struct Settings<'a> {
    pub(super) task: ConfigNode<'a>,
    /// The folder of the workflow file.
    pub(super) folder: &'a Path,
    /// For an input, the fields that the workflow reads.
    pub(super) projection: Projection,
    /// The keys that the plugin has asked for. Its error is reported at the line of the last one.
    pub(super) requested_keys: Vec<String>,
}

impl Settings<'_> {
    /// Returns the value of a key, or `None` if the task lacks the key.
    ///
    /// # Errors
    ///
    /// Fails if the value cannot be deserialized as `T`.
    pub fn optional<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, Error> {
        self.requested_keys.push(key.into());
        self.task.value[key].to().map_err(|error| format!("`{key}`: {error}").into())
    }

    /// Returns the value of a key that the task must have.
    ///
    /// # Errors
    ///
    /// Fails if the key is missing, or its value cannot be deserialized as `T`.
    pub fn required<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, Error> {
        self.optional(key)?.ok_or_else(|| format!("`{key}` is missing").into())
    }

    /// Resolves a relative path against the folder of the workflow file.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.join(path)
    }

    /// Replaces each `${NAME}` in the text with that environment variable, so that the file need hold no secret.
    ///
    /// # Errors
    ///
    /// Fails if a variable is not set, or is not Unicode.
    pub fn expand(&self, text: &str) -> Result<String, Error> {
        let Some((before, after)) = text.split_once("${") else { return Ok(text.into()) };
        let Some((name, rest)) = after.split_once('}') else { return Ok(text.into()) };
        let value = std::env::var(name).map_err(|error| format!("${{{name}}}: {error}"))?;
        Ok(format!("{before}{value}{}", self.expand(rest)?))
    }

    /// Returns the value of a key that is one string or a list of strings. The list is empty if the task lacks the key.
    ///
    /// # Errors
    ///
    /// Fails if the value is of another type.
    pub fn texts(&mut self, key: &str) -> Result<Vec<String>, Error> {
        match self.optional::<String>(key) {
            Ok(one) => Ok(one.into_iter().collect()),
            Err(_) => self.required(key),
        }
    }

    /// Returns a function that reads from a segment the field or fields that a key names, as `group-by-key` does.
    /// Returns `None` if the task lacks the key.
    ///
    /// # Errors
    ///
    /// Fails if the value is neither a string nor a list of strings.
    pub fn key(&mut self, key: &str) -> Result<Option<impl Fn(&Value) -> Value + use<>>, Error> {
        self.texts(key)?;
        Ok(KeyFields::from_node(self.task.get(key)).map(|fields| move |segment: &Value| fields.values(segment)))
    }
}
