//! Answers as the rows of a table.

use std::mem;
use std::rc::Rc;

use foldhash::HashMap;

use crate::query::Answer;
use crate::records::limits::COLUMNS;
use crate::records::{Text, Value};

/// A group is a row, and an object's fields are columns.
pub(super) struct Rows {
    /// Of the time, then of each level's key, then of the fields as they turn up.
    header: Vec<Value>,
    with_time: bool,
    levels: usize,
    /// The column of each field. `None` stands for a result that is no object.
    columns: HashMap<Option<Text>, usize>,
    rows: Vec<Vec<(usize, Value)>>,
    cells: usize,
}

impl Rows {
    pub fn new(with_time: bool, grouping: &[String]) -> Self {
        let header = with_time.then_some("time").into_iter().chain(grouping.iter().map(String::as_str));
        let header = header.map(Value::from).collect();
        Self { header, with_time, levels: grouping.len(), columns: HashMap::default(), rows: Vec::new(), cells: 0 }
    }

    pub fn add(&mut self, Answer { time, value }: Answer) -> Result<(), String> {
        let start = Vec::from_iter(self.with_time.then(|| (0, time.to_string().into())));
        self.add_level(start, self.levels, value);
        if self.header.len() > COLUMNS {
            self.rows.clear();
            return Err(format!("the results have more than the limit of {COLUMNS} columns; print them as JSON"));
        }
        Ok(())
    }

    fn add_level(&mut self, mut row: Vec<(usize, Value)>, levels: usize, value: Value) {
        match value {
            Value::Object(groups) if levels > 0 => {
                for (key, value) in groups {
                    self.add_level([&row[..], &[(row.len(), key.into())]].concat(), levels - 1, value);
                }
                return;
            }
            Value::Object(fields) => row.extend(fields.into_iter().map(|(name, cell)| (self.column(Some(name)), cell))),
            other => row.push((self.column(None), other)),
        }
        self.cells += row.len().max(1);
        self.rows.push(row);
    }

    fn column(&mut self, field: Option<Text>) -> usize {
        *self.columns.entry(field).or_insert_with_key(|field| {
            let name = field.as_deref().unwrap_or("value");
            let leading = &self.header[..usize::from(self.with_time) + self.levels];
            let is_taken = leading.iter().any(|other| other.as_str() == Some(name));
            self.header.push(if is_taken { format!("{name} (2)").into() } else { name.into() });
            self.header.len() - 1
        })
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn cells(&self) -> usize {
        self.cells
    }

    /// The header, and the rows since the last time, each as wide as it.
    pub fn take(&mut self) -> (Vec<Value>, impl Iterator<Item = Vec<Value>> + Clone + use<>) {
        let (rows, width) = (Rc::new(mem::take(&mut self.rows)), self.header.len());
        self.cells = 0;
        let rows = (0..rows.len()).map(move |index| {
            let mut row = vec![Value::Null; width];
            rows[index].iter().for_each(|(column, cell)| row[*column] = cell.clone());
            row
        });
        (self.header.clone(), rows)
    }
}
