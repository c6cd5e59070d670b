//! A table's columns, which make records of its rows.

use foldhash::{HashMap, HashSet};

use super::row::{BYTE_ORDER_MARK, Cell, Dialect, Row};
use super::sample::SampleRow;
use crate::records::limits::COLUMNS;
use crate::records::read::error::HAS_NULS;
use crate::records::{Convention, Object, Options, Text, Value};

pub(super) struct Columns {
    /// The line of the header, or in a table without one, of the first row.
    pub first_line: u64,
    /// The header as it was written.
    header: Option<String>,
    separator: u8,
    /// How many cells the first line has.
    width: usize,
    /// Without those at the end that have no name.
    columns: Vec<Column>,
    convention: Convention,
}

struct Column {
    /// Only the first column's can be empty, as where a data frame's index was saved.
    name: Option<Text>,
    /// Whether the caller asks for it.
    is_named: bool,
}

impl Columns {
    /// Names the columns after the cells of the first row, or numbers them if the table has no header.
    pub fn new(first: Row<'_>, line: u64, dialect: Dialect, options: &Options) -> Result<Self, String> {
        if first.text.contains('\0') {
            return Err(HAS_NULS.into());
        } else if first.width() > COLUMNS {
            return Err(format!("the table is over the limit of {COLUMNS} columns"));
        }
        let mut names = if options.lacks_header {
            Vec::from_iter((1..=first.width()).map(|number| Text::from(format!("column{number}"))))
        } else {
            Vec::from_iter(first.cells().map(|cell| Text::from(cell.text().trim())))
        };
        names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
        for wanted in &options.named {
            let alike = |name: &Text| name.to_lowercase() == wanted.to_lowercase() && !options.named.contains(name);
            if !names.contains(wanted) {
                names.iter_mut().filter(|name| alike(name)).for_each(|name| name.clone_from(wanted));
            }
            if names.iter().filter(|name| *name == wanted).count() > 1 {
                return Err(format!("several columns are called {wanted:?}; rename all but one"));
            }
        }
        let (mut taken, mut repeats) = (HashSet::from_iter(names.iter().cloned()), HashMap::default());
        let columns = names.into_iter().enumerate().map(|(index, name)| {
            let repeat = repeats.entry(name.clone()).or_insert(0);
            let mut numbered = std::iter::repeat_with(|| {
                *repeat += 1;
                if *repeat == 1 { (name.clone(), true) } else { (format!("{name} ({repeat})").into(), false) }
            });
            let unique = numbered.find(|(name, is_first)| *is_first || taken.insert(name.clone()));
            let name = unique.map(|(name, _)| name).filter(|_| index == 0 || !name.is_empty());
            Column { is_named: name.as_ref().is_some_and(|name| options.named.contains(name)), name }
        });
        Ok(Self {
            first_line: line,
            header: (!options.lacks_header).then(|| first.text.trim_start_matches(BYTE_ORDER_MARK).into()),
            separator: dialect.separator,
            width: first.width(),
            columns: columns.collect(),
            convention: Convention::of(options.decimal, dialect.separator),
        })
    }

    /// Lets the rows that have come so far show how the table writes its numbers.
    pub fn preview(&mut self, mut rows: impl Iterator<Item = SampleRow>) {
        while self.convention == Convention::Open
            && let Some(row) = rows.next()
        {
            row.cells.iter().for_each(|cell| self.convention.observe(cell));
        }
    }

    /// Whether the row is no record, because it is blank or repeats the header, as where files were joined.
    #[inline]
    pub fn is_filler(&self, row: Row<'_>) -> bool {
        let after_mark = row.text.strip_prefix(BYTE_ORDER_MARK);
        let is_header = self.header.as_deref() == Some(after_mark.unwrap_or(row.text));
        if self.width > 1 {
            return is_header || row.cells().all(Cell::is_empty);
        }
        // In a single column, any word can be a value, and `""` is how an empty one is written.
        is_header && after_mark.is_some() || row.text != "\"\"" && row.cells().all(Cell::is_empty)
    }

    #[inline]
    pub fn record(&mut self, row: Row<'_>, is_narrowed: bool) -> Result<Value, String> {
        let (width, expected) = (row.width(), self.columns.len());
        if width < expected {
            return Err(self.misfit(format!("the row has {width} of the {expected} cells of")));
        }
        let mut entries = Vec::with_capacity(if is_narrowed { 4 } else { expected });
        for index in 0..width {
            match self.columns.get(index) {
                Some(Column { name: Some(_), is_named: false }) if is_narrowed => {}
                Some(Column { name: Some(name), .. }) => {
                    let text = row.cell(index).text();
                    self.convention.observe(&text);
                    entries.push((name.clone(), Value::cell(&text, self.convention)));
                }
                _ if row.cell(index).is_empty() => {}
                _ => return Err(self.misfit(format!("cell {} has a value, and no column in", index + 1))),
            }
        }
        Ok(Object::from_distinct(entries).into())
    }

    #[cold]
    fn misfit(&self, how: String) -> String {
        let first = if self.header.is_some() { "the header" } else { "the first row" };
        format!(
            "{how} {first} on line {}; quote cells that hold a {:?}, or if the table was misjudged give --header-line or \
             --separator",
            self.first_line, self.separator as char
        )
    }

    /// Where the stray quote is, if a row on several lines is rather several rows. Tabs in a cell are rare, so they tell.
    pub fn stray_quote(&self, row: Row<'_>) -> Option<usize> {
        let is_whole_row = |line: &str| line.split('\t').count() == self.width;
        let mut lines = row.text.split(['\n', '\r']).filter(|line| !line.is_empty());
        let has_whole_rows = self.separator == b'\t' && self.width > 1 && lines.all(is_whole_row);
        row.stray_quote().or(has_whole_rows.then_some(0))
    }
}
