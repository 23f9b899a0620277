//! Adds the server to an MCP host's project settings, with both gates closed.

use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, value};

use super::document::ConfigFile;
use super::forwarded::{Forwarded, STATE_DIR};
use crate::host;
use crate::refusal::{AtPath, Result};
use crate::registry::Registry;

const SERVER_NAME: &str = "test-envs";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum McpHost {
    Vscode,
    Claude,
    Cursor,
    Codex,
}

/// Paths are absolute, since some hosts ignore `cwd` or hand over a reduced PATH.
struct ServerEntry {
    command: String,
    args: [String; 3],
    env: Vec<(String, String)>,
}

struct Edited {
    text: String,
    /// As the entry now has it.
    state_dir: Option<String>,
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
    pub(super) fn with_server(
        self,
        settings: &ConfigFile,
        registry: &Registry,
        warnings: &mut Vec<String>,
    ) -> Result<String> {
        let forwarded = Forwarded::of(registry);
        // A host that was started from the desktop lacks the terminal's variables, so this one is written out.
        let state_dir = host::setting(STATE_DIR).map(|_| host::state_dir().to_string_lossy().into_owned());
        let mut env = vec![
            ("TEST_NAME".into(), host::station_name()),
            (host::HIL_GATE.into(), "false".into()),
            (host::MKDOCS_GATE.into(), "false".into()),
        ];
        env.extend(state_dir.map(|folder| (STATE_DIR.into(), folder)));
        if self == Self::Cursor {
            // One that is not set would arrive as an empty text.
            let present = forwarded.names.iter().filter(|name| host::setting(name).is_some());
            env.extend(present.map(|name| (name.clone(), format!("${{env:{name}}}"))));
        }
        let entry = ServerEntry {
            command: std::env::current_exe().at(Path::new(SERVER_NAME))?.to_string_lossy().into_owned(),
            args: ["serve".into(), "--registry".into(), registry.path.to_string_lossy().into_owned()],
            env,
        };
        let edited = match self {
            Self::Vscode => in_json(&settings.text, "servers", entry),
            Self::Claude | Self::Cursor => in_json(&settings.text, "mcpServers", entry),
            Self::Codex => in_toml(&settings.text, entry, &forwarded),
        };
        let Edited { text, state_dir: written } = edited.map_err(|cause| settings.unusable(cause))?;
        let file = self.file();
        warnings.extend(self.stale_entry(&text, &registry.path));
        if let Some(written) =
            written.filter(|written| !written.contains("${") && Path::new(written) != host::state_dir())
        {
            warnings.push(format!(
                "{file} sets {STATE_DIR} to {written}, but this terminal uses {}. The two would not see each other's \
                 equipment locks. Make them the same.",
                host::state_dir().display()
            ));
        }
        if matches!(self, Self::Codex | Self::Cursor) && !forwarded.wildcards.is_empty() {
            warnings.push(format!(
                "{file} takes no wildcards, so for {} it names the variables that are set now. Run this again when \
                 there is a new one.",
                Vec::from_iter(forwarded.wildcards).join(", ")
            ));
        }
        Ok(text)
    }

    /// A warning if the settings lead to another project's registry, as they do after a move.
    fn stale_entry(self, settings: &str, registry: &Path) -> Option<String> {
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

fn in_json(text: &str, list_key: &str, ours: ServerEntry) -> Result<Edited, String> {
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
            ("command", CstInputValue::String(ours.command)),
            ("args", CstInputValue::Array(ours.args.map(CstInputValue::String).into())),
        ];
        servers.append(SERVER_NAME, CstInputValue::Object(entry.map(|(key, value)| (key.to_owned(), value)).into()));
    }
    let server = servers.object_value(SERVER_NAME).ok_or_else(|| no_object(SERVER_NAME))?;
    let env = server.object_value_or_create("env").ok_or_else(|| no_object("env"))?;
    for (name, setting) in ours.env {
        if env.get(&name).is_none() {
            env.append(&name, CstInputValue::String(setting));
        }
    }
    let state_dir = env.get(STATE_DIR).and_then(|setting| setting.value()?.as_string_lit()?.decoded_value().ok());
    Ok(Edited { text: root.to_string(), state_dir })
}

fn in_toml(text: &str, ours: ServerEntry, forwarded: &Forwarded) -> Result<Edited, String> {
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
        entry["command"] = value(ours.command);
        entry["args"] = value(Array::from_iter(ours.args));
        servers.insert(SERVER_NAME, Item::Table(entry));
    }
    let server = servers.get_mut(SERVER_NAME).and_then(Item::as_table_like_mut).ok_or_else(|| no_table(SERVER_NAME))?;
    let env = server.entry("env").or_insert(value(InlineTable::new()));
    let env = env.as_table_like_mut().ok_or_else(|| no_table("env"))?;
    for (name, setting) in ours.env {
        if !env.contains_key(&name) {
            env.insert(&name, value(setting));
        }
    }
    let state_dir = env.get(STATE_DIR).and_then(Item::as_str).map(str::to_owned);
    // Codex hands on only a few variables of its own choice, and these.
    let listed = server.entry("env_vars").or_insert(value(Array::new()));
    let listed = listed.as_array_mut().ok_or("`env_vars` is not a list")?;
    for name in &forwarded.names {
        if !listed.iter().any(|known| known.as_str() == Some(name)) {
            listed.push(name);
        }
    }
    Ok(Edited { text: document.to_string(), state_dir })
}
