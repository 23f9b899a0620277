//! Finds the files that are not Python and that pytest would still collect, through a plugin or a `conftest.py`.

use std::path::{Path, PathBuf};

use super::node_ids::{covers, last_part};
use super::pytest_settings::PytestSettings;
use super::walk::source_of;
use crate::run_plan::python_env::{self, children, name_of};

const HOOK: &str = "pytest_collect_file";
/// Before the first `setup`, only these files show that the project uses pytest-cpp.
const DECLARATIONS: [&str; 2] = ["pyproject.toml", "environment.yml"];

pub struct Collected {
    pub files: Vec<String>,
    pub warnings: Vec<String>,
}

/// Code that has the hook. It is never run, so the endings that it names stand for what it collects.
struct Collector {
    folder: String,
    source: String,
    wants_test_in_name: bool,
}

/// `files` are all that pytest would visit.
pub fn find(root: &Path, python: Option<&Path>, settings: &PytestSettings, files: &[String]) -> Collected {
    let packages = python.map(python_env::package_folders).unwrap_or_default();
    let mut collectors: Vec<_> = files.iter().filter_map(|path| Collector::in_conftest(root, path)).collect();
    collectors.extend(packages.iter().flat_map(|folder| installed(folder, settings)));
    let declares_cpp = declares_cpp(root);
    let has_cpp = declares_cpp || packages.iter().any(|folder| folder.join("pytest_cpp").is_dir());
    let is_cpp = |path: &str| has_cpp && settings.is_cpp_test(path) && is_program(&root.join(path));
    // pytest collects these doctests without being asked.
    let is_doctest = |path: &str| {
        last_part(path).starts_with("test")
            && path.ends_with(".txt")
            && source_of(&root.join(path)).is_ok_and(|text| text.contains(">>> "))
    };
    let others = files.iter().filter(|path| !path.ends_with(".py") && settings.is_in_test_paths(path));
    let is_collected = |path: &&String| is_cpp(path) || is_doctest(path) || collectors.iter().any(|it| it.takes(path));
    let files: Vec<_> = others.filter(is_collected).cloned().collect();
    let unbuilt = "The project uses pytest-cpp, but no test program is in a folder that pytest visits. \
                   Build them, then run `test-envs init` again.";
    let is_unbuilt = declares_cpp && !files.iter().any(|path| is_cpp(path));
    Collected { files, warnings: Vec::from_iter(is_unbuilt.then(|| unbuilt.into())) }
}

impl Collector {
    fn in_conftest(root: &Path, path: &str) -> Option<Self> {
        let source = (last_part(path) == "conftest.py").then(|| source_of(&root.join(path)).ok())??;
        let wants_test_in_name = ["\"test", "'test", "_test."].iter().any(|sign| source.contains(sign));
        let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder).to_owned();
        source.contains(HOOK).then_some(Self { folder, source, wants_test_in_name })
    }

    fn takes(&self, path: &str) -> bool {
        let name = last_part(path);
        let Some((stem, ending)) = name.rsplit_once('.') else { return false };
        covers(&self.folder, path)
            && (!self.wants_test_in_name || name.starts_with("test") || stem.ends_with("_test"))
            && ["\"", "'"].iter().any(|quote| self.source.contains(&format!(".{ending}{quote}")))
    }
}

fn installed(packages: &Path, settings: &PytestSettings) -> Vec<Collector> {
    let distributions = children(packages).into_iter().filter(|folder| name_of(folder).ends_with(".dist-info"));
    let lists = distributions.filter_map(|folder| source_of(&folder.join("entry_points.txt")).ok());
    let collector = |line: &str| {
        let (name, module) = line.split_once('=')?;
        let module: PathBuf = module.split(':').next()?.trim().split('.').collect();
        let module = packages.join(module);
        let mut sources = children(&module).into_iter().chain([module.with_extension("py")]);
        let source = sources.find_map(|file| source_of(&file).ok().filter(|it| it.contains(&format!("def {HOOK}"))))?;
        // Plugins such as nbval take every file of their kind, once an option has switched them on.
        let wants_test_in_name = !settings.has_option(&format!("--{}", name.trim()));
        Some(Collector { folder: ".".into(), source, wants_test_in_name })
    };
    let of_list = |list: String| {
        let plugins = list.lines().skip_while(|line| line.trim() != "[pytest11]").skip(1);
        plugins.take_while(|line| !line.starts_with('[')).filter_map(collector).collect::<Vec<_>>()
    };
    lists.flat_map(of_list).collect()
}

fn declares_cpp(root: &Path) -> bool {
    let mut lists = super::draft::REQUIREMENTS.into_iter().chain(DECLARATIONS);
    lists.any(|path| source_of(&root.join(path)).is_ok_and(|text| text.replace('_', "-").contains("pytest-cpp")))
}

/// pytest-cpp asks a program which framework it has. A script with such a name has none.
fn is_program(path: &Path) -> bool {
    let mut start = [0; 2];
    let read = std::fs::File::open(path).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start));
    read.is_ok() && start != *b"#!" && which::which(path).is_ok()
}
