//! `[plan.NAME]`: its tables, their rules, and the runs that they stand for.

use std::collections::HashSet;

use chrono::NaiveDate;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{FILE_NAME, Registry};
use crate::record::{Case, Mode, ParamValue, Params, RunRecord, TargetKey, is_valid_name};
use crate::refusal::{Code, Result};
use crate::text;

pub const MAX_RUNS: usize = 20_000;

/// Runs that get one verdict and one document.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanTable {
    pub description: Option<String>,
    /// The requirements: a CSV file or a Markdown table, with the columns `id`, and `title` or `text`.
    pub specification: Option<String>,
    /// What to run, in this order.
    pub steps: Vec<StepTable>,
    /// Known failures that do not fail the plan.
    #[serde(default)]
    pub waivers: Vec<Waiver>,
    /// Lets the plan outlive the server or terminal that started it.
    #[serde(default)]
    pub detach: bool,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a step such as { target = \"CT-1\", mode = \"hil\" }")]
pub struct StepTable {
    /// A TEST ID or a scope.
    pub target: String,
    /// Default: the target's own.
    pub mode: Option<Mode>,
    /// Values that every run of this step gets.
    #[serde(default)]
    pub params: Params,
    /// A list of values for each parameter. The step runs every combination.
    #[serde(default)]
    pub matrix: IndexMap<String, Vec<ParamValue>>,
    /// How often each combination runs. Default: 1.
    pub repeat: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    /// The case's id. Without `[...]` it covers each of the test's parameter sets.
    pub case: String,
    /// Only in runs of this TEST ID or scope.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// Only in runs with these values.
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    /// Only failures whose message has this text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    pub reason: String,
    pub approved_by: String,
    /// The last day on which it is in force.
    #[serde(deserialize_with = "day")]
    pub expires: NaiveDate,
}

/// With or without quotes.
fn day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<NaiveDate, D::Error> {
    let written = toml::Value::deserialize(deserializer)?;
    let text = written.as_str().map(str::to_owned).or(written.as_datetime().map(ToString::to_string));
    text.and_then(|text| text.parse().ok())
        .ok_or_else(|| serde::de::Error::custom("`expires` must be a day, written as year-month-day: 2027-03-31"))
}

impl Waiver {
    /// Equal for two waivers that cover the same.
    pub fn scope(&self) -> String {
        format!("{} {} {} {:?}", self.case, self.target.as_deref().unwrap_or("*"), self.params, self.message)
    }

    pub fn covers_failure(&self, record: &RunRecord, case: &Case) -> bool {
        let is_in_each = |text: &String| case.faults.iter().all(|fault| fault.message.contains(text));
        self.covers(&record.test_id, &record.about.params, &case.id) && self.message.as_ref().is_none_or(is_in_each)
    }

    /// Whether it is about that case of that run, expired or not.
    pub fn covers(&self, target: &str, params: &Params, case_id: &str) -> bool {
        let (file, name) = self.case.split_at(self.case.find("::").unwrap_or(0));
        let rest = case_id.strip_prefix(&file.replace('\\', "/")).and_then(|rest| rest.strip_prefix(name));
        let is_given = |(name, wanted): (&String, &ParamValue)| params.get(name).is_some_and(|it| is_same(it, wanted));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('['))
            && self.target.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(target))
            && self.params.iter().all(is_given)
    }
}

fn is_same(a: &ParamValue, b: &ParamValue) -> bool {
    a == b || a.as_f64().is_some_and(|number| Some(number) == b.as_f64())
}

/// One combination of a step.
#[derive(Debug, Clone)]
pub struct Combination {
    pub target: TargetKey,
    pub mode: Mode,
    /// Checked, with the defaults.
    pub params: Params,
    pub repeat: usize,
}

impl PlanTable {
    pub fn run_count(&self) -> usize {
        self.steps.iter().map(StepTable::run_count).fold(0, usize::saturating_add)
    }
}

impl StepTable {
    pub fn run_count(&self) -> usize {
        self.matrix.values().fold(self.repeat.unwrap_or(1) as usize, |count, values| count.saturating_mul(values.len()))
    }

    fn sets(&self, name: &str) -> bool {
        self.params.contains_key(name) || self.matrix.contains_key(name)
    }

    /// The first parameter of the matrix changes least often.
    fn combinations(&self, start: Params) -> Vec<Params> {
        self.matrix.iter().fold(vec![start.overlaid(&self.params)], |so_far, (name, values)| {
            let with = |params: &Params, value: &ParamValue| {
                params.overlaid(&[(name.clone(), value.clone())].into_iter().collect())
            };
            so_far.iter().flat_map(|params| values.iter().map(|value| with(params, value))).collect()
        })
    }
}

impl Registry {
    /// In any letter case. Returns the registered spelling too.
    pub fn plan(&self, name: &str) -> Result<(&str, &PlanTable)> {
        let names = || self.file.plan.keys().map(String::as_str);
        let found = self.file.plan.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        found.map(|(name, table)| (name.as_str(), table)).ok_or_else(|| {
            let known = match text::head(&names().collect::<Vec<_>>().join(", "), 600) {
                known if known.is_empty() => "no [plan.NAME] table".to_owned(),
                known => format!("the plans {known}"),
            };
            let hint = text::did_you_mean(name, names());
            Code::UnknownTarget
                .because(format!("`{}` is not a plan.{hint} {FILE_NAME} has {known}.", text::head(name, 100)))
        })
    }

    /// In the order in which they run. `given` fills the parameters that a step leaves open.
    pub fn combinations(&self, plan: &PlanTable, given: &Params) -> Result<Vec<Combination>> {
        let keys = plan.steps.iter().map(|step| self.lookup(&step.target, None)).collect::<Result<Vec<_>>>()?;
        let shares = self.share_params(given, &keys)?;
        let is_used =
            |name: &str| plan.steps.iter().zip(&shares).any(|(step, own)| own.contains_key(name) && !step.sets(name));
        if let Some(name) = given.keys().find(|name| !is_used(name)) {
            return Err(Code::InvalidArgument
                .because(format!("The plan sets `{name}` itself in every step that has it. Leave it out.")));
        }
        let mut all = Vec::new();
        for ((step, target), share) in plan.steps.iter().zip(keys).zip(shares) {
            let mode = step.mode.or(self.default_mode(&target.name)).unwrap_or(Mode::Mock);
            for params in step.combinations(share) {
                let (params, repeat) = (self.resolve_params(&target, &params)?, step.repeat.unwrap_or(1) as usize);
                all.push(Combination { target: target.clone(), mode, params, repeat });
            }
        }
        Ok(all)
    }

    /// The first rule that a plan breaks: the keys that lead to it, and the message.
    pub(super) fn problem_in_plans(&self) -> Option<(Vec<String>, String)> {
        let mut names = HashSet::new();
        self.file.plan.iter().find_map(|(name, plan)| {
            let whole = |key: &str, message: String| Some((vec![key.to_owned()], String::new(), message));
            let item = |list: &str, noun: &str, position: usize, (key, message): (&str, String)| {
                (
                    vec![list.to_owned(), position.to_string(), key.to_owned()],
                    format!(", {noun} {}", position + 1),
                    message,
                )
            };
            let count = plan.run_count();
            let (keys, part, message) = if !is_valid_name(name) || !names.insert(name.to_lowercase()) {
                whole("", "a plan needs a name of its own, with letters, digits, `.`, `_` and `-`. Rename it.".into())
            } else if plan.steps.is_empty() {
                whole("steps", "`steps` needs a step, such as { target = \"CT-1\" }.".into())
            } else if count > MAX_RUNS {
                whole("steps", format!("it has {count} runs, and a plan may have {MAX_RUNS}. Split it."))
            } else {
                let steps = plan.steps.iter().map(|step| self.problem_in_step(step)).enumerate();
                let waivers = plan.waivers.iter().map(|waiver| self.problem_in_waiver(waiver)).enumerate();
                let steps = steps.filter_map(|(at, problem)| Some(item("steps", "step", at, problem?)));
                steps.chain(waivers.filter_map(|(at, problem)| Some(item("waivers", "waiver", at, problem?)))).next()
            }?;
            let keys = [vec!["plan".to_owned(), name.clone()], keys].concat();
            Some((keys, format!("[plan.{}]{part}: {message}", text::head(name, 100))))
        })
    }

    fn problem_in_step(&self, step: &StepTable) -> Option<(&'static str, String)> {
        let Ok(key) = self.lookup(&step.target, None) else { return Some(self.no_such_target(&step.target)) };
        let modes = self.target(&key).map_or(&[Mode::Mock][..], |target| target.modes());
        if let Some(mode) = step.mode.filter(|mode| !modes.contains(mode)) {
            return Some((
                "mode",
                format!("{} has no {mode} mode. Leave `mode` out, or add it to the target.", key.name),
            ));
        } else if step.repeat == Some(0) {
            return Some(("repeat", "`repeat` must be at least 1.".into()));
        }
        let wrong = |params: Params| self.share_params(&params, std::slice::from_ref(&key)).err();
        let in_matrix = step.matrix.iter().find_map(|(name, values)| {
            let mut singles = values.iter().map(|value| Params::from_iter([(name.clone(), value.clone())]));
            let mut seen = HashSet::new();
            let name = text::head(name, 100);
            if values.is_empty() || step.params.contains_key(&name) {
                Some(format!("`{name}` needs at least one value in `matrix`, and none in `params`."))
            } else if let Some(twice) = singles.clone().find(|one| !seen.insert(one.key())) {
                Some(format!("`matrix` has {twice} twice. Use `repeat` to run it more than once."))
            } else {
                singles.find_map(wrong).map(|refusal| refusal.message)
            }
        });
        in_matrix.map(|message| ("matrix", message)).or_else(|| Some(("params", wrong(step.params.clone())?.message)))
    }

    fn problem_in_waiver(&self, waiver: &Waiver) -> Option<(&'static str, String)> {
        let texts = [("case", &waiver.case), ("reason", &waiver.reason), ("approved_by", &waiver.approved_by)];
        let empty = texts.into_iter().find(|(_, text)| text.trim().is_empty());
        let unknown = waiver.target.as_ref().filter(|name| self.lookup(name, None).is_err());
        empty
            .map(|(key, _)| (key, format!("`{key}` is empty. Fill it in.")))
            .or(unknown.map(|name| self.no_such_target(name)))
    }

    fn no_such_target(&self, name: &str) -> (&'static str, String) {
        let hint = text::did_you_mean(name, self.targets().map(|target| target.name));
        ("target", format!("`{}` is not a registered TEST ID or scope.{hint}", text::head(name, 100)))
    }
}
