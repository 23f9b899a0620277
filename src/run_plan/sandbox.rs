//! Confines a run with bubblewrap: no device nodes, no network but loopback, and few places to write.

use std::path::Path;
use std::time::Duration;

use super::python_env::conda;
use super::{Context, interpreter};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::{files, process};

const CONFINEMENT: &str = "--unshare-all --die-with-parent --cap-drop ALL --ro-bind / / --dev /dev --proc /proc \
    --tmpfs /tmp --tmpfs /run --setenv TMPDIR /tmp";

/// The words to put before a command. They are tried out first, so that a run is refused and never run unconfined.
pub fn prefix(registry: &Registry, context: &Context) -> Result<Vec<String>> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Code::Unavailable.because(format!(
            "This target has `sandbox = true`, but there is no sandbox here ({cause}), so it was not run. \
             On Linux install bubblewrap and allow user namespaces, or remove `sandbox` from the target."
        ))
    };
    if !cfg!(target_os = "linux") {
        return Err(refuse(&"it needs Linux"));
    }
    let mut bubblewrap = process::tool("bwrap").map_err(|cause| refuse(&cause))?;
    let store = registry.store();
    files::create_ignored_folder(&store.cache_dir()).map_err(|cause| refuse(&cause))?;
    let mut words: Vec<String> = CONFINEMENT.split_whitespace().map(Into::into).collect();
    let mut bind = |how: &str, path: &Path| {
        let path = path.to_string_lossy();
        words.extend([how, &path, &path].map(String::from));
    };
    let folder_of = |python| interpreter::virtualenv_of(python).map(|(folder, _)| folder).or(conda::prefix_of(python));
    if let Some(virtualenv) = context.python.as_deref().ok().and_then(folder_of)
        && !virtualenv.starts_with(&registry.root)
    {
        // It may lie under /tmp, which is replaced.
        bind("--ro-bind", virtualenv);
    }
    bind("--bind", &registry.root);
    bind("--bind", &store.dir());
    // These three decide what later runs outside the sandbox.
    for guarded in [registry.path.clone(), registry.root.join(".git"), store.cache_dir()] {
        bind("--ro-bind-try", &guarded);
    }
    words.push("--".into());
    process::capture(bubblewrap.args(&words).arg("true"), &[], Duration::from_secs(10))
        .and_then(process::Captured::success)
        .map_err(|cause| refuse(&cause))?;
    words.insert(0, bubblewrap.get_program().to_string_lossy().into_owned());
    Ok(words)
}
