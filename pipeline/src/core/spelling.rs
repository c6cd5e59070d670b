//! Which name a user may have meant.

/// Names are compared by this many characters, so that a long one takes no long time.
const COMPARED: usize = 100;

/// The candidate that is most like `wanted`, if it differs only in case or by a slip of the hand.
pub(crate) fn misspelt<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest(wanted, candidates).filter(|nearest| edit_distance(wanted, nearest) <= wanted.len().div_ceil(3).max(2))
}

/// The candidate that is most like `wanted`, however little. One that holds it, or is held in it, wins a tie.
pub(crate) fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    candidates.into_iter().min_by_key(|&candidate| {
        (edit_distance(wanted, candidate), !candidate.contains(wanted) && !wanted.contains(candidate), candidate)
    })
}

/// Swapping two neighbours counts as one edit.
fn edit_distance(a: &str, b: &str) -> usize {
    let [a, b] = [a, b].map(|name| Vec::from_iter(name.chars().take(COMPARED).flat_map(char::to_lowercase)));
    let mut rows = vec![Vec::from_iter(0..=b.len())];
    for i in 0..a.len() {
        let mut row = vec![i + 1];
        for j in 0..b.len() {
            let edited = (rows[i][j] + usize::from(a[i] != b[j])).min(row[j] + 1).min(rows[i][j + 1] + 1);
            let is_swap = i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j];
            row.push(if is_swap { edited.min(rows[i - 1][j - 1] + 1) } else { edited });
        }
        rows.push(row);
    }
    rows[a.len()][b.len()]
}
