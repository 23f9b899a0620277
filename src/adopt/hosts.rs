//! Adds the server to an MCP host's project settings, with both gates closed.

use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, value};

use super::document::Document;
use crate::host;
use crate::refusal::{AtPath, Result};

const SERVER_NAME: &str = "test-envs";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum McpHost {
    Vscode,
    Claude,
    Cursor,
    Codex,
}

/// Paths are absolute, since some hosts ignore `cwd` or hand over a reduced PATH.
struct Launch {
    command: String,
    args: [String; 3],
    env: [(&'static str, String); 3],
}

impl McpHost {
    pub fn file(self) -> &'static str {
        match self {
            Self::Vscode => ".vscode/mcp.json",
            Self::Claude => ".mcp.json",
            Self::Cursor => ".cursor/mcp.json",
            Self::Codex => ".codex/config.toml",
        }
    }

    /// The settings with the server in them. An entry that is already there gets only the variables that it lacks.
    pub(super) fn with_server(self, settings: &Document, registry: &Path) -> Result<String> {
        let launch = Launch {
            command: std::env::current_exe().at(Path::new(SERVER_NAME))?.to_string_lossy().into_owned(),
            args: ["serve".into(), "--registry".into(), registry.to_string_lossy().into_owned()],
            env: [
                ("TEST_NAME", host::station_name()),
                (host::HIL_GATE, "false".into()),
                (host::MKDOCS_GATE, "false".into()),
            ],
        };
        let edited = match self {
            Self::Vscode => in_json(&settings.text, "servers", launch),
            Self::Claude | Self::Cursor => in_json(&settings.text, "mcpServers", launch),
            Self::Codex => in_toml(&settings.text, launch),
        };
        edited.map_err(|cause| settings.unusable(cause))
    }

    /// A warning if the settings lead to another project's registry, as they do after a move.
    pub(super) fn stale_entry(self, settings: &str, registry: &Path) -> Option<String> {
        let plain = |text: &str| text.replace("\\\\", "/").replace('\\', "/");
        let (settings, path) = (plain(settings), plain(&registry.to_string_lossy()));
        let is_stale = settings.contains("--registry") && !settings.contains(&path) && !settings.contains("${");
        is_stale.then(|| {
            format!(
                "{} does not name {path}. If the project has moved, delete its {SERVER_NAME} entry and run this again.",
                self.file()
            )
        })
    }
}

fn in_json(text: &str, list_key: &str, launch: Launch) -> Result<String, String> {
    // What the hosts themselves accept: comments and trailing commas.
    let options =
        ParseOptions { allow_missing_commas: false, allow_loose_object_property_names: false, ..Default::default() };
    let root = CstRootNode::parse(text, &options).map_err(|cause| cause.to_string())?;
    let no_object = |what: &str| format!("`{what}` is not an object");
    let top = root.object_value_or_create().ok_or("it does not hold a JSON object")?;
    let servers = top.object_value_or_create(list_key).ok_or_else(|| no_object(list_key))?;
    if servers.get(SERVER_NAME).is_none() {
        let entry = [
            ("type", CstInputValue::String("stdio".into())),
            ("command", CstInputValue::String(launch.command)),
            ("args", CstInputValue::Array(launch.args.map(CstInputValue::String).into())),
        ];
        servers.append(SERVER_NAME, CstInputValue::Object(entry.map(|(key, value)| (key.to_owned(), value)).into()));
    }
    let server = servers.object_value(SERVER_NAME).ok_or_else(|| no_object(SERVER_NAME))?;
    let env = server.object_value_or_create("env").ok_or_else(|| no_object("env"))?;
    for (name, setting) in launch.env {
        if env.get(name).is_none() {
            env.append(name, CstInputValue::String(setting));
        }
    }
    Ok(root.to_string())
}

fn in_toml(text: &str, launch: Launch) -> Result<String, String> {
    let mut document: DocumentMut = text.parse().map_err(|cause: toml_edit::TomlError| cause.to_string())?;
    let no_table = |what: &str| format!("`{what}` is not a table");
    let servers = document.entry("mcp_servers").or_insert_with(|| {
        let mut unwritten = Table::new();
        unwritten.set_implicit(true);
        Item::Table(unwritten)
    });
    let servers = servers.as_table_like_mut().ok_or_else(|| no_table("mcp_servers"))?;
    if !servers.contains_key(SERVER_NAME) {
        let mut entry = Table::new();
        entry["command"] = value(launch.command);
        entry["args"] = value(Array::from_iter(launch.args));
        servers.insert(SERVER_NAME, Item::Table(entry));
    }
    let server = servers.get_mut(SERVER_NAME).and_then(Item::as_table_like_mut).ok_or_else(|| no_table(SERVER_NAME))?;
    let env = server.entry("env").or_insert(value(InlineTable::new()));
    let env = env.as_table_like_mut().ok_or_else(|| no_table("env"))?;
    for (name, setting) in launch.env {
        if !env.contains_key(name) {
            env.insert(name, value(setting));
        }
    }
    Ok(document.to_string())
}
