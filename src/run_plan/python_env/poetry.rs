//! Finds a Poetry project's virtualenv by Poetry's own rules. Asking Poetry would add a second to every run.

use std::path::{Path, PathBuf};

use super::{Pyproject, children, conda, name_of, short_digest, toml_of, value_at, with_home};
use crate::host;
use crate::run_plan::interpreter::{self, DEFAULT_VIRTUALENV};

pub fn environment(project: &Pyproject) -> Result<Option<PathBuf>, String> {
    let settings = Settings::of(&project.folder);
    let in_project = project.folder.join(DEFAULT_VIRTUALENV);
    if in_project.is_dir() && !settings.is_off("virtualenvs.in-project") {
        return Ok(Some(in_project));
    }
    let (home, mark) = (settings.virtualenvs(), mark_of(&project.folder));
    // `poetry env use` writes its choice here.
    let choices = toml_of(&home.join("envs.toml"));
    let mut choices = choices.iter().filter_map(toml::Value::as_table).flatten();
    if let Some((name, choice)) = choices.find(|(name, _)| name.ends_with(&mark)) {
        return Ok(choice.get("minor").and_then(toml::Value::as_str).map(|it| home.join(format!("{name}-py{it}"))));
    }
    let active = host::setting("VIRTUAL_ENV").map(PathBuf::from).or_else(conda::active);
    if active.is_some() || settings.is_off("virtualenvs.create") {
        return Ok(active);
    }
    let mut found = children(&home);
    found.retain(|folder| name_of(folder).contains(&format!("{mark}-py")));
    if found.len() < 2 {
        return Ok(found.pop());
    }
    let real_python = |python: Option<PathBuf>| dunce::canonicalize(python?).ok();
    let preferred = real_python(interpreter::on_path());
    let fitting = found.into_iter().find(|folder| real_python(interpreter::in_folder(folder)) == preferred);
    let unclear = "Poetry has several virtualenvs for this project. Choose one with `poetry env use`.";
    fitting.map(Some).ok_or(unclear.into())
}

/// The part of a virtualenv's name that stands for the project's folder.
fn mark_of(folder: &Path) -> String {
    let folder = dunce::canonicalize(folder).unwrap_or(folder.to_owned()).to_string_lossy().into_owned();
    let folder = if cfg!(windows) { folder.to_lowercase() } else { folder };
    format!("-{}", short_digest(&folder))
}

/// The project's, then the user's.
struct Settings(Vec<toml::Value>);

impl Settings {
    fn of(project: &Path) -> Self {
        let user = host::setting("POETRY_CONFIG_DIR");
        let user = user
            .map(|folder| with_home(&folder))
            .unwrap_or_else(|| user_folder("APPDATA", "~/Library/Application Support", "XDG_CONFIG_HOME", "~/.config"));
        Self([project.join("poetry.toml"), user.join("config.toml")].iter().filter_map(|it| toml_of(it)).collect())
    }

    fn get(&self, key: &str) -> Option<String> {
        let variable = format!("POETRY_{}", key.replace(['.', '-'], "_").to_uppercase());
        let written = || self.0.iter().find_map(|document| value_at(document, key)).map(crate::text::word);
        host::setting(&variable).or_else(written)
    }

    fn is_off(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| !["true", "1"].contains(&value.to_lowercase().as_str()))
    }

    fn virtualenvs(&self) -> PathBuf {
        let cache = self.get("cache-dir").map(|folder| with_home(&folder)).unwrap_or_else(|| {
            let own = user_folder("LOCALAPPDATA", "~/Library/Caches", "XDG_CACHE_HOME", "~/.cache");
            if cfg!(windows) { own.join("Cache") } else { own }
        });
        let path = self.get("virtualenvs.path").unwrap_or("{cache-dir}/virtualenvs".into());
        with_home(&path.replace("{cache-dir}", &cache.to_string_lossy()))
    }
}

fn user_folder(windows_variable: &str, on_macos: &str, unix_variable: &str, on_unix: &str) -> PathBuf {
    let variable = host::setting(if cfg!(windows) { windows_variable } else { unix_variable });
    with_home(&variable.unwrap_or(if cfg!(target_os = "macos") { on_macos } else { on_unix }.into())).join("pypoetry")
}
