//! Numbers as a report shows them.

/// `value` to at most `digits` significant digits.
pub fn rounded(value: f64, digits: usize) -> String {
    if value.is_infinite() {
        return if value > 0.0 { "Infinity" } else { "-Infinity" }.into();
    }
    let near = format!("{value:.*e}", digits - 1).parse().ok().filter(|near: &f64| near.is_finite()).unwrap_or(value);
    match near.abs() {
        0.0 => "0".into(),
        1e-4..1e12 => near.to_string(),
        _ => format!("{near:e}"),
    }
}

/// A limit as it was typed. One that was computed, such as `10 / 3`, is rounded like a reading, unless its last digits
/// decide on which side one of the shown `readings` lies.
pub fn limit(value: f64, readings: &[String]) -> String {
    let readings = || readings.iter().filter_map(|shown| shown.parse::<f64>().ok());
    let keeps_sides = |shown: &String| {
        let near: f64 = shown.parse().unwrap_or(value);
        readings().all(|reading| reading.partial_cmp(&near) == reading.partial_cmp(&value))
    };
    let was_typed = rounded(value, 12) == rounded(value, 15);
    (if was_typed { 15 } else { fewest_digits(value) }..=17)
        .map(|digits| rounded(value, digits))
        .find(keeps_sides)
        .unwrap_or_else(|| value.to_string())
}

/// A reading, with as many digits as it takes to show on which side of each limit it lies.
pub fn reading(value: f64, limits: [Option<f64>; 2]) -> String {
    let keeps_sides = |shown: &String| {
        let near: f64 = shown.parse().unwrap_or(value);
        limits.iter().flatten().all(|limit| near.partial_cmp(limit) == value.partial_cmp(limit))
    };
    let digits = fewest_digits(value)..=17;
    digits.map(|digits| rounded(value, digits)).find(keeps_sides).unwrap_or_else(|| value.to_string())
}

/// At least six, and every one before the point.
fn fewest_digits(value: f64) -> usize {
    if value.abs() < 1e15 { (value.abs().log10() as usize + 2).max(6) } else { 6 }
}

pub fn duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match seconds {
        ..0.0005 => "<1 ms".into(),
        ..1.0 => format!("{:.0} ms", seconds * 1000.0),
        ..60.0 => format!("{seconds:.2} s"),
        ..3600.0 => format!("{} min {} s", whole / 60, whole % 60),
        _ => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

pub fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_moves_a_reading_onto_or_across_a_limit() {
        assert_eq!(reading(0.1 + 0.2, [None, Some(1.0)]), "0.3");
        assert_eq!(reading(0.1 + 0.2, [None, Some(0.3)]), "0.30000000000000004");
        assert_eq!(reading(3.400_000_01, [Some(3.2), Some(3.4)]), "3.40000001");
        assert_eq!(reading(168_000_123.0, [None, None]), "168000123");
        assert_eq!(reading(f64::NAN, [Some(1.0), None]), "NaN");
        assert_eq!(reading(-2.5e-9, [None, None]), "-2.5e-9");
    }

    #[test]
    fn a_limit_is_shown_in_full_only_where_it_would_look_equal_to_a_reading() {
        assert_eq!(limit(0.1 + 0.7, &["0.8".into()]), "0.7999999999999999");
        assert_eq!(limit(0.1 + 0.7, &["0.5".into(), "NaN".into()]), "0.8");
        assert_eq!(limit(10.0 / 3.0, &["3.1".into()]), "3.33333");
        assert_eq!(limit(10.0 / 3.0, &["3.333331".into()]), "3.333333");
        assert_eq!(limit(1.234_567_89, &["1".into()]), "1.23456789");
    }
}
