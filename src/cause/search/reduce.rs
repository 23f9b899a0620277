//! Cuts a set of changes down to the fewest that bring a failure.

/// Past this many, trying each one alone and each one left out would take too many trials.
const MOST_TO_POLISH: usize = 6;

/// `fails` gets sorted positions below `count`. It is known to hold for all of them, and not for none.
/// One guilty change takes about log2(count) + 1 calls.
pub fn fewest<E>(count: usize, mut fails: impl FnMut(&[usize]) -> Result<bool, E>) -> Result<Vec<usize>, E> {
    // All that come before `open`, with those in `needed`, are known to fail.
    let (mut needed, mut open) = (Vec::new(), count);
    while open > 0 && (needed.is_empty() || !fails(&needed)?) {
        let mut too_few = 0;
        while open - too_few > 1 {
            let middle = too_few.midpoint(open);
            let tried: Vec<_> = (0..middle).chain(needed.iter().copied()).collect();
            if fails(&tried)? { open = middle } else { too_few = middle }
        }
        open -= 1;
        needed.insert(0, open);
    }
    // Half of a change may not build, and then its other half has been taken along.
    if (2..=MOST_TO_POLISH).contains(&needed.len()) {
        for one in needed.clone() {
            if fails(&[one])? {
                return Ok(vec![one]);
            }
        }
        for one in needed.clone() {
            let others: Vec<_> = needed.iter().copied().filter(|other| *other != one).collect();
            if others.len() > 1 && fails(&others)? {
                needed = others;
            }
        }
    }
    Ok(needed)
}
