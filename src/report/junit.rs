//! A result as JUnit XML, for CI servers.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::escape::visible;
use super::measurements::Shown;
use super::view::{in_words, split_suite};
use crate::record::{Case, CaseStatus, Fault, RunRecord, Status, Summary};
use crate::text;

type Xml = Writer<Vec<u8>>;

pub fn export(record: &RunRecord) -> io::Result<Vec<u8>> {
    let stand_ins = stand_ins(record);
    let cases = || record.cases.iter().chain(&stand_ins);
    let summary = Summary::of(cases());
    let totals = [
        ("name", record.test_id.clone()),
        ("tests", summary.total.to_string()),
        ("failures", summary.failed.to_string()),
        ("errors", summary.errors.to_string()),
        ("skipped", (summary.skipped + summary.not_run).to_string()),
        ("time", format!("{:.3}", record.duration_seconds)),
    ];
    let origin = [("timestamp", record.started_at.to_rfc3339()), ("hostname", record.station.clone())];
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    element(&mut xml, "testsuites", &totals).write_inner_content(|xml| {
        element(xml, "testsuite", &[&totals[..], &origin].concat()).write_inner_content(|xml| {
            write_properties(xml, run_properties(record))?;
            cases().try_for_each(|case| write_case(xml, record, case))
        })?;
        Ok(())
    })?;
    Ok([xml.into_inner(), b"\n".to_vec()].concat())
}

/// JUnit has no verdict of its own, so an error that no case shows becomes a case. Else it would read as a pass.
fn stand_ins(record: &RunRecord) -> Vec<Case> {
    let error = |name: String, fault| Case { faults: vec![fault], ..Case::new(name, CaseStatus::Error) };
    let numbered = record.collection_errors.iter().zip(1..);
    let mut cases: Vec<_> = numbered.map(|(fault, n)| error(format!("collection error {n}"), fault.clone())).collect();
    let is_shown = !cases.is_empty() || record.cases.iter().any(|case| case.status.is_failure());
    // A problem, such as a failed safe_state, is no case's own, however many of them failed.
    if matches!(record.status, Status::Error | Status::Fail) && (!is_shown || !record.problems.is_empty()) {
        let fault = Fault { traceback: record.problems.join("\n"), ..Fault::saying(in_words(record.outcome)) };
        cases.push(error(record.outcome.to_string(), fault));
    }
    cases
}

fn run_properties(record: &RunRecord) -> Vec<(String, String)> {
    let mut properties = vec![
        ("execution_id".into(), record.execution_id.to_string()),
        ("status".into(), record.status.to_string()),
        ("outcome".into(), record.outcome.to_string()),
        ("fixture_mode".into(), record.fixture_mode.to_string()),
        ("kind".into(), record.kind.to_string()),
    ];
    properties.extend(record.git.commit.clone().map(|commit| ("commit".into(), commit)));
    properties.extend(record.requested_by.iter().map(|who| ("requested_by".into(), who.to_string())));
    properties.extend(record.allowed_by.iter().map(|grant| ("allowed_by".into(), grant.user.clone())));
    properties
        .extend(record.drift.iter().map(|it| ("drift".into(), format!("{} ({}) {}", it.name, it.case_id, it.detail))));
    properties.extend(record.about.verifies.iter().map(|requirement| ("verifies".into(), requirement.clone())));
    let hashes = record.artifacts.iter().filter_map(|artifact| Some((&artifact.path, artifact.sha256.clone()?)));
    properties.extend(hashes.map(|(path, hash)| (format!("sha256:{path}"), hash)));
    properties
}

fn write_case(xml: &mut Xml, record: &RunRecord, case: &Case) -> io::Result<()> {
    let (suite, name) = split_suite(&case.id);
    let attributes = [
        ("classname", if suite.is_empty() { &record.test_id } else { suite }.to_owned()),
        ("name", name.to_owned()),
        ("time", format!("{:.3}", case.duration_seconds)),
    ];
    let start = element(xml, "testcase", &attributes);
    if case.status == CaseStatus::Passed && case.measurements.is_empty() {
        return start.write_empty().map(drop);
    }
    start.write_inner_content(|xml| {
        write_properties(xml, measurement_properties(case))?;
        let reason = || case.reason.clone().unwrap_or_else(|| case.status.as_str().replace('_', " "));
        if case.status.is_failure() {
            let message = case.faults.first().map_or_else(reason, |fault| text::first_line(&fault.message).to_owned());
            let details: Vec<_> = case.faults.iter().map(details_of).collect();
            let tag = if case.status == CaseStatus::Failed { "failure" } else { "error" };
            element(xml, tag, &[("message", message)])
                .write_text_content(BytesText::new(&visible(&details.join("\n\n"))))?;
        } else if case.status != CaseStatus::Passed {
            element(xml, "skipped", &[("message", reason())]).write_empty()?;
        }
        if let Some(output) = &case.output {
            xml.create_element("system-out").write_text_content(BytesText::new(&visible(output)))?;
        }
        Ok(())
    })?;
    Ok(())
}

/// `vcc` and, where they apply, `vcc.unit`, `vcc.points`, `vcc.min`, `vcc.max` and `vcc.result`.
fn measurement_properties(case: &Case) -> Vec<(String, String)> {
    let (mut properties, mut repeats) = (Vec::new(), text::Repeats::default());
    for one in &case.measurements {
        // Readers keep one property of each name.
        let name = repeats.numbered(&one.name).unwrap_or_else(|| one.name.clone());
        let Shown { value, min, max } = Shown::of(one);
        let parts = [
            ("", Some(value)),
            (".unit", one.unit.clone()),
            (".points", one.series.as_ref().map(|series| series.count.to_string())),
            (".min", min),
            (".max", max),
            (".result", one.has_limits().then(|| if one.passed { "pass" } else { "fail" }.into())),
        ];
        properties.extend(parts.into_iter().filter_map(|(ending, value)| Some((format!("{name}{ending}"), value?))));
    }
    properties
}

fn details_of(fault: &Fault) -> String {
    match fault.traceback.contains(&fault.message) {
        true => fault.traceback.clone(),
        false => format!("{}\n{}", fault.message, fault.traceback).trim_end().to_owned(),
    }
}

fn write_properties(xml: &mut Xml, properties: Vec<(String, String)>) -> io::Result<()> {
    if !properties.is_empty() {
        xml.create_element("properties").write_inner_content(|xml| {
            properties.into_iter().try_for_each(|(name, value)| {
                element(xml, "property", &[("name", name), ("value", value)]).write_empty().map(drop)
            })
        })?;
    }
    Ok(())
}

fn element<'a>(
    xml: &'a mut Xml,
    name: &'static str,
    attributes: &[(&str, String)],
) -> quick_xml::writer::ElementWriter<'a, Vec<u8>> {
    attributes
        .iter()
        .fold(xml.create_element(name), |element, (key, value)| element.with_attribute((*key, visible(value).as_str())))
}
