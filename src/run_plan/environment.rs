//! The scrubbed environment that tests and bench commands get.

use std::collections::{BTreeMap, BTreeSet};
use std::env;

use glob::{MatchOptions, Pattern};

use super::expansion;
use super::secrets::{self, Secrets};
use crate::registry::Registry;

pub type Variables = BTreeMap<String, String>;

/// What shells, desktops, Python and toolchains need. None carries a credential or selects tests.
const BASICS: &str = "PATH HOME USER LOGNAME SHELL TERM TZ LANG LANGUAGE LC_* TMPDIR TEMP TMP DISPLAY WAYLAND_DISPLAY \
    XAUTHORITY XDG_* LD_LIBRARY_PATH DYLD_LIBRARY_PATH SSL_CERT_FILE SSL_CERT_DIR PYENV_ROOT PYENV_VERSION \
    CONDA_PREFIX CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN JAVA_HOME GOPATH GOROOT CC CXX PKG_CONFIG_PATH SDKROOT \
    DEVELOPER_DIR SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT USERPROFILE USERNAME USERDOMAIN HOMEDRIVE HOMEPATH \
    APPDATA LOCALAPPDATA PROGRAMDATA PROGRAMFILES* PROGRAMW6432 COMMONPROGRAM* ALLUSERSPROFILE PUBLIC COMPUTERNAME OS \
    NUMBER_OF_PROCESSORS PROCESSOR_* PSMODULEPATH INCLUDE LIB LIBPATH WINEPREFIX WINEDEBUG \
    PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONNOUSERSITE PYTHONSAFEPATH PYTHONUTF8 PYTHONIOENCODING PYTHONUNBUFFERED \
    PYTHONHASHSEED PYTHONWARNINGS PYTHONDEVMODE PYTHONDONTWRITEBYTECODE PYTHONPYCACHEPREFIX";

/// Held back, but never a cause: they shape a terminal's output, or a run gets its own value.
const NEVER_MISSED: &str = "_ SHLVL OLDPWD PWD PS1 COLUMNS LINES COLORTERM NO_COLOR FORCE_COLOR CLICOLOR* LS_COLORS TERM_* \
    PAGER EDITOR VIRTUAL_ENV TEST_NAME TEST_REQUEST TEST_ID TEST_EXECUTION_ID TEST_FIXTURE_MODE TEST_ENVS_* \
    PYTEST_HIL_ALLOW MKDOC_UPDATE PYTEST_CURRENT_TEST PYTEST_VERSION";

/// The server's variables that are basics or match one of `patterns`.
pub fn passed<'a>(patterns: impl IntoIterator<Item = &'a String>) -> Variables {
    let is_passed = matcher(patterns.into_iter().map(String::as_str).chain(BASICS.split_whitespace()));
    of_server().filter(|(name, _)| is_passed(name)).collect()
}

/// What a table takes from the server: the names in its `pass_env`, and those that its `env` refers to.
pub fn wanted(pass_env: &[String], env: &Variables) -> Vec<String> {
    let referred = env.values().flat_map(|value| expansion::names_in(value));
    pass_env.iter().cloned().chain(referred).collect()
}

/// The patterns for all that some run of the project takes from the server.
pub fn wanted_by(registry: &Registry) -> BTreeSet<String> {
    let project = &registry.file.project;
    let of_targets = registry.targets().flat_map(|target| wanted(&target.table.pass_env, &target.table.env));
    let modes = registry.targets().flat_map(|target| [&target.table.mock, &target.table.hil]).flatten();
    let of_modes = modes.flat_map(|table| wanted(&[], &table.env));
    wanted(&project.pass_env, &project.env).into_iter().chain(of_targets).chain(of_modes).collect()
}

pub(super) fn matcher<'a, I: Iterator<Item = &'a str>>(patterns: I) -> impl Fn(&str) -> bool + use<I> {
    let patterns: Vec<_> = patterns.filter_map(|pattern| Pattern::new(pattern).ok()).collect();
    let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    move |name| patterns.iter().any(|pattern| pattern.matches_with(name, options))
}

/// Those of `given` that the registry set or passed on, without any that holds a secret.
pub fn configured(given: &Variables) -> Variables {
    let (basics, secrets) = (passed([]), Secrets::new(&secrets::values_in(given)));
    let is_kept =
        |(name, value): &(String, String)| basics.get(name) != Some(value) && !secrets.occur_in(value.as_bytes());
    given.clone().into_iter().filter(is_kept).collect()
}

/// The names of the server's variables that `given` lacks, and that tests could depend on.
pub fn held_back(given: &Variables) -> Vec<String> {
    let is_never_missed = matcher(NEVER_MISSED.split_whitespace());
    of_server().map(|(name, _)| name).filter(|name| !given.contains_key(name) && !is_never_missed(name)).collect()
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
