//! Flattens answers into the rows of a table.

use std::mem;
use std::rc::Rc;

use foldhash::HashMap;

use crate::records::limits::COLUMNS;
use crate::records::{Text, Value};

/// The rows that wait to be printed. Each group of an answer is a row, and the fields of an object are its columns.
pub(super) struct TableRows {
    /// The names of the columns: the time, the key of each level of grouping, and then the fields as they turn up.
    header: Vec<Value>,
    with_time: bool,
    /// How many levels of grouping the answers have.
    levels: usize,
    /// The column of each field. `None` stands for a result that is no object.
    columns: HashMap<Option<Text>, usize>,
    /// Each row has only the cells that it fills, with their columns.
    rows: Vec<Vec<(usize, Value)>>,
    cells: usize,
}

impl TableRows {
    pub fn new(with_time: bool, grouping: &[String]) -> Self {
        let header = with_time.then_some("time").into_iter().chain(grouping.iter().map(String::as_str));
        let header = header.map(Value::from).collect();
        Self { header, with_time, levels: grouping.len(), columns: HashMap::default(), rows: Vec::new(), cells: 0 }
    }

    /// Adds the rows of an answer, with its time as printed. Fails if the table would have too many columns.
    pub fn add(&mut self, time: Option<String>, value: Value) -> Result<(), String> {
        let start = Vec::from_iter(time.map(|time| (0, time.into())));
        self.add_level(start, self.levels, value);
        if self.header.len() > COLUMNS {
            self.rows.clear();
            return Err(format!("the results have more than the limit of {COLUMNS} columns; print them as JSON"));
        }
        Ok(())
    }

    /// Adds a row for each group within `levels` levels of `value`. `row` has the cells that those rows start with.
    fn add_level(&mut self, mut row: Vec<(usize, Value)>, levels: usize, value: Value) {
        match value {
            Value::Object(groups) if levels > 0 => {
                for (key, value) in groups {
                    let key_cell = (row.len(), key.into());
                    self.add_level([&row[..], &[key_cell]].concat(), levels - 1, value);
                }
                return;
            }
            Value::Object(fields) => row.extend(fields.into_iter().map(|(name, cell)| (self.column(Some(name)), cell))),
            other => row.push((self.column(None), other)),
        }
        self.cells += row.len().max(1);
        self.rows.push(row);
    }

    /// Returns the column of a field, and adds one if the field is new.
    fn column(&mut self, field: Option<Text>) -> usize {
        *self.columns.entry(field).or_insert_with_key(|field| {
            let name = field.as_deref().unwrap_or("value");
            let leading = &self.header[..usize::from(self.with_time) + self.levels];
            // A field that has the name of the time or of a key gets a suffix, so that the two columns differ.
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

    /// Returns the header and removes the collected rows. Each row is filled with nulls to the width of the header.
    pub fn take(&mut self) -> (Vec<Value>, impl Iterator<Item = Vec<Value>> + Clone + use<>) {
        let rows = Rc::new(mem::take(&mut self.rows));
        let width = self.header.len();
        self.cells = 0;
        let rows = (0..rows.len()).map(move |index| {
            let mut row = vec![Value::Null; width];
            for (column, cell) in &rows[index] {
                row[*column] = cell.clone();
            }
            row
        });
        (self.header.clone(), rows)
    }
}
