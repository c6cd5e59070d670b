//! A table's columns, which make records of its rows.

use foldhash::{HashMap, HashSet};

use super::number::is_number;
use super::row::{Cell, Dialect, cells};
use crate::records::limits::COLUMNS;
use crate::records::read::error::HAS_NULS;
use crate::records::{Convention, Object, Options, Text, Value};

pub(super) struct Columns {
    pub dialect: Dialect,
    /// The header as it was written, and its line.
    pub header: (String, u64),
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
    pub fn new(header: &str, line: u64, dialect: Dialect, options: &Options) -> Result<Self, String> {
        let names = cells(header, dialect).take(COLUMNS + 1).map(|cell| Text::from(cell.text().trim()));
        let mut names = Vec::from_iter(names);
        if header.contains('\0') {
            return Err(HAS_NULS.into());
        } else if names.len() > COLUMNS {
            return Err(format!("the table is over the limit of {COLUMNS} columns"));
        } else if options.header_line.is_none() && names.iter().all(|name| name.is_empty() || is_number(name)) {
            return Err(format!(
                "a table needs a header that names its columns; if this is it, give --header-line {line}"
            ));
        }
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
        let convention = Convention::of(options.decimal, dialect.separator);
        Ok(Self { dialect, header: (header.into(), line), columns: columns.collect(), convention })
    }

    /// Lets a row show how the table writes its numbers.
    pub fn preview(&mut self, row: &str) {
        if self.convention == Convention::Open {
            for cell in cells(row, self.dialect) {
                self.convention.observe(&cell.text());
            }
        }
    }

    pub fn record(&mut self, row: &str, is_narrowed: bool) -> Result<Value, String> {
        let mut entries = Vec::with_capacity(if is_narrowed { 4 } else { self.columns.len() });
        let mut count = 0;
        for cell in cells(row, self.dialect) {
            match self.columns.get(count) {
                Some(Column { name: Some(_), is_named: false }) if is_narrowed => {}
                Some(Column { name: Some(name), .. }) => {
                    let text = cell.text();
                    self.convention.observe(&text);
                    entries.push((name.clone(), Value::cell(&text, self.convention)));
                }
                _ if cell.is_empty() => {}
                _ => return Err(self.misfit(format!("cell {} has a value, and no name in", count + 1))),
            }
            count += 1;
        }
        if count < self.columns.len() {
            return Err(self.misfit(format!("the row has {count} of the {} cells of", self.columns.len())));
        }
        Ok(Object::from_distinct(entries).into())
    }

    fn misfit(&self, how: String) -> String {
        format!(
            "{how} the header on line {}; quote cells that hold a {:?}, or if the table was misjudged give --header-line \
             or --separator",
            self.header.1, self.dialect.separator as char
        )
    }

    /// Whether a row on several lines is rather some rows with a stray quote. Tabs in a cell are rare, so they tell.
    pub fn has_stray_quote(&self, row: &str) -> bool {
        let tabs = |line: &str| line.matches('\t').count();
        cells(row, self.dialect).any(Cell::has_stray_quote)
            || self.dialect.separator == b'\t'
                && row
                    .split(['\n', '\r'])
                    .filter(|line| !line.is_empty())
                    .all(|line| tabs(line) > 0 && tabs(line) == tabs(&self.header.0))
    }

    /// Whether it has a word like "Total" and otherwise only figures, which may have a unit.
    pub fn looks_like_totals(&self, row: &str) -> bool {
        let mut filled = cells(row, self.dialect).filter(|cell| !cell.is_empty()).map(Cell::text).peekable();
        let words = ["total", "totals", "sum", "grand total"];
        let is_label = |cell: &str| words.iter().any(|word| cell.trim_end_matches(':').eq_ignore_ascii_case(word));
        filled.next().is_some_and(|first| is_label(&first))
            && filled.peek().is_some()
            && filled.all(|cell| {
                cell.contains(|c: char| c.is_ascii_digit()) && cell.chars().filter(|c| c.is_alphabetic()).count() <= 3
            })
    }
}
