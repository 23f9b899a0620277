//! Finds the check that failed, for runners whose `message` attribute does not say.

/// What simulators, and Boost.Test under CTest, print in the line of a failed check.
const MARKS: [&str; 9] = [
    "(assertion error):",
    "(assertion failure):",
    "(report error):",
    "(report failure):",
    "** Error:",
    "** Failure:",
    "** Fatal:",
    ": error: in \"",
    ": fatal error: in \"",
];

pub fn says_nothing(message: &str) -> bool {
    let message = message.trim_end_matches('.').to_ascii_lowercase();
    matches!(message.as_str(), "" | "fail" | "failed" | "failure" | "error" | "test failed" | "test failure")
}

/// The first line of a test's output that reports a failed check.
pub fn in_output(output: &str) -> Option<&str> {
    output.lines().find_map(|line| vunit(line).or(MARKS.iter().any(|mark| line.contains(mark)).then_some(line.trim())))
}

/// `10 ns - check - ERROR - message`
fn vunit(line: &str) -> Option<&str> {
    let mut fields = line.splitn(4, " - ").map(str::trim);
    let (time, level, message) = (fields.next()?, fields.nth(1)?, fields.next()?);
    let is_time = time.split_once(' ').is_some_and(|(count, unit)| count.parse::<f64>().is_ok() && unit.len() <= 3);
    (is_time && matches!(level, "ERROR" | "FAILURE")).then_some(message)
}

/// The message in the text of a Boost.Test failure, and the file and line if it has them.
pub fn in_boost_text(text: &str) -> Option<(String, Option<(&str, u32)>)> {
    let message = match text.lines().next()? {
        "ASSERTION FAILURE:" => text.split_once("\n- message: ")?.1.split("\n\n").next()?,
        "UNCAUGHT EXCEPTION:" => {
            text.split_once("EXCEPTION STACK TRACE:")?.1.split_once('\n')?.1.split("\n---").next()?
        }
        _ => return None,
    };
    let values = |name: &'static str| {
        let fields = text.lines().filter_map(|line| line.strip_prefix("- ")?.split_once(':'));
        fields.filter(move |(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    };
    // An exception has line 0, and then the place of the last check before it.
    let mut places = values("file").zip(values("line")).filter_map(|(file, line)| Some((file, line.parse().ok()?)));
    Some((message.trim().to_owned(), places.find(|(_, line)| *line > 0)))
}
