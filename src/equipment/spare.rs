//! What lets a `safe_state` run after `git clean`, or after its project was deleted.

use std::fs::{self, Permissions};
use std::path::{Component, Path, PathBuf};
use std::{env, io};

use indexmap::IndexSet;
use tempfile::TempDir;

use super::SafeState;
use crate::harness::bench;
use crate::registry::paths;
use crate::run_plan::{Context, interpreter};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_MODULES: usize = 100;

/// Kept in memory: the state folder is no place for a project's files, since every account can read it.
#[derive(Default)]
pub struct Spare {
    /// The interpreter that the run began with, if the command may need it.
    python: Option<PathBuf>,
    /// The one that its virtualenv was made from.
    pub base_python: Option<PathBuf>,
    /// The project's files that the command names, each with its place in the command if it is a whole word.
    named: Vec<(Option<usize>, SavedFile)>,
    /// The Python files beside those, which they may import or start.
    modules: Vec<SavedFile>,
}

struct SavedFile {
    /// From the project's root.
    path: PathBuf,
    content: Vec<u8>,
    permissions: Permissions,
}

impl Spare {
    pub fn of(context: &Context, argv: &[String]) -> Self {
        let python = context.python.clone().ok();
        let virtualenv = python.as_deref().and_then(interpreter::virtualenv_of).map(|(folder, _)| folder);
        let save = |path: &Path| {
            let is_installed = virtualenv.is_some_and(|folder| path.starts_with(folder));
            if is_installed { None } else { SavedFile::read(&context.root, path) }
        };
        let saved =
            |(place, word): (_, &String)| Some((Some(place), save(&context.root.join(paths::with_slashes(word)))?));
        let mut named: Vec<_> = argv.iter().enumerate().filter_map(saved).collect();
        for file in bench::files_named_by(&context.root, argv).iter().filter_map(|path| save(&context.root.join(path)))
        {
            if named.iter().all(|(_, known)| known.path != file.path) {
                named.push((None, file));
            }
        }
        let is_python = |path: &Path| path.extension().is_some_and(|extension| extension == "py");
        let folders: IndexSet<_> =
            named.iter().map(|(_, file)| context.root.join(&file.path).with_file_name("")).collect();
        let neighbours = folders.into_iter().flat_map(fs::read_dir).flatten().flatten();
        let modules = neighbours.map(|entry| entry.path()).filter(|path| is_python(path)).take(MAX_MODULES);
        let modules = modules.filter_map(|path| save(&path)).collect();
        Self { base_python: python.as_deref().and_then(base_of), python, named, modules }
    }

    /// For a recovery, which has only what the mark remembers.
    pub(super) fn of_interpreter(python: Option<PathBuf>, base_python: Option<PathBuf>) -> Self {
        Self { python, base_python, ..Self::default() }
    }

    /// A phrase for each thing that is missing now.
    pub(super) fn gone(&self, context: &Context) -> Vec<String> {
        if !context.root.is_dir() {
            return vec![format!("the project's folder is gone: {}", context.root.display())];
        }
        let python = self.python.iter().filter(|python| !python.is_file());
        let python = python.map(|python| format!("{} and its packages are gone", python.display()));
        let files = self.lost_files(context).map(|(_, file)| file).chain(self.lost_modules(context).take(3));
        let files: IndexSet<_> = files.map(|file| format!("{} is gone", file.path.display())).collect();
        python.chain(files).collect()
    }

    /// The same command with a replacement for each thing that is gone, and the folder that holds the copies.
    pub(super) fn stand_in_for(&self, original: &SafeState) -> io::Result<(SafeState, Option<TempDir>)> {
        let (mut stand_in, context) = (original.clone(), &original.context);
        if !context.python.as_ref().is_ok_and(|python| python.is_file())
            && let Some(base) = self.base_python.clone().filter(|base| base.is_file())
        {
            stand_in.context.python = Ok(base);
            let program = context.root.join(paths::with_slashes(&original.argv[0]));
            let is_python = program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"));
            if is_python && self.python.as_ref().is_some_and(|lost| lost.parent() == program.parent()) {
                stand_in.argv[0] = "{python}".into();
            }
        }
        let lost: Vec<_> = self.lost_files(context).collect();
        let lost_modules: IndexSet<_> = self.lost_modules(context).filter_map(|file| file.path.parent()).collect();
        if lost.is_empty() && lost_modules.is_empty() && context.root.is_dir() {
            return Ok((stand_in, None));
        }
        let folder = tempfile::tempdir()?;
        let files = self.modules.iter().chain(self.named.iter().map(|(_, file)| file));
        files.into_iter().try_for_each(|file| file.write_below(folder.path()))?;
        for (place, file) in lost {
            let (path, copy) = (paths::with_slashes(&file.path.to_string_lossy()), folder.path().join(&file.path));
            match place {
                Some(place) => stand_in.argv[*place] = copy.to_string_lossy().into_owned(),
                // A shell's line that finds it with `cd`.
                None if !original.argv.iter().any(|word| word.contains(&path))
                    && !original.argv.contains(&"-m".into()) =>
                {
                    stand_in.context.root = folder.path().to_owned();
                }
                None => stand_in.argv.iter_mut().for_each(|word| {
                    *word = word.replace(&format!("./{path}"), &path).replace(&path, &copy.to_string_lossy());
                }),
            }
        }
        // Last, so that Python takes a copy only of what is gone.
        let top = original.argv.iter().any(|word| word == "-m").then_some(Path::new(""));
        let copies = top.into_iter().chain(lost_modules).map(|inside| folder.path().join(inside));
        let earlier = context.env.get("PYTHONPATH").into_iter().flat_map(env::split_paths);
        let search = env::join_paths(earlier.chain(copies)).map_err(io::Error::other)?;
        stand_in.context.env.insert("PYTHONPATH".into(), search.to_string_lossy().into_owned());
        if !context.root.is_dir() {
            stand_in.context.root = folder.path().to_owned();
        }
        Ok((stand_in, Some(folder)))
    }

    fn lost_modules(&self, context: &Context) -> impl Iterator<Item = &SavedFile> {
        self.modules.iter().filter(|file| !context.root.join(&file.path).is_file())
    }

    fn lost_files(&self, context: &Context) -> impl Iterator<Item = &(Option<usize>, SavedFile)> {
        self.named.iter().filter(|(_, file)| !context.root.join(&file.path).is_file())
    }
}

impl SavedFile {
    fn read(root: &Path, path: &Path) -> Option<Self> {
        let inside = path
            .strip_prefix(root)
            .ok()
            .filter(|inside| !inside.components().any(|part| part == Component::ParentDir))?;
        let metadata = path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)?;
        Some(Self { path: inside.to_owned(), content: fs::read(path).ok()?, permissions: metadata.permissions() })
    }

    fn write_below(&self, folder: &Path) -> io::Result<()> {
        let path = folder.join(&self.path);
        if path.exists() {
            return Ok(());
        }
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(&path, &self.content)?;
        fs::set_permissions(path, self.permissions.clone())
    }
}

/// The interpreter that a virtualenv was made from.
fn base_of(python: &Path) -> Option<PathBuf> {
    let (folder, _) = interpreter::virtualenv_of(python)?;
    let settings = fs::read_to_string(folder.join("pyvenv.cfg")).ok()?;
    let (_, home) = settings.lines().filter_map(|line| line.split_once('=')).find(|(key, _)| key.trim() == "home")?;
    // The folder may hold several versions. Where the interpreter is a link, that names the right one.
    let linked = python.is_symlink().then(|| dunce::canonicalize(python).ok()).flatten();
    linked
        .or_else(|| ["python3", "python"].iter().find_map(|name| which::which_in(name, Some(home.trim()), folder).ok()))
}
