//! A table's columns, which make records of its rows.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::row::{BYTE_ORDER_MARK, Dialect, RawCell, Row};
use super::sample::SampleRow;
use crate::records::advice::{Advice, Setting, advice};
use crate::records::limits::COLUMNS;
use crate::records::read::error::has_nuls;
use crate::records::{Convention, Options, Text, Value};

/// What the header says about a table, with the convention of its numbers.
#[derive(Clone)]
pub(super) struct Columns {
    /// The line of the header, or in a table without one, of the first row.
    pub first_line: u64,
    /// The header as it was written.
    header: Option<String>,
    separator: u8,
    /// How many cells the first line has.
    width: usize,
    /// How many columns there are, without those at the end that have no name.
    count: usize,
    /// The positions of the other columns without a name, whose cells must be empty.
    unnamed: Vec<usize>,
    /// The columns that have a name. Only the first column's can be empty, as where a data frame's index was saved.
    named: Arc<Selection>,
    /// The columns that the caller asks for.
    wanted: Arc<Selection>,
    convention: Convention,
}

/// The columns that a record is made of, from left to right.
#[derive(Default)]
struct Selection {
    names: Vec<Text>,
    positions: Vec<usize>,
}

impl Selection {
    fn push(&mut self, name: Text, position: usize) {
        self.names.push(name);
        self.positions.push(position);
    }
}

impl Columns {
    /// Names the columns after the cells of the first row, or numbers them if the table has no header.
    pub fn new(first: Row<'_>, line: u64, dialect: Dialect, options: &Options) -> Result<Self, Advice> {
        if first.text.contains('\0') {
            return Err(has_nuls());
        } else if first.width() > COLUMNS {
            return Err(format!("the table is over the limit of {COLUMNS} columns").into());
        }
        let mut names: Vec<Text> = if options.lacks_header {
            (1..=first.width()).map(|number| format!("column{number}").into()).collect()
        } else {
            first.cells().map(|cell| cell.text().trim().into()).collect()
        };
        while names.last().is_some_and(Text::is_empty) {
            names.pop();
        }
        match_wanted_case(&mut names, &options.fields)?;
        let count = names.len();
        let mut unnamed = Vec::new();
        let mut named = Selection::default();
        let mut wanted = Selection::default();
        for (position, name) in distinct_names(names).into_iter().enumerate() {
            let Some(name) = name else {
                unnamed.push(position);
                continue;
            };
            if options.fields.contains(&name) {
                wanted.push(name.clone(), position);
            }
            named.push(name, position);
        }
        Ok(Self {
            first_line: line,
            header: (!options.lacks_header).then(|| first.text.trim_start_matches(BYTE_ORDER_MARK).into()),
            separator: dialect.separator,
            width: first.width(),
            count,
            unnamed,
            named: named.into(),
            wanted: wanted.into(),
            convention: Convention::of(options.decimal, dialect.separator),
        })
    }

    /// Lets the rows that have come so far show how the table writes its numbers.
    pub fn preview(&mut self, mut rows: impl Iterator<Item = SampleRow>) {
        while self.convention == Convention::Undecided
            && let Some(row) = rows.next()
        {
            for cell in &row.cells {
                self.convention.observe(cell);
            }
        }
    }

    /// Returns whether no later cell can change how numbers are read.
    #[cfg(feature = "stream")]
    pub fn knows_convention(&self) -> bool {
        self.convention != Convention::Undecided
    }

    /// Returns whether the row is no record, because it is blank or repeats the header, as where files were joined.
    #[inline(always)]
    pub fn is_filler(&self, row: Row<'_>) -> bool {
        // Most rows start with a letter or a digit, and are not as long as the header.
        let may_be_filler =
            row.initial().is_none() || self.header.as_ref().is_some_and(|header| header.len() == row.text.len());
        may_be_filler && self.is_blank_or_header(row)
    }

    #[inline(never)]
    fn is_blank_or_header(&self, row: Row<'_>) -> bool {
        let after_mark = row.text.strip_prefix(BYTE_ORDER_MARK);
        let is_header = self.header.as_deref() == Some(after_mark.unwrap_or(row.text));
        if self.width > 1 {
            return is_header || row.cells().all(RawCell::is_empty);
        }
        // In a single column, any word can be a value, and `""` is how an empty one is written.
        is_header && after_mark.is_some() || row.text != "\"\"" && row.cells().all(RawCell::is_empty)
    }

    /// Writes the row over `record`, as an object. If `is_narrowed`, it has only the wanted fields. Fails if the row
    /// does not fit the columns.
    #[inline(always)]
    pub fn write_record(&mut self, row: Row<'_>, is_narrowed: bool, record: &mut Value) -> Result<(), Advice> {
        let (width, expected) = (row.width(), self.count);
        if width < expected {
            return Err(self.row_mismatch(format!("the row has {width} of the {expected} cells of")));
        }
        let stray = if width == expected && self.unnamed.is_empty() { None } else { self.cell_without_column(row) };
        let Selection { names, positions } = if is_narrowed { &*self.wanted } else { &*self.named };
        for (&position, (_, value)) in positions.iter().zip(record.reuse_as_object(names)) {
            if stray.is_some_and(|stray| stray < position) {
                break;
            }
            let text = row.cell(position).text();
            self.convention.observe(&text);
            value.set_cell(&text, self.convention);
        }
        match stray {
            Some(stray) => Err(self.row_mismatch(format!("cell {} has a value, and no column in", stray + 1))),
            None => Ok(()),
        }
    }

    /// Returns the position of the first cell that has a value although its column has no name.
    #[inline(never)]
    fn cell_without_column(&self, row: Row<'_>) -> Option<usize> {
        self.unnamed.iter().copied().chain(self.count..row.width()).find(|&position| !row.cell(position).is_empty())
    }

    /// Completes the reason why a row does not fit the columns.
    #[cold]
    fn row_mismatch(&self, problem: String) -> Advice {
        let first = if self.header.is_some() { "the header" } else { "the first row" };
        advice![
            format!(
                "{problem} {first} on line {}; quote cells that hold a {:?}",
                self.first_line, self.separator as char
            ),
            ", or if the table was misjudged give ",
            Setting::HeaderLine,
            " or ",
            Setting::Separator,
        ]
    }

    /// Returns the offset of a stray quote, which is one that was not meant to open a cell and has joined several rows
    /// into one. Tabs within a cell are rare, so lines that each have a full row of tabs show this too.
    pub fn stray_quote(&self, row: Row<'_>) -> Option<usize> {
        let is_whole_row = |line: &str| line.split('\t').count() == self.width;
        let mut lines = row.text.split(['\n', '\r']).filter(|line| !line.is_empty());
        let has_whole_rows = self.separator == b'\t' && self.width > 1 && lines.all(is_whole_row);
        row.stray_quote().or(has_whole_rows.then_some(0))
    }
}

/// Respells each name that differs from a wanted field only in letter case. Fails if a wanted field is then ambiguous.
fn match_wanted_case(names: &mut [Text], wanted_fields: &[Text]) -> Result<(), Advice> {
    for wanted in wanted_fields {
        if !names.contains(wanted) {
            for name in &mut *names {
                if name.to_lowercase() == wanted.to_lowercase() && !wanted_fields.contains(name) {
                    name.clone_from(wanted);
                }
            }
        }
        if names.iter().filter(|name| *name == wanted).count() > 1 {
            return Err(format!("several columns are called {wanted:?}; rename all but one").into());
        }
    }
    Ok(())
}

/// Numbers the repeats of a name, as in `price (2)`. An empty name becomes `None`, except in the first column.
fn distinct_names(names: Vec<Text>) -> Vec<Option<Text>> {
    let mut taken: HashSet<Text> = names.iter().cloned().collect();
    let mut last_numbers = HashMap::<Text, usize>::default();
    let mut distinct = Vec::with_capacity(names.len());
    for (index, name) in names.into_iter().enumerate() {
        let number = last_numbers.entry(name.clone()).or_insert(0);
        let unique = loop {
            *number += 1;
            if *number == 1 {
                break name.clone();
            }
            let numbered = Text::from(format!("{name} ({number})"));
            if taken.insert(numbered.clone()) {
                break numbered;
            }
        };
        distinct.push((index == 0 || !name.is_empty()).then_some(unique));
    }
    distinct
}
