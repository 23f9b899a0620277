//! Turns paths of the real project into those of the scratch checkout. Any that was missed would test today's code.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::{env, fs, io};

use crate::files::{self, Durability};

const SITE_CUSTOMIZE: &str = include_str!("../../python/pytest_test_envs/base/scratch_site.py");
/// Tells that file the two tops, and what stays.
const PLACES_VARIABLE: &str = "TEST_ENVS_SCRATCH_PLACES";

pub struct Moves {
    /// The tops of the two work trees.
    pub from: PathBuf,
    pub to: PathBuf,
    /// What only the real project has, such as a virtualenv.
    pub staying: Vec<PathBuf>,
    python_folder: PathBuf,
}

impl Moves {
    pub(super) fn new(from: &Path, to: &Path, python_folder: &Path) -> io::Result<Self> {
        let file = python_folder.join("sitecustomize.py");
        if fs::read_to_string(&file).ok().as_deref() != Some(SITE_CUSTOMIZE) {
            files::replace(&file, SITE_CUSTOMIZE.as_bytes(), Durability::Derived)?;
        }
        Ok(Self { from: from.into(), to: to.into(), staying: Vec::new(), python_folder: python_folder.into() })
    }

    pub fn path(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.from) {
            Ok(inside) if !self.staying.iter().any(|place| path.starts_with(place)) && !leaves(inside) => {
                self.to.join(inside).components().collect()
            }
            _ => path.into(),
        }
    }

    /// A word of a command or a variable's value, such as `-I/project/src` or a list of folders. `root` is the real
    /// project's.
    pub fn word(&self, word: &str, root: &Path) -> String {
        // `../sdk` means a neighbour of the real repository.
        let from_top = root.strip_prefix(&self.from).unwrap_or(root).join(word);
        if word.starts_with("..") && leaves(&from_top) && root.join(word).exists() {
            return root.join(word).to_string_lossy().into_owned();
        }
        let top = self.from.to_string_lossy();
        let spelling =
            |text: &str| if cfg!(windows) { text.replace('/', "\\").to_ascii_lowercase() } else { text.into() };
        let (mut moved, mut done) = (String::new(), 0);
        for (start, _) in spelling(word).match_indices(&spelling(&top)) {
            let after = start + top.len();
            let end = word[after..].find([':', ';', ' ', '"', '\'', ',']).map_or(word.len(), |length| after + length);
            // Not the end of some longer path.
            let before = word[..start].rsplit([':', ';', ' ', '=', ',', '"', '\'', '@']).next().unwrap_or_default();
            let is_whole = before.is_empty() || (before.starts_with('-') && !before.contains('/'));
            let path = PathBuf::from(format!("{top}{}", &word[after..end]));
            if start >= done && is_whole && self.path(&path) != path {
                moved = moved + &word[done..start] + &self.to.to_string_lossy();
                done = after;
            }
        }
        moved + &word[done..]
    }

    /// Also makes each Python that starts with them follow an editable install into the scratch checkout.
    pub fn variables(&self, variables: &mut BTreeMap<String, String>, root: &Path) {
        variables.values_mut().for_each(|value| *value = self.word(value, root));
        let others = variables.get("PYTHONPATH").filter(|path| !path.is_empty()).into_iter().flat_map(env::split_paths);
        if let Ok(joined) = env::join_paths([self.python_folder.clone()].into_iter().chain(others)) {
            variables.insert("PYTHONPATH".into(), joined.to_string_lossy().into_owned());
        }
        let places = [&self.from, &self.to].into_iter().chain(&self.staying).map(|path| path.to_string_lossy());
        variables.insert(PLACES_VARIABLE.into(), places.collect::<Vec<_>>().join("\n"));
    }
}

/// Whether a relative path climbs above its start.
fn leaves(path: &Path) -> bool {
    let depth = path.components().try_fold(0_usize, |depth, part| match part {
        Component::ParentDir => depth.checked_sub(1),
        Component::Normal(_) => Some(depth + 1),
        _ => Some(depth),
    });
    depth.is_none()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_into_the_project_move() {
        let staying = vec!["/p/.venv".into()];
        let moves = Moves { from: "/p".into(), to: "/s".into(), staying, python_folder: PathBuf::new() };
        for (word, moved) in [
            ("/p", "/s"),
            ("-I/p/src", "-I/s/src"),
            ("/p/src:/p/.venv/bin:/p2:/x/p/src:/p/../sdk", "/s/src:/p/.venv/bin:/p2:/x/p/src:/p/../sdk"),
            ("--file=/p/a b", "--file=/s/a b"),
            ("src/p", "src/p"),
        ] {
            assert_eq!(moves.word(word, Path::new("/p")), moved);
        }
    }
}
