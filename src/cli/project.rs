//! Commands about the project and this machine.

use std::process::ExitCode;

use serde::Serialize;
use serde_json::Value;

use super::Terminal;
use super::gate::terms_text;
use super::print::{self, safe};
use crate::api::envs::{EnvsArgs, EnvsReply};
use crate::api::lists::{Entries, ListAllArgs, ListAllReply, ListEntry, ListedPath, ListedTarget};
use crate::record::{Detail, RunRecord};
use crate::refusal::Result;
use crate::registry::format::RegistryFile;
use crate::service::{Call, envs, lists, setup};
use crate::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the TEST IDs and scopes that may run
    List {
        /// Text in a name, path, description or category
        query: Option<String>,
        /// Add settings and the latest results
        #[arg(long)]
        full: bool,
    },
    /// Probe this machine's Python, Pandoc, MkDocs, Ollama, gates and equipment
    Envs,
    /// Create the virtualenv, and install pytest, coverage and the project's requirements
    Setup,
    /// Print a JSON Schema
    Schema { of: Schema },
}

#[derive(Clone, clap::ValueEnum)]
pub enum Schema {
    /// For test_envs.toml
    Registry,
    /// For result files
    Result,
}

impl Command {
    pub fn run(self, cli: &Terminal) -> Result<ExitCode> {
        match self {
            Self::List { query, full } => {
                let call = if cli.json { cli.call() } else { Call { page_bytes: usize::MAX, ..cli.call() } };
                let args = ListAllArgs { query, detail: full.then_some(Detail::Full) };
                cli.show_whole(lists::get_test_list_all(&cli.service, &call, args)?, list_text);
            }
            Self::Envs => cli.show(envs::get_test_envs(&cli.service, &cli.call(), EnvsArgs::default())?, envs_text),
            Self::Setup => cli
                .show_uncut(setup::setup(&cli.service.registry()?)?, |reply| format!("Ready: {}", facts(&reply.ready))),
            Self::Schema { of } => {
                let generator = schemars::generate::SchemaSettings::draft07().into_generator();
                let schema = match of {
                    Schema::Registry => generator.into_root_schema_for::<RegistryFile>(),
                    Schema::Result => generator.into_root_schema_for::<RunRecord>(),
                };
                print::line(&format!("{:#}", schema.to_value()));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn list_text(reply: &ListAllReply) -> String {
    let mut rows = vec![["NAME", "MODES", "PATH", ""].map(String::from).to_vec()];
    for list in [&reply.test_ids, &reply.scopes] {
        let (Entries::TestIds(entries) | Entries::Scopes(entries)) = &list.entries;
        rows.extend(entries.iter().flat_map(|entry| [list_row(entry)].into_iter().chain(param_rows(entry))));
    }
    rows.extend(
        reply.plans.iter().map(|plan| {
            vec![plan.plan.clone(), "plan".into(), format!("({} runs)", plan.runs), facts(&plan.description)]
        }),
    );
    if rows.len() > 1 {
        print::table(&rows)
    } else {
        "No target matches. `test-envs init` registers a project's tests.".into()
    }
}

fn param_rows(entry: &ListEntry) -> impl Iterator<Item = Vec<String>> {
    entry.params.iter().map(|(name, table)| {
        let default = table.default.as_ref().map_or("required".into(), |value| format!("default {value}"));
        let about = table.description.as_ref().map(|about| format!("; {about}")).unwrap_or_default();
        vec![format!("  --param {name}"), String::new(), String::new(), safe(&format!("{table}, {default}{about}"))]
    })
}

fn list_row(entry: &ListEntry) -> Vec<String> {
    let (name, modes, path) = match &entry.target {
        ListedTarget::TestId { test_id, fixture_modes, path, .. } => (test_id, facts(fixture_modes), path),
        ListedTarget::Scope { scope, path, .. } => (scope, "scope".into(), path),
    };
    let path = if matches!(path, ListedPath::Command) { "(command)".into() } else { text::head(&facts(path), 60) };
    let latest = entry.details.iter().flat_map(|details| &details.latest);
    let latest = latest.map(|run| format!("{} {}", run.fixture_mode, print::status(run.status)));
    let gate = match &entry.target {
        ListedTarget::TestId { grant: Some(terms), .. } => Some(format!("hil allowed {}", terms_text(terms))),
        ListedTarget::TestId { hil_needs: Some(_), .. } => Some("hil needs a grant".into()),
        ListedTarget::TestId { hil_stations, .. } if !hil_stations.is_empty() => {
            Some(format!("hil on {}", hil_stations.join(", ")))
        }
        _ => None,
    };
    let remarks = [&entry.description, &entry.problem, &entry.note].map(facts).into_iter().chain(gate).chain(latest);
    vec![name.clone(), modes, path, remarks.filter(|remark| !remark.is_empty()).collect::<Vec<_>>().join("; ")]
}

fn envs_text(reply: &EnvsReply) -> String {
    let EnvsReply { python, pandoc, mkdocs, ollama, .. } = reply;
    let probed = |available: bool, fields: &[(&str, String)]| {
        let set = fields.iter().filter(|(_, value)| !value.is_empty());
        let set: Vec<_> = set.map(|(name, value)| format!("{name} {value}").trim_start().to_owned()).collect();
        if available { set.join(", ") } else { "not available".into() }
    };
    let interpreter =
        [("", facts(&python.versions)), ("path", facts(&python.path)), ("virtualenv", facts(&python.virtualenv))];
    let site = [("version", facts(&mkdocs.program.version)), ("docs_dir", facts(&mkdocs.docs_dir))];
    let model = if ollama.configured {
        probed(ollama.available, &[("", facts(&ollama.server))])
    } else {
        "not configured".into()
    };
    let mut rows = vec![
        ("test_name", safe(&reply.station)),
        ("project", safe(&reply.project)),
        ("registry", facts(&reply.registry)),
        ("version", reply.version.into()),
        ("os", safe(&reply.os)),
        ("python", probed(python.available, &interpreter)),
        ("pandoc", probed(pandoc.program.available, &[("version", facts(&pandoc.program.version))])),
        ("mkdocs", probed(mkdocs.program.available, &site)),
        ("ollama", model),
        ("gates", facts(&reply.gates)),
    ];
    rows.extend(reply.equipment.iter().map(|one| ("equipment", facts(one))));
    rows.extend(reply.live_runs.iter().map(|id| ("live_runs", id.to_string())));
    rows.extend(reply.problems.iter().map(|problem| ("problems", safe(problem))));
    if let Some(lab) = &reply.lab {
        rows.extend(lab.stations.iter().map(|station| ("stations", facts(station))));
        rows.extend(lab.more_stations.iter().map(|more| ("more_stations", facts(more))));
    }
    let row = |(label, facts)| vec![console::style(label).dim().to_string(), facts];
    print::table(&rows.into_iter().map(row).collect::<Vec<_>>())
}

/// Any value on one line. A struct gives the name and value of each field that is set.
pub(super) fn facts(value: &impl Serialize) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    let item = |item: &Value| if item.is_object() { item.to_string() } else { facts(item) };
    match serde_json::to_value(value).unwrap_or_default() {
        Value::Object(mut fields) => {
            fields.retain(|_, value| !value.is_null());
            joined(fields.iter().map(|(name, value)| format!("{name} {}", facts(value))).collect())
        }
        Value::Array(items) => joined(items.iter().map(item).collect()),
        other => safe(&text::word(other)),
    }
}
