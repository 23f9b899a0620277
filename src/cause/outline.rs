//! The blocks of a Python file, as its indentation shows them. Lines count from 0.

use std::ops::Range;

const MOST_SIGNATURE_LINES: usize = 12;

pub struct Outline<'a> {
    pub lines: Vec<&'a str>,
    /// For each line, the innermost `def` that it is in.
    functions: Vec<Option<usize>>,
}

impl<'a> Outline<'a> {
    pub fn of(source: &'a str) -> Self {
        let lines: Vec<_> = source.lines().collect();
        let (mut open, mut functions) = (Vec::<usize>::new(), Vec::new());
        for (at, line) in lines.iter().enumerate() {
            open.retain(|start| continues(line, lines[*start]));
            functions.push(open.last().copied());
            open.extend(function_named_by(line).map(|_| at));
        }
        Self { lines, functions }
    }

    pub fn runs_on_import(&self, at: usize) -> bool {
        self.functions[at].is_none()
    }

    /// The `def` that a line is in, with its default arguments. Empty if there is none.
    pub fn signature_above(&self, at: usize) -> Range<usize> {
        let Some(first) = self.functions.get(at).copied().flatten() else { return 0..0 };
        let mut depth = 0;
        let is_last = |line: &&str| {
            depth += line.matches('(').count() as isize - line.matches(')').count() as isize;
            depth <= 0
        };
        first..first + 1 + self.lines[first..].iter().take(MOST_SIGNATURE_LINES).position(is_last).unwrap_or(0)
    }

    /// A line, and those that are indented under it.
    pub fn block(&self, first: usize) -> Range<usize> {
        let under = self.lines[first + 1..].iter().take_while(|line| continues(line, self.lines[first]));
        let last = (1..).zip(under).filter(|(_, line)| !is_blank_or_comment(line)).last();
        first..first + 1 + last.map_or(0, |(count, _)| count)
    }
}

pub fn function_named_by(line: &str) -> Option<&str> {
    let line = line.trim_start();
    line.strip_prefix("async ").unwrap_or(line).strip_prefix("def ")?.split(['(', '[']).next()
}

pub fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

fn continues(line: &str, start: &str) -> bool {
    indent(line) > indent(start) || is_blank_or_comment(line) || line.trim_start().starts_with(')')
}

fn is_blank_or_comment(line: &str) -> bool {
    line.trim_start().chars().next().is_none_or(|first| first == '#')
}
