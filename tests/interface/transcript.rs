//! Calls tools and commands in one project, and writes down what they answer.

use std::fmt::Write;

use regex::Regex;

use crate::common::*;
use crate::stable::Stabilizer;

pub struct Transcript<'a> {
    project: &'a Project,
    pub host: Host,
    pub stable: Stabilizer,
    /// What was asked, and the answer.
    entries: Vec<(String, String)>,
}

impl<'a> Transcript<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self { project, host: project.serve(), stable: Stabilizer::new(project), entries: Vec::new() }
    }

    /// Records a tool's reply or refusal.
    #[track_caller]
    pub fn tool(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.host.begin(tool, arguments.clone());
        let result = self.host.result(id);
        let refused = result["isError"] == true;
        let reply = Host::reply_in(&result, refused);
        self.add_json(&format!("{tool} {arguments}{}", if refused { " -> isError" } else { "" }), &reply);
        reply
    }

    /// Follows `next_cursor`, and returns the entries under `key` of all pages. How many fit on a page depends on the
    /// length of paths and durations, so only the first and the last entry are recorded, each in its page.
    #[track_caller]
    pub fn pages(&mut self, first: Value, key: &str, tool: &str, mut arguments: Value) -> Vec<Value> {
        let title = format!("{tool} {arguments}");
        let mut pages = vec![first];
        while let Some(cursor) = pages.last().unwrap().get("next_cursor").filter(|cursor| cursor.is_string()) {
            arguments["cursor"] = cursor.clone();
            pages.push(self.host.call(tool, arguments.clone()));
        }
        assert!(pages.len() > 1, "it should not fit in one reply: {:#}", pages[0]);
        let entries_of = |page: &Value| match &page[key] {
            Value::String(text) => text.lines().map(Value::from).collect(),
            entries => list(entries).to_vec(),
        };
        let entries: Vec<_> = pages.iter().flat_map(entries_of).collect();
        let number = Regex::new(r"\d+").unwrap();
        for (which, page, entry) in [("first", pages.first(), entries.first()), ("last", pages.last(), entries.last())]
        {
            let mut page = page.unwrap().clone();
            page[key] = json!([entry]);
            for varying in ["more", "next_cursor"] {
                if let Some(Value::String(text)) = page.get_mut(varying) {
                    *text = number.replace_all(text, "N").into_owned();
                }
            }
            self.add_json(&format!("{title}: the {which} page, with the {which} of {} entries", entries.len()), &page);
        }
        entries
    }

    /// Records the result or the error of any other MCP request.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) {
        let id = self.host.send(method, params.clone());
        let response = self.host.response(id);
        self.add_json(&format!("{method} {params}"), response.get("result").unwrap_or(&response["error"]));
    }

    /// Records a command's output and exit code. Spaces part the arguments, and `+` is a space inside one.
    #[track_caller]
    pub fn command(&mut self, line: &str) -> Output {
        let words: Vec<_> = line.split(' ').map(|word| word.replace('+', " ")).collect();
        let output = Output::of(self.project.command(&[]).args(&words));
        let title = self.stable.text(&format!("$ test-envs {line} -> exit {}", output.code));
        let mut answer = if line.ends_with("--json") && !output.stdout.is_empty() {
            self.stable.json(&output.json()) + "\n"
        } else {
            self.stable.text(&output.stdout)
        };
        for line in self.stable.text(&output.stderr).lines() {
            writeln!(answer, "stderr: {line}").unwrap();
        }
        self.entries.push((title, answer.trim_end().to_owned()));
        output
    }

    /// Records a command as a person sees it, then with `--json`, and returns the second output.
    #[track_caller]
    pub fn both(&mut self, line: &str) -> Output {
        self.command(line);
        self.command(&format!("{line} --json"))
    }

    pub fn add_json(&mut self, title: &str, value: &Value) {
        let entry = (self.stable.text(title), self.stable.json(value));
        self.entries.push(entry);
    }

    pub fn add_text(&mut self, title: &str, text: &str) {
        let entry = (self.stable.text(title), self.stable.text(text.trim_end()));
        self.entries.push(entry);
    }

    /// Compares all that was recorded since the last call with `snapshots/NAME.snap`.
    #[track_caller]
    pub fn check(&mut self, name: &str) {
        let entries = std::mem::take(&mut self.entries);
        let mut whole = String::new();
        for (place, (title, answer)) in entries.iter().enumerate() {
            match entries[..place].iter().find(|(_, earlier)| earlier == answer && answer.contains('\n')) {
                Some((earlier, _)) => writeln!(whole, "## {title}\n(the same as {earlier})\n"),
                None => writeln!(whole, "## {title}\n{answer}\n"),
            }
            .unwrap();
        }
        snapshot(name, &whole);
    }
}

#[track_caller]
pub fn snapshot(name: &str, text: &str) {
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}

pub fn id(run: &Value) -> String {
    text(&run["execution_id"]).to_owned()
}

/// A `command` that needs no Python: it reports the cases in `file`, and exits with 0.
pub fn copying(file: &str) -> String {
    format!("command = ['cp', '{file}', '{{junit}}']")
}

pub const PASSING_XML: &str = "<testsuite><testcase classname='crc' name='empty' time='0.5'/></testsuite>";
pub const FAILING_XML: &str = "<testsuite><testcase classname='crc' name='empty' time='0.5'/>\
    <testcase classname='crc' name='long'><failure message='expected 7, got 9'>crc.c:12</failure></testcase></testsuite>";
