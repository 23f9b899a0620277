//! What JUnit's elements mean, across the dialects that runners write.

use std::path::Path;

use serde_json::Value;

use super::location::Locator;
use super::status::{self, worse};
use super::try_result::{FileLine, MAX_ID_BYTES, MAX_MESSAGE_BYTES, Try, TryResult, place_of, seconds_of};
use super::xml::{Excerpt, Tag};
use super::{Unusable, failed_check};
use crate::record::event::Event;
use crate::record::{Attempt, Case, CaseStatus, Fault, Phase};
use crate::text;

const MAX_CASES: usize = 2_000_000;
/// Faults, attempts and properties of one case, and errors of suites. Further ones still decide the status.
const MAX_KEPT: usize = 100;
const MAX_OUTPUT_BYTES: usize = 8000;
/// Once a file's failures have this much text, later ones keep only their message and location.
const MAX_DETAIL_BYTES: usize = 64 << 20;

pub struct CaseReader<'a> {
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
    TryResult(Box<TryResult>),
    /// `<system-out>` or `<system-err>` of a case.
    Output,
    /// Any other output, and the elements inside an output.
    Quoted,
    /// Its text belongs to the `TryResult` around it.
    StackTrace,
    /// A child of a case, such as `<status>`, and its text.
    Word(String, Excerpt),
    Other,
}

struct OpenCase {
    case: Case,
    place: Option<FileLine>,
    output: Excerpt,
    /// One of `status::KEYS` with a word that we do not know.
    unknown_word: Option<String>,
    /// The status of the first try after a failure.
    retried: Option<CaseStatus>,
}

impl OpenCase {
    fn take_word(&mut self, key: &str, word: &str) {
        match status::stated(word) {
            Some(status) => self.case.status = worse(self.case.status, status),
            None => drop(self.unknown_word.get_or_insert_with(|| format!("{key}=\"{}\"", text::head(word, 60)))),
        }
    }
}

impl<'a> CaseReader<'a> {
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
            [.., Element::TryResult(result)] | [.., Element::TryResult(result), Element::StackTrace] => {
                Some(&mut result.body)
            }
            [.., Element::Word(_, word)] => Some(word),
            [.., Element::Output] => self.open_cases.last_mut().map(|open| &mut open.output),
            _ => None,
        }
    }

    pub fn open(&mut self, tag: &Tag) -> Result<(), Unusable> {
        let element = match (tag.name.as_str(), self.elements.last()) {
            // Markup in a test's output that the runner did not escape is neither a case nor a verdict.
            (_, Some(Element::Output | Element::Quoted)) => Element::Quoted,
            // What a retry holds is about that try alone.
            (_, Some(Element::TryResult(retry))) if retry.attempt != Try::Deciding => match tag.name.as_str() {
                "stacktrace" | "failure" | "error" => Element::StackTrace,
                _ => Element::Quoted,
            },
            ("testsuites" | "testsuite", _) => {
                self.has_root = true;
                let name = tag.get("name").unwrap_or_default().to_owned();
                let may_be_pytests = name == "pytest" || tag.get("hostname").and(tag.get("timestamp")).is_some();
                self.suites.push(Suite { name, may_be_pytests });
                self.note_stop_of_suite(tag);
                Element::Suite
            }
            (other, None) => return Err(Unusable::NotJunit(format!("its root is <{}>", text::head(other, 60)))),
            ("testcase", _) => {
                self.open_case(tag)?;
                Element::Case
            }
            ("system-out" | "system-err", Some(Element::Case)) => Element::Output,
            ("system-out" | "system-err", _) => Element::Quoted,
            (key, Some(Element::Case)) if status::KEYS.contains(&key) => {
                let mut word = Excerpt::default();
                word.push(tag.get("value").unwrap_or_default().as_bytes());
                Element::Word(key.to_owned(), word)
            }
            ("stacktrace", _) => Element::StackTrace,
            ("property", _) => {
                self.add_property(tag);
                Element::Other
            }
            _ => TryResult::of(tag).map_or(Element::Other, |result| Element::TryResult(Box::new(result))),
        };
        self.elements.push(element);
        Ok(())
    }

    pub fn close(&mut self) {
        match self.elements.pop() {
            Some(Element::Suite) => drop(self.suites.pop()),
            Some(Element::Case) => self.close_case(),
            Some(Element::TryResult(result)) => self.add_result(&result),
            Some(Element::Word(key, word)) => self.add_word(&key, &word.text()),
            Some(Element::Output) => self.open_cases.last_mut().into_iter().for_each(|open| open.output.push(b"\n")),
            _ => {}
        }
    }

    pub fn finish(self) -> Result<Vec<Event>, Unusable> {
        if self.has_root { Ok(self.events) } else { Err(Unusable::NotJunit("it has no elements".into())) }
    }

    fn open_case(&mut self, tag: &Tag) -> Result<(), Unusable> {
        self.cases += 1;
        if self.cases > MAX_CASES {
            return Err(Unusable::TooLarge(format!("{MAX_CASES} cases")));
        }
        let name = tag.get("name").or(tag.get("id")).unwrap_or("unnamed");
        let id = match tag.get("classname").or(self.suite_name()) {
            Some(group) if group != name => format!("{group}::{name}"),
            _ => name.to_owned(),
        };
        let mut case = Case::new(text::head(&id, MAX_ID_BYTES), CaseStatus::Passed);
        case.duration_seconds = seconds_of(tag);
        // This is how pytest writes the case in which it was stopped, even when it then exits with 0.
        let is_nameless = ["name", "id", "classname"].iter().all(|key| tag.get(key).is_none());
        if is_nameless && self.suites.last().is_some_and(|suite| suite.may_be_pytests) {
            case.status = CaseStatus::Error;
            case.faults.push(crate::record::Fault::saying("pytest was stopped during this case."));
        }
        let mut open =
            OpenCase { case, place: place_of(tag), output: Excerpt::default(), unknown_word: None, retried: None };
        for (key, word) in status::KEYS.into_iter().filter_map(|key| Some((key, tag.get(key)?))) {
            open.take_word(key, word);
        }
        self.open_cases.push(open);
        Ok(())
    }

    /// The cases that it never got to are not in the file.
    fn note_stop_of_suite(&mut self, tag: &Tag) {
        let mut words = status::KEYS.into_iter().filter_map(|key| tag.get(key));
        if let Some(word) = words.find(|word| status::is_stop(word)).filter(|_| self.suite_errors < MAX_KEPT) {
            self.suite_errors += 1;
            let message =
                format!("{} did not finish: {}", self.suite_name().unwrap_or("A suite"), text::head(word, 60));
            self.events.push(Event::SuiteError(Fault::saying(message)));
        }
    }

    fn add_word(&mut self, key: &str, word: &str) {
        // `<result>` may also hold what the case measured.
        let is_bare_word = word.bytes().all(|sign| sign.is_ascii_alphabetic());
        let is_verdict = !word.is_empty() && (key != "result" || is_bare_word || status::stated(word).is_some());
        if let Some(open) = self.open_cases.last_mut().filter(|_| is_verdict) {
            open.take_word(key, word);
        }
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

    fn add_result(&mut self, result: &TryResult) {
        let Some(mut open) = self.open_cases.pop() else {
            if result.status.is_failure() && self.suite_errors < MAX_KEPT {
                self.suite_errors += 1;
                let mut fault = self.fault_of(result);
                fault.message = format!("{}: {}", self.suite_name().unwrap_or("A suite"), fault.message);
                self.events.push(Event::SuiteError(fault));
            }
            return;
        };
        let case = &mut open.case;
        match result.attempt {
            Try::Deciding => case.status = worse(case.status, result.status),
            Try::BeforeThePass => case.flaky = true,
            Try::AfterTheFailure => open.retried = open.retried.or(Some(result.status)),
        }
        let message = || result.message(&result.body.text());
        if result.status == CaseStatus::Skipped {
            case.reason = message();
        } else if result.attempt == Try::Deciding && case.faults.len() < MAX_KEPT {
            case.faults.push(Fault { phase: Some(Phase::Call), ..self.fault_of(result) });
        } else if result.attempt != Try::Deciding && case.attempts.len() < MAX_KEPT {
            case.attempts.push(Attempt { status: result.status, duration_seconds: result.seconds, message: message() });
        }
        self.open_cases.push(open);
    }

    fn fault_of(&mut self, result: &TryResult) -> Fault {
        let body = result.body.text();
        let message = result.message(&body).unwrap_or_default();
        let location = (result.place.as_ref().map(|(file, line)| self.locator.stated(file, *line)))
            .or_else(|| failed_check::in_boost_text(&body)?.1.map(|(file, line)| self.locator.stated(file, line)))
            .or_else(|| self.locator.deepest_in(&body))
            .or_else(|| self.locator.deepest_in(&message));
        Fault { message, location, traceback: self.afford(body).unwrap_or_default(), ..Fault::default() }
    }

    fn afford(&mut self, detail: String) -> Option<String> {
        self.detail_bytes += detail.len();
        (!detail.is_empty() && self.detail_bytes < MAX_DETAIL_BYTES).then_some(detail)
    }

    fn close_case(&mut self) {
        let Some(OpenCase { mut case, place, output, unknown_word, retried }) = self.open_cases.pop() else { return };
        if case.status == CaseStatus::Passed {
            // Only a case that did not pass is tried again.
            case.status = retried.or(unknown_word.as_ref().map(|_| CaseStatus::Error)).unwrap_or(case.status);
            let message = |word| format!("The runner gave {word}, which is not a known word for a pass.");
            case.faults
                .extend(unknown_word.map(|word| Fault { phase: Some(Phase::Call), ..Fault::saying(message(word)) }));
        }
        if case.status.is_failure() {
            let whole_output = output.text();
            let output = text::tail(&whole_output, MAX_OUTPUT_BYTES);
            if case.faults.is_empty() {
                case.faults.push(Fault { phase: Some(Phase::Call), ..Fault::default() });
            }
            for fault in &mut case.faults {
                fault.location = (fault.location.take())
                    .or_else(|| self.locator.deepest_in(&output))
                    .or_else(|| place.as_ref().map(|(file, line)| self.locator.stated(file, *line)));
                // CTest and VUnit say why only in the output.
                if failed_check::says_nothing(&fault.message) {
                    let said = if output.is_empty() { "The runner gave no message." } else { &output };
                    let check = failed_check::in_output(&whole_output).map(|line| text::head(line, MAX_MESSAGE_BYTES));
                    fault.message = check.unwrap_or_else(|| text::tail(said, 500));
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
