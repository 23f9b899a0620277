//! `test_envs.lock`: the checks that a person has approved.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;
use std::{fs, io};

use chrono::{DateTime, FixedOffset, Local, SubsecRound};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::cases::is_open_point;
use crate::files::{self, Durability};
use crate::harness::LOCK_FILE;
use crate::record::{Case, CaseStatus, Checks, Demands, ExecutionId, Inputs, RunMode, RunRecord};
use crate::refusal::{AtPath, Code, Result};
use crate::text;

const VERSION: u32 = 1;
const HEADING: &str =
    "# The checks that a person has approved. `test-envs approve` writes this file. Review it, and commit it.";

/// Approvals by the target's name in lower case, and then by mode and parameters.
#[derive(Debug, Default)]
pub struct Approvals(BTreeMap<String, BTreeMap<String, Approval>>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LockFile {
    version: u32,
    #[serde(default)]
    approved: BTreeMap<String, BTreeMap<String, Approval>>,
    /// The last line, so that a file that was cut short does not read as one with fewer approvals.
    #[serde(rename = "end")]
    _end: toml::Table,
}

/// One full run that a person has accepted.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    pub by: String,
    pub at: DateTime<FixedOffset>,
    pub run: ExecutionId,
    pub mode: RunMode,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub params: String,
    /// `HarnessRecord::code` of that run, and a digest of its harness files.
    pub code: Option<String>,
    pub harness: String,
    /// What that run had in `weakened`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub accepted: BTreeSet<String>,
    pub registry: Demands,
    pub cases: BTreeMap<String, Checks>,
}

impl Approval {
    /// Nothing for a run without a record of its harness.
    pub fn of(run: &RunRecord, by: String) -> Option<Self> {
        let harness = run.harness.as_ref()?;
        let is_judged = |case: &Case| case.status == CaseStatus::Passed || case.status.is_failure();
        let ran = run.cases.iter().filter(|case| is_judged(case) || is_open_point(run, case));
        Some(Self {
            by,
            at: Local::now().fixed_offset().trunc_subsecs(0),
            run: run.execution_id.clone(),
            mode: run.fixture_mode,
            params: run.about.params.to_string(),
            code: harness.code.clone(),
            harness: digest_of_files(&harness.inputs),
            accepted: run.weakened.iter().map(ToString::to_string).collect(),
            registry: harness.demands.get(&run.test_id)?.clone(),
            cases: ran.map(|case| (case.id.clone(), Checks::of(case))).collect(),
        })
    }

    pub fn is_like(&self, run: &RunRecord) -> bool {
        self.mode == run.fixture_mode && self.params == run.about.params.to_string()
    }

    fn write_to(&self, out: &mut String, table: &str) -> std::result::Result<(), toml::ser::Error> {
        let own = toml::Table::try_from(Self { cases: BTreeMap::new(), ..self.clone() })?;
        let _ = writeln!(out, "\n[{table}]");
        let lines = own.iter().filter(|(key, _)| !["registry", "cases"].contains(&key.as_str()));
        lines.for_each(|(key, value)| write_key(out, key, value));
        let _ = writeln!(out, "\n[{table}.registry]");
        toml::Table::try_from(&self.registry)?.iter().for_each(|(key, value)| write_key(out, key, value));
        let _ = writeln!(out, "\n[{table}.cases]");
        for (id, checks) in &self.cases {
            let checks = toml::Table::try_from(checks)?;
            if checks.is_empty() {
                let _ = writeln!(out, "{} = {{}}", quoted(id));
            }
            checks.iter().for_each(|(key, value)| write_key(out, &format!("{}.{key}", quoted(id)), value));
        }
        Ok(())
    }
}

/// Without the lock itself.
pub fn digest_of_files(inputs: &Inputs) -> String {
    let files = inputs.files.iter().filter(|(_, file)| file.shared.is_some());
    let all: String = files.map(|(path, file)| format!("{path}\0{}\0", file.content)).collect();
    hex::encode(&Sha256::digest(all)[..8])
}

/// Each item of a list has its own line, so that a review shows just the check that changed.
fn write_key(out: &mut String, key: &str, value: &toml::Value) {
    let _ = match value.as_array().filter(|items| !items.is_empty()) {
        Some(items) => {
            writeln!(out, "{key} = [\n{}]", items.iter().map(|item| format!("  {item},\n")).collect::<String>())
        }
        None => writeln!(out, "{key} = {value}"),
    };
}

fn quoted(key: &str) -> String {
    toml_edit::Key::new(key).to_string()
}

impl Approvals {
    /// Empty if there is no such file.
    pub fn read(root: &Path) -> Result<Self> {
        let damaged = |cause: String| {
            Code::InvalidRegistry.because(format!(
                "{LOCK_FILE} is damaged, so no run can be compared with what was approved: {}. Restore the file from \
                 git, or finish its merge.",
                text::head(cause.trim_end(), 200)
            ))
        };
        let bytes = match fs::read(root.join(LOCK_FILE)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            read => read.map_err(|cause| damaged(cause.to_string()))?,
        };
        let source = encoding_rs::UTF_8.decode(&bytes).0;
        let file: LockFile = toml::from_str(&source).map_err(|cause| {
            let start = cause.span().map_or(0, |span| span.start);
            let line = source.bytes().take(start).filter(|byte| *byte == b'\n').count() + 1;
            damaged(format!("line {line}: {}", cause.message()))
        })?;
        if file.version != VERSION {
            return Err(damaged(format!("its version {} needs another release of test-envs", file.version)));
        }
        Ok(Self(file.approved.into_iter().map(|(name, all)| (name.to_lowercase(), all)).collect()))
    }

    pub fn approvals_of<'a>(&'a self, target: &'a str) -> impl Iterator<Item = (&'a str, &'a Approval)> {
        self.0.get(&target.to_lowercase()).into_iter().flat_map(BTreeMap::values).map(move |one| (target, one))
    }

    /// The targets that were steps of `plan` when they were approved, in lower case.
    pub fn targets_in_plan(&self, plan: &str) -> impl Iterator<Item = &str> {
        let plan = plan.to_lowercase();
        let is_step = move |approval: &Approval| approval.registry.plans.contains_key(&plan);
        self.0.iter().filter(move |(_, all)| all.values().any(&is_step)).map(|(name, _)| name.as_str())
    }

    /// Replaces the approval with the same mode and parameters.
    pub fn add(&mut self, target: &str, approval: Approval) {
        let key = format!("{} {}", approval.mode, approval.params).trim_end().to_owned();
        self.0.entry(target.to_lowercase()).or_default().insert(key, approval);
    }

    pub fn retain(&mut self, target: &str, keeps: impl Fn(&Approval) -> bool) {
        self.0.entry(target.to_lowercase()).or_default().retain(|_, approval| keeps(approval));
    }

    pub fn set_registry(&mut self, target: &str, demands: &Demands) {
        let approvals = self.0.entry(target.to_lowercase()).or_default();
        approvals.values_mut().for_each(|approval| approval.registry = demands.clone());
    }

    /// Each of `registered` gets a place of its own, approved or not, so that git can merge approvals of two targets.
    pub fn write<'a>(mut self, root: &Path, registered: impl Iterator<Item = &'a str>) -> Result<()> {
        let path = root.join(LOCK_FILE);
        for name in registered {
            self.0.entry(name.to_lowercase()).or_default();
        }
        let mut out = format!("{HEADING}\nversion = {VERSION}\n");
        for (name, approvals) in &self.0 {
            let _ = writeln!(out, "\n# Start of {name}");
            for (key, approval) in approvals {
                let table = format!("approved.{}.{}", quoted(name), quoted(key));
                approval.write_to(&mut out, &table).map_err(io::Error::other).at(&path)?;
            }
            let _ = writeln!(out, "# End of {name}");
        }
        files::replace(&path, format!("{out}\n[end]\n").as_bytes(), Durability::Synced).at(&path)
    }
}
