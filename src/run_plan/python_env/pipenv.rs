//! Finds a Pipenv project's virtualenv by Pipenv's own rules. A new `.venv` could hide it.

use std::path::{Path, PathBuf};

use super::{children, name_of, short_digest, with_home};
use crate::host;

pub fn environment(root: &Path) -> Option<PathBuf> {
    let folder = root.join("Pipfile").is_file().then(|| dunce::canonicalize(root).ok())??;
    let mark = format!("-{}", short_digest(&folder.join("Pipfile").to_string_lossy()));
    let usual = || match cfg!(windows) {
        true => "~/.virtualenvs".into(),
        false => format!("{}/virtualenvs", host::setting("XDG_DATA_HOME").unwrap_or("~/.local/share".into())),
    };
    let home = with_home(&host::setting("WORKON_HOME").unwrap_or_else(usual));
    children(&root.join(home)).into_iter().find(|folder| name_of(folder).contains(&mark))
}
