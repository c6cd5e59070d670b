//! Guesses which name a user meant.

/// Only this many characters of a name are compared, which bounds the time that a long name takes.
const MAX_COMPARED_CHARS: usize = 100;

/// Returns the candidate that is most like `wanted`, if it differs only in case or by a typo.
pub(crate) fn misspelt<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest(wanted, candidates).filter(|nearest| edit_distance(wanted, nearest) <= wanted.len().div_ceil(3).max(2))
}

/// Returns the candidate that is most like `wanted`, however little. A tie goes to a candidate that contains `wanted`
/// or is contained in it.
pub(crate) fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    candidates.into_iter().min_by_key(|&candidate| {
        (edit_distance(wanted, candidate), !candidate.contains(wanted) && !wanted.contains(candidate), candidate)
    })
}

/// Counts the edits that turn `a` into `b`, ignoring case. Swapping two neighbouring characters counts as one edit.
fn edit_distance(a: &str, b: &str) -> usize {
    let lowercase =
        |name: &str| -> Vec<char> { name.chars().take(MAX_COMPARED_CHARS).flat_map(char::to_lowercase).collect() };
    let a = lowercase(a);
    let b = lowercase(b);
    // `rows[i][j]` is the distance between the first `i` characters of `a` and the first `j` of `b`.
    let mut rows: Vec<Vec<usize>> = vec![(0..=b.len()).collect()];
    for i in 0..a.len() {
        let mut row = vec![i + 1];
        for j in 0..b.len() {
            let replaced = rows[i][j] + usize::from(a[i] != b[j]);
            let inserted = row[j] + 1;
            let deleted = rows[i][j + 1] + 1;
            let edited = replaced.min(inserted).min(deleted);
            let is_swap = i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j];
            row.push(if is_swap { edited.min(rows[i - 1][j - 1] + 1) } else { edited });
        }
        rows.push(row);
    }
    rows[a.len()][b.len()]
}
