//! Commands about the project and this machine.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::Context;
use super::print::{self, items, plain};
use crate::record::{Detail, RunRecord, TestType};
use crate::refusal::Result;
use crate::registry::format::RegistryFile;
use crate::service::lists::{self, ListAllArgs};
use crate::service::{envs, setup};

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
    pub fn run(self, cli: &Context) -> Result<ExitCode> {
        match self {
            Self::List { query, full } => list(cli, ListAllArgs { query, detail: full.then_some(Detail::Full) })?,
            Self::Envs => {
                cli.show(envs::get_test_envs(&cli.service, &cli.call(), envs::EnvsArgs::default())?, environment)
            }
            Self::Setup => {
                let ready = json!({"ready": setup::setup(&cli.service.registry()?)?});
                cli.show(ready.clone(), |reply| format!("Ready: {}", plain(&reply["ready"])));
            }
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

fn list(cli: &Context, args: ListAllArgs) -> Result<()> {
    if cli.json {
        return lists::get_test_list_all(&cli.service, &cli.call(), args).map(|reply| print::line(&reply.to_string()));
    }
    let registry = cli.service.registry()?;
    let [test_ids, scopes] =
        [TestType::TestId, TestType::Scope].map(|kind| lists::page(&registry, kind, &args, 0, usize::MAX));
    let mut rows = vec![["NAME", "MODES", "PATH", ""].map(String::from).to_vec()];
    for entry in items(&test_ids["test_ids"]).iter().chain(items(&scopes["scopes"])) {
        let latest = items(&entry["latest"])
            .iter()
            .map(|run| format!("{} {}", plain(&run["fixture_mode"]), print::status(&run["status"])));
        let remarks = ["description", "problem", "note"].map(|key| plain(&entry[key])).into_iter().chain(latest);
        rows.push(vec![
            plain(entry.get("test_id").unwrap_or(&entry["scope"])),
            entry.get("fixture_modes").map_or("scope".into(), plain),
            if entry["path"].is_null() { "(command)".into() } else { crate::text::head(&plain(&entry["path"]), 60) },
            remarks.filter(|remark| !remark.is_empty()).collect::<Vec<_>>().join("; "),
        ]);
    }
    print::line(&if rows.len() > 1 {
        print::table(&rows)
    } else {
        "No target matches. `test-envs init` registers a project's tests.".into()
    });
    Ok(())
}

fn environment(reply: &Value) -> String {
    let facts = |value: &Value| match value.as_object() {
        Some(_) if value["configured"] == false => "not configured".into(),
        Some(_) if value["available"] == false => "not available".into(),
        Some(fields) => {
            let shown = fields.iter().filter(|(key, value)| {
                !["available", "configured"].contains(&key.as_str()) && !value.is_null() && !value.is_object()
            });
            shown.map(|(key, value)| format!("{key} {}", plain(value))).collect::<Vec<_>>().join(", ")
        }
        None => plain(value),
    };
    let mut rows = Vec::new();
    for (key, value) in reply.as_object().into_iter().flatten() {
        let label = console::style(if key == "mcp" { "gates" } else { key }).dim().to_string();
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        rows.extend(values.iter().map(|value| vec![label.clone(), facts(value)]));
    }
    print::table(&rows)
}
