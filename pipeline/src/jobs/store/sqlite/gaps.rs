//! The one row that holds the store's [`GapDetector`].

use rusqlite::{Connection, Result, Row};

use crate::jobs::store::lease::GapDetector;

/// Hands the gap detector to `update`, and writes it back if it has changed.
pub(super) fn update_gap_detector<T>(db: &Connection, update: impl FnOnce(&mut GapDetector) -> T) -> Result<T> {
    let read =
        |row: &Row<'_>| Ok(GapDetector { seen_at: row.get(0)?, leases_end_at: row.get(1)?, resumed_at: row.get(2)? });
    let before = db.prepare_cached("SELECT seen_at, leases_end_at, resumed_at FROM gaps")?.query_row([], read)?;
    let mut gaps = before;
    let output = update(&mut gaps);
    if gaps != before {
        let mut write = db.prepare_cached("UPDATE gaps SET seen_at = ?, leases_end_at = ?, resumed_at = ?")?;
        write.execute([gaps.seen_at, gaps.leases_end_at, gaps.resumed_at])?;
    }
    Ok(output)
}
