//! Fits the diffs of many files into a budget, so that no large change hides a small one.

use std::cmp::Reverse;
use std::ops::Range;

use crate::text;

/// Less than this would hold a file's header and no change.
const SMALLEST_SHARE: usize = 500;
const MAX_LINE_BYTES: usize = 300;
const CUT_MARK: &str = "[… more changes in this file]\n";

pub struct Patch {
    pub path: String,
    pub text: String,
}

pub struct DiffExcerpt {
    pub text: String,
    /// Whether anything was left out.
    pub cut: bool,
}

/// `patches` come most important first. Where a file's is cut, the hunks with the highest `worth` stay.
pub fn of(patches: &[Patch], budget: usize, worth: impl Fn(&str, &str) -> usize) -> DiffExcerpt {
    let mut reserved = 0;
    let shown: Vec<_> = (patches.iter())
        .take_while(|patch| {
            reserved += patch.text.len().min(SMALLEST_SHARE);
            reserved <= budget
        })
        .collect();
    let mut smallest_first: Vec<_> = (0..shown.len()).collect();
    smallest_first.sort_by_key(|&position| shown[position].text.len());
    let (mut parts, mut left) = (vec![String::new(); shown.len()], budget);
    for (done, position) in smallest_first.into_iter().enumerate() {
        let patch = shown[position];
        parts[position] = shorten(&patch.text, left / (shown.len() - done), |hunk| worth(&patch.path, hunk));
        left = left.saturating_sub(parts[position].len());
    }
    let cut = shown.len() < patches.len() || shown.iter().zip(&parts).any(|(patch, part)| patch.text != *part);
    DiffExcerpt { text: parts.concat(), cut }
}

/// The lines that a hunk has in the new file.
pub fn new_lines(hunk: &str) -> Range<u32> {
    let range = hunk.split(' ').nth(2).unwrap_or_default().trim_start_matches('+');
    let (start, count) = range.split_once(',').unwrap_or((range, "1"));
    let start: u32 = start.parse().unwrap_or(0);
    start..start.saturating_add(count.parse().unwrap_or(0))
}

fn shorten(patch: &str, budget: usize, worth: impl Fn(&str) -> usize) -> String {
    if patch.len() <= budget {
        return patch.to_owned();
    }
    let mut pieces = vec![String::new()];
    for line in patch.lines() {
        if line.starts_with("@@ ") {
            pieces.push(String::new());
        }
        let last = pieces.len() - 1;
        pieces[last] += &(text::head(line, MAX_LINE_BYTES) + "\n");
    }
    let mut by_worth: Vec<_> = (0..pieces.len()).collect();
    by_worth[1..].sort_by_cached_key(|&position| Reverse(worth(&pieces[position])));
    let mut left = budget.saturating_sub(CUT_MARK.len());
    for (rank, position) in by_worth.into_iter().enumerate() {
        let piece = &mut pieces[position];
        if piece.len() > left {
            // The header and the best hunk keep the lines that fit. Others go whole or not at all.
            let end = piece[..piece.floor_char_boundary(left)].rfind('\n').filter(|_| rank < 2);
            piece.truncate(end.map_or(0, |end| end + 1));
        }
        left -= piece.len();
    }
    pieces.concat() + CUT_MARK
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch(path: &str, hunks: u32) -> Patch {
        let hunks = (1..=hunks).map(|n| format!("@@ -{n}0,1 +{n}0,1 @@\n-old é {n}\n+new é {n}\n"));
        Patch { path: path.into(), text: format!("+++ b/{path}\n{}", hunks.collect::<String>()) }
    }

    #[test]
    fn a_large_change_hides_neither_a_small_one_nor_its_own_best_hunk() {
        let patches = [patch("large", 900), patch("small", 1)];
        for budget in 600..700 {
            let excerpt = of(&patches, budget, |_, hunk| usize::from(new_lines(hunk).contains(&7770)));
            assert!(excerpt.cut && excerpt.text.len() <= budget);
            assert!(excerpt.text.contains("+new é 777\n") && excerpt.text.ends_with(&patches[1].text));
        }
        assert!(!of(&patches, 100_000, |_, _| 0).cut);
    }
}
