//! The table of tools. Every word here is in every prompt of every user, so each is kept short.

use std::sync::LazyLock;

use rmcp::model::Task;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::paging::Paged;
use super::{schema, tasks};
use crate::api::questions::OpenQuestion;
use crate::refusal::Result;
use crate::service::{self, Call, Service};

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// Hosts call these without asking the user, so none may start a program that the project chooses.
    Reads,
    /// Changes nothing itself, but starts the project's interpreter.
    Probes,
    Writes,
    /// Starts tests, and may become a task.
    Runs,
}

pub struct ToolReply {
    pub json: Value,
    /// Of a reply that shows a run or a campaign.
    pub task: Option<Task>,
    pub question: Option<OpenQuestion>,
}

impl ToolReply {
    pub fn of(reply: impl Paged) -> Self {
        let question = reply.execution().and_then(|run| run.question());
        Self { question, task: reply.execution().map(tasks::task_of), json: reply.to_json() }
    }
}

type Operation = dyn Fn(&Service, &Call, Map<String, Value>) -> Result<ToolReply> + Send + Sync;

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    pub schema: fn() -> Map<String, Value>,
    pub operation: Box<Operation>,
}

fn tool<Args: JsonSchema + DeserializeOwned + 'static, Reply: Paged + 'static>(
    name: &'static str,
    effect: Effect,
    operation: fn(&Service, &Call, Args) -> Result<Reply>,
    description: &'static str,
) -> Tool {
    let operation = Box::new(move |service: &Service, call: &Call, arguments| {
        // With a broken registry, that is the answer whatever the arguments.
        let args = schema::parse(arguments).map_err(|invalid| service.registry().err().unwrap_or(invalid))?;
        operation(service, call, args).map(ToolReply::of)
    });
    Tool { name, description, effect, schema: schema::of::<Args>, operation }
}

pub static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    use Effect::{Probes, Reads, Runs, Writes};
    use service::*;
    vec![
        tool(
            "get_test_envs",
            Probes,
            envs::get_test_envs,
            "Call first, or after an environment_error. Probes Python, pytest, Pandoc, MkDocs and Ollama; returns them \
             with this station's gates, its equipment, and `problems` with the fix for each.",
        ),
        tool(
            "get_test_list_pytest",
            Reads,
            lists::get_test_list_pytest,
            "Lists the TEST IDs that run_test_pytest accepts, with their modes and whether HIL is available here.",
        ),
        tool(
            "get_test_list_unittest",
            Reads,
            lists::get_test_list_unittest,
            "Lists the unit-test scopes that run_test_unittest accepts, with their test files.",
        ),
        tool(
            "get_test_list_all",
            Reads,
            lists::get_test_list_all,
            "Lists TEST IDs and scopes together. Use it to find what can run.",
        ),
        tool(
            "run_test_pytest",
            Runs,
            runs::run_test_pytest,
            "Runs one TEST ID, with mocks or on real hardware (hil, only if this machine allows it). Returns status \
             (PASS, FAIL, ERROR, SKIP, or RUNNING: then call get_run), failures with locations, `next` and report paths.",
        ),
        tool(
            "run_test_unittest",
            Runs,
            runs::run_test_unittest,
            "Runs a unit-test scope, never on hardware. Use it after a code change. Returns a run, as run_test_pytest does.",
        ),
        tool(
            "run_test_all",
            Runs,
            campaigns::run_test_all,
            "Runs every TEST ID, then the scopes. Use it before a commit. Returns the worst status, a line for each run, \
             and what was refused.",
        ),
        tool(
            "run_test_plan",
            Runs,
            plans::run_test_plan,
            "Qualifies a release: runs a plan's steps. Returns the verdict, each requirement's status and one document.",
        ),
        tool(
            "update_latest_result",
            Writes,
            reports::update_latest_result,
            "Writes a finished run's reports again, for instance as DOCX or HTML. Runs nothing. Returns that run.",
        ),
        tool(
            "update_mkdocs",
            Writes,
            publish::update_mkdocs,
            "Publishes a finished run to the MkDocs tree, if this machine allows it. Use it when asked to. \
             Returns the page's path.",
        ),
        tool(
            "get_run",
            Reads,
            inspect::get_run,
            "Waits for a RUNNING run or shows a finished one. With case_id, returns that case's traceback, locals, \
             output and measurements, without running it again.",
        ),
        tool(
            "get_run_log",
            Reads,
            inspect::get_run_log,
            "Returns a page of a run's output or of a `file` from its `files`, or the lines that match `search`. \
             The output works while it runs. Try get_run first.",
        ),
        tool(
            "cancel_run",
            Writes,
            inspect::cancel_run,
            "Stops a run in order (teardown, kill, safe state) and returns it with the results so far.",
        ),
        tool(
            "rerun_failed",
            Runs,
            runs::rerun_failed,
            "After a fix: runs only the failed, errored and unrun cases of a run, in the same mode. Returns a run; \
             `fixed` lists what now passes on changed code.",
        ),
        tool(
            "flaky_check",
            Runs,
            runs::flaky_check,
            "Use when a failure comes and goes. Repeats a target or one case in fresh processes; returns pattern (PPFPP), \
             verdict and failure_rate.",
        ),
        tool(
            "diagnose_failure",
            Reads,
            diagnosis::diagnose_failure,
            "After a FAIL: returns each cause with its source and locals, the diff since the last pass with the likely \
             files first, and a local model's guess if one is set up. Runs nothing.",
        ),
        tool(
            "find_cause",
            Runs,
            cause::find_cause,
            "Finds the commit and lines behind a failed run by testing older code in a scratch checkout. With no \
             earlier pass, ranks suspect lines.",
        ),
        tool(
            "verify_fix",
            Runs,
            cause::verify_fix,
            "Proves a fix: runs a failed run's code and today's under today's tests, until luck is ruled out.",
        ),
        tool(
            "get_test_history",
            Reads,
            history::get_test_history,
            "Since when does it fail? Lists a target's or case's runs, newest first, with notes and measurement trends.",
        ),
        tool(
            "get_branch_diff",
            Reads,
            diff::get_branch_diff,
            "Returns the files and diff since a branch or a target's last pass, uncommitted changes included, and the \
             targets that cover them.",
        ),
        tool(
            "get_test_coverage_for_file",
            Reads,
            coverage::get_test_coverage_for_file,
            "Returns a source file's percent, missing lines and the cases that executed it. Needs a run with `coverage`.",
        ),
        tool(
            "set_note",
            Writes,
            notes::set_note,
            "Replaces the note that shows beside a target or case, such as a known bench fault.",
        ),
    ]
});
