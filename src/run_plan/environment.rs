//! The scrubbed environment that tests and bench commands get.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;

use glob::{MatchOptions, Pattern};

use super::secrets::{self, Secrets};

pub type Variables = BTreeMap<String, String>;

/// What shells, desktops and toolchains need. None carries a credential or changes which tests run.
const BASICS: &str = "PATH HOME USER LOGNAME SHELL TERM TZ LANG LANGUAGE LC_* TMPDIR TEMP TMP DISPLAY WAYLAND_DISPLAY \
    XAUTHORITY XDG_* LD_LIBRARY_PATH DYLD_LIBRARY_PATH SSL_CERT_FILE SSL_CERT_DIR PYENV_ROOT PYENV_VERSION \
    CONDA_PREFIX CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN JAVA_HOME GOPATH GOROOT CC CXX PKG_CONFIG_PATH SDKROOT \
    DEVELOPER_DIR SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT USERPROFILE USERNAME USERDOMAIN HOMEDRIVE HOMEPATH \
    APPDATA LOCALAPPDATA PROGRAMDATA PROGRAMFILES* PROGRAMW6432 COMMONPROGRAM* ALLUSERSPROFILE PUBLIC COMPUTERNAME OS \
    NUMBER_OF_PROCESSORS PROCESSOR_* PSMODULEPATH INCLUDE LIB LIBPATH WINEPREFIX WINEDEBUG";

/// The server's variables that are basics or match one of `patterns`.
pub fn passed<'a>(patterns: impl IntoIterator<Item = &'a String>) -> Variables {
    let patterns = patterns.into_iter().map(String::as_str).chain(BASICS.split_whitespace());
    let patterns: Vec<_> = patterns.filter_map(|pattern| Pattern::new(pattern).ok()).collect();
    let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    of_server().filter(|(name, _)| patterns.iter().any(|pattern| pattern.matches_with(name, options))).collect()
}

/// Those of `given` that the registry set or passed on, without any that holds a secret.
pub fn configured(given: &Variables) -> Variables {
    let (basics, secrets) = (passed([]), Secrets::new(&secrets::values_in(given)));
    let is_kept = |(name, value): &(String, String)| {
        basics.get(name) != Some(value) && !secrets::is_secret(name) && !secrets.occur_in(value.as_bytes())
    };
    given.clone().into_iter().filter(is_kept).collect()
}

pub fn build<'a>(
    patterns: impl IntoIterator<Item = &'a String>,
    declared: impl IntoIterator<Item = (&'a String, &'a String)>,
    virtualenv: Option<(&Path, &Path)>,
) -> Variables {
    let mut variables = passed(patterns);
    variables.insert("PYTHONUNBUFFERED".into(), "1".into());
    variables.insert("PYTHONIOENCODING".into(), "utf-8:backslashreplace".into());
    variables.extend(declared.into_iter().map(|(name, value)| (canonical(name), value.clone())));
    if let Some((folder, programs)) = virtualenv {
        let path = variables.remove("PATH").unwrap_or_default();
        let activated = env::join_paths([programs.to_owned()].into_iter().chain(env::split_paths(&path)));
        variables.insert("PATH".into(), activated.map_or(path, |joined| joined.to_string_lossy().into_owned()));
        variables.insert("VIRTUAL_ENV".into(), folder.to_string_lossy().into_owned());
    }
    variables
}

/// The names of the server's variables that `given` lacks.
pub fn held_back(given: &Variables) -> Vec<String> {
    of_server().map(|(name, _)| name).filter(|name| !given.contains_key(name)).collect()
}

fn of_server() -> impl Iterator<Item = (String, String)> {
    let variables =
        env::vars_os().filter_map(|(name, value)| Some((canonical(name.to_str()?), value.into_string().ok()?)));
    // No pattern may tell a test where the lab's keys are.
    variables.filter(|(name, _)| name != crate::host::LAB_CREDENTIALS)
}

/// Windows ignores the case of names, so there one spelling has to stand for all.
pub(super) fn canonical(name: &str) -> String {
    if cfg!(windows) { name.to_uppercase() } else { name.to_owned() }
}
