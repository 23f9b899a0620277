//! What JUnit's elements mean, across the dialects that runners write.

use std::path::Path;

use serde_json::Value;

use super::Problem;
use super::location::Locator;
use super::xml::{Excerpt, Tag};
use crate::record::event::Event;
use crate::record::{Attempt, Case, CaseStatus, Fault, Phase};
use crate::text;

const MAX_CASES: usize = 2_000_000;
/// Faults, attempts and properties of one case, and errors of suites. Further ones still decide the status.
const MAX_KEPT: usize = 100;
const MAX_ID_BYTES: usize = 2000;
const MAX_MESSAGE_BYTES: usize = 2000;
const MAX_OUTPUT_BYTES: usize = 8000;
/// Once a file's failures have this much text, later ones keep only their message and location.
const MAX_DETAIL_BYTES: usize = 64 << 20;

pub struct Report<'a> {
    locator: Locator<'a>,
    elements: Vec<Element>,
    suites: Vec<Suite>,
    open_cases: Vec<OpenCase>,
    events: Vec<Event>,
    has_root: bool,
    cases: usize,
    suite_errors: usize,
    detail_bytes: usize,
}

struct Suite {
    name: String,
    /// By its name, or by attributes that pytest gives it under any name.
    may_be_pytests: bool,
}

/// An element that has not ended yet.
enum Element {
    Suite,
    Case,
    Finding(Box<Finding>),
    /// `<system-out>` or `<system-err>` of a case.
    Output,
    /// Any other output, and the elements inside an output.
    Quoted,
    /// Its text belongs to the finding around it.
    StackTrace,
    Other,
}

/// An element that says how a case, or one try of it, went.
struct Finding {
    status: CaseStatus,
    attempt: Try,
    message: Option<String>,
    kind: Option<String>,
    place: Option<Place>,
    seconds: f64,
    body: Excerpt,
}

#[derive(Clone, Copy, PartialEq)]
enum Try {
    /// The one that decides the case.
    Deciding,
    /// It failed, and a later one passed.
    BeforeThePass,
    /// It failed, as the first had.
    AfterTheFailure,
}

type Place = (String, u32);

struct OpenCase {
    case: Case,
    place: Option<Place>,
    output: Excerpt,
}

impl<'a> Report<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self {
            locator: Locator::new(root),
            elements: Vec::new(),
            suites: Vec::new(),
            open_cases: Vec::new(),
            events: Vec::new(),
            has_root: false,
            cases: 0,
            suite_errors: 0,
            detail_bytes: 0,
        }
    }

    /// Where the text at the present position belongs, if it is worth keeping.
    pub fn text_in_progress(&mut self) -> Option<&mut Excerpt> {
        match self.elements.as_mut_slice() {
            [.., Element::Finding(finding)] | [.., Element::Finding(finding), Element::StackTrace] => {
                Some(&mut finding.body)
            }
            [.., Element::Output] => self.open_cases.last_mut().map(|open| &mut open.output),
            _ => None,
        }
    }

    pub fn open(&mut self, tag: &Tag) -> Result<(), Problem> {
        let element = match (tag.name.as_str(), self.elements.last()) {
            // Markup in a test's output that the runner did not escape is neither a case nor a verdict.
            (_, Some(Element::Output | Element::Quoted)) => Element::Quoted,
            ("testsuites" | "testsuite", _) => {
                self.has_root = true;
                let name = tag.get("name").unwrap_or_default().to_owned();
                let may_be_pytests = name == "pytest" || tag.get("hostname").and(tag.get("timestamp")).is_some();
                self.suites.push(Suite { name, may_be_pytests });
                Element::Suite
            }
            (other, None) => return Err(Problem::NotJunit(format!("its root is <{}>", text::head(other, 60)))),
            ("testcase", _) => {
                self.open_case(tag)?;
                Element::Case
            }
            ("system-out" | "system-err", Some(Element::Case)) => Element::Output,
            ("system-out" | "system-err", _) => Element::Quoted,
            ("stacktrace", _) => Element::StackTrace,
            ("property", _) => {
                self.add_property(tag);
                Element::Other
            }
            _ => Finding::of(tag).map_or(Element::Other, |finding| Element::Finding(Box::new(finding))),
        };
        self.elements.push(element);
        Ok(())
    }

    pub fn close(&mut self) {
        match self.elements.pop() {
            Some(Element::Suite) => drop(self.suites.pop()),
            Some(Element::Case) => self.close_case(),
            Some(Element::Finding(finding)) => self.add_finding(&finding),
            Some(Element::Output) => self.open_cases.last_mut().into_iter().for_each(|open| open.output.push(b"\n")),
            _ => {}
        }
    }

    pub fn finish(self) -> Result<Vec<Event>, Problem> {
        if self.has_root { Ok(self.events) } else { Err(Problem::NotJunit("it has no elements".into())) }
    }

    fn open_case(&mut self, tag: &Tag) -> Result<(), Problem> {
        self.cases += 1;
        if self.cases > MAX_CASES {
            return Err(Problem::TooLarge(format!("{MAX_CASES} cases")));
        }
        let name = tag.get("name").or(tag.get("id")).unwrap_or("unnamed");
        let id = match tag.get("classname").or(self.suite_name()) {
            Some(group) if group != name => format!("{group}::{name}"),
            _ => name.to_owned(),
        };
        let stated = ["status", "result"].into_iter().filter_map(|key| tag.get(key)).map(stated_status);
        let mut case = Case::new(text::head(&id, MAX_ID_BYTES), stated.fold(CaseStatus::Passed, worse));
        case.duration_seconds = seconds_of(tag);
        // This is how pytest writes the case in which it was stopped, even when it then exits with 0.
        let is_nameless = ["name", "id", "classname"].iter().all(|key| tag.get(key).is_none());
        if is_nameless && self.suites.last().is_some_and(|suite| suite.may_be_pytests) {
            case.status = CaseStatus::Error;
            case.faults.push(crate::record::Fault::saying("pytest was stopped during this case."));
        }
        self.open_cases.push(OpenCase { case, place: place_of(tag), output: Excerpt::default() });
        Ok(())
    }

    fn suite_name(&self) -> Option<&str> {
        self.suites.last().map(|suite| suite.name.as_str()).filter(|name| !name.is_empty())
    }

    fn add_property(&mut self, tag: &Tag) {
        if let (Some(open), Some(name), Some(value)) = (self.open_cases.last_mut(), tag.get("name"), tag.get("value"))
            && open.case.metrics.len() < MAX_KEPT
            && self.detail_bytes < MAX_DETAIL_BYTES
        {
            let (name, value) = (text::head(name, 200), text::head(value, MAX_MESSAGE_BYTES));
            self.detail_bytes += name.len() + value.len();
            // Only where nothing is lost: `1.10` may be a version.
            let number = value.parse::<serde_json::Number>().ok().filter(|number| number.to_string() == value);
            open.case.metrics.insert(name, number.map_or(Value::String(value), Value::Number));
        }
    }

    fn add_finding(&mut self, finding: &Finding) {
        let Some(mut open) = self.open_cases.pop() else {
            if finding.status.is_failure() && self.suite_errors < MAX_KEPT {
                self.suite_errors += 1;
                let mut fault = self.fault_of(finding);
                fault.message = format!("{}: {}", self.suite_name().unwrap_or("A suite"), fault.message);
                self.events.push(Event::SuiteError(fault));
            }
            return;
        };
        let case = &mut open.case;
        if finding.attempt == Try::BeforeThePass {
            case.flaky = true;
        } else {
            case.status = worse(case.status, finding.status);
        }
        let message = || finding.message(&finding.body.text());
        if finding.status == CaseStatus::Skipped {
            case.reason = message();
        } else if finding.attempt == Try::Deciding && case.faults.len() < MAX_KEPT {
            case.faults.push(Fault { phase: Some(Phase::Call), ..self.fault_of(finding) });
        } else if finding.attempt != Try::Deciding && case.attempts.len() < MAX_KEPT {
            case.attempts.push(Attempt {
                status: finding.status,
                duration_seconds: finding.seconds,
                message: message(),
            });
        }
        self.open_cases.push(open);
    }

    fn fault_of(&mut self, finding: &Finding) -> Fault {
        let body = finding.body.text();
        let message = finding.message(&body).unwrap_or_default();
        let location = (finding.place.as_ref().map(|(file, line)| self.locator.stated(file, *line)))
            .or_else(|| self.locator.deepest_in(&body))
            .or_else(|| self.locator.deepest_in(&message));
        Fault { message, location, traceback: self.afford(body).unwrap_or_default(), ..Fault::default() }
    }

    fn afford(&mut self, detail: String) -> Option<String> {
        self.detail_bytes += detail.len();
        (!detail.is_empty() && self.detail_bytes < MAX_DETAIL_BYTES).then_some(detail)
    }

    fn close_case(&mut self) {
        let Some(OpenCase { mut case, place, output }) = self.open_cases.pop() else { return };
        if case.status.is_failure() {
            let output = text::tail(&output.text(), MAX_OUTPUT_BYTES);
            if case.faults.is_empty() {
                case.faults.push(Fault { phase: Some(Phase::Call), ..Fault::default() });
            }
            for fault in &mut case.faults {
                fault.location = (fault.location.take())
                    .or_else(|| self.locator.deepest_in(&output))
                    .or_else(|| place.as_ref().map(|(file, line)| self.locator.stated(file, *line)));
                // CTest says why only in the output.
                if matches!(fault.message.as_str(), "" | "Failed") {
                    let said = if output.is_empty() { "The runner gave no message." } else { &output };
                    fault.message = text::tail(said, 500);
                }
            }
            (case.output, case.reason) = (self.afford(output), None);
        }
        case.flaky &= case.status == CaseStatus::Passed;
        if !case.attempts.is_empty() {
            let message = case.faults.first().map(|fault| fault.message.clone());
            let deciding = Attempt { status: case.status, duration_seconds: case.duration_seconds, message };
            case.attempts.insert(if case.flaky { case.attempts.len() } else { 0 }, deciding);
        }
        self.events.push(Event::WholeCase(Box::new(case)));
    }
}

impl Finding {
    fn of(tag: &Tag) -> Option<Self> {
        let (status, attempt) = match tag.name.as_str() {
            "failure" => (CaseStatus::Failed, Try::Deciding),
            "error" => (CaseStatus::Error, Try::Deciding),
            "skipped" => (CaseStatus::Skipped, Try::Deciding),
            "flakyfailure" => (CaseStatus::Failed, Try::BeforeThePass),
            "flakyerror" => (CaseStatus::Error, Try::BeforeThePass),
            "rerunfailure" => (CaseStatus::Failed, Try::AfterTheFailure),
            "rerunerror" => (CaseStatus::Error, Try::AfterTheFailure),
            _ => return None,
        };
        Some(Self {
            status,
            attempt,
            message: tag.get("message").map(|message| text::printable(message.as_bytes())),
            kind: tag.get("type").map(str::to_owned),
            place: place_of(tag),
            seconds: seconds_of(tag),
            body: Excerpt::default(),
        })
    }

    fn message(&self, body: &str) -> Option<String> {
        let first_lines = || body.lines().take(5).collect::<Vec<_>>().join("\n");
        let message = self.message.clone().or_else(|| (!body.is_empty()).then(first_lines)).or(self.kind.clone());
        message.map(|message| text::head(&message, MAX_MESSAGE_BYTES))
    }
}

fn stated_status(word: &str) -> CaseStatus {
    match word.to_ascii_lowercase().replace([' ', '_', '-'], "").as_str() {
        "disabled" | "notrun" | "skip" | "skipped" | "suppressed" | "ignored" | "pending" | "untested" | "blocked" => {
            CaseStatus::Skipped
        }
        "fail" | "failed" | "failure" => CaseStatus::Failed,
        "error" | "errored" | "timeout" | "timedout" | "aborted" | "interrupted" | "crashed" | "broken" => {
            CaseStatus::Error
        }
        _ => CaseStatus::Passed,
    }
}

fn worse(one: CaseStatus, other: CaseStatus) -> CaseStatus {
    let ranked = [CaseStatus::Failed, CaseStatus::Error, CaseStatus::Skipped];
    ranked.into_iter().find(|status| [one, other].contains(status)).unwrap_or(CaseStatus::Passed)
}

fn place_of(tag: &Tag) -> Option<Place> {
    Some((text::head(tag.get("file")?, MAX_ID_BYTES), tag.get("line")?.parse().ok()?))
}

/// Java runners follow the locale: `1,234.56`, `1.234,56` or `0,5`. The last mark is the decimal one.
fn seconds_of(tag: &Tag) -> f64 {
    let written = tag.get("time").unwrap_or_default();
    let (whole, fraction) = written.rsplit_once(['.', ',']).unwrap_or((written, ""));
    let plain = || format!("{}.{fraction}", whole.replace(['.', ',', ' ', '\'', '\u{a0}', '\u{202f}'], "")).parse();
    written.parse().or_else(|_| plain()).ok().filter(|seconds: &f64| (0.0..1e9).contains(seconds)).unwrap_or(0.0)
}
