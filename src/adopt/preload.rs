//! Suggests `preload` for the large packages that tests import.

use std::collections::BTreeSet;
use std::path::Path;

use super::walk::source_of;
use crate::record::Mode;
use crate::registry::Registry;
use crate::registry::format::PythonRunner;

/// Each is slow to import, and opens no device until it is asked to.
const LARGE: &str = "astropy cantools cv2 h5py matplotlib networkx numba numpy pandas pint polars pyarrow pyvisa scipy \
    skimage sklearn skrf statsmodels sympy xarray";
/// The project's own imports are followed through this many files.
const MAX_FILES: usize = 2000;

/// `files` are the test files and the `conftest.py` files.
pub fn hint(registry: &Registry, files: &[String]) -> Option<String> {
    let (project, root) = (&registry.file.project, &registry.root);
    let mut on_standby = registry.targets().filter(|target| {
        !target.paths().is_empty()
            && target.modes().contains(&Mode::Mock)
            && target.table.runner != Some(PythonRunner::Unittest)
            && !target.table.sandbox
    });
    let has_chosen = !project.preload.is_empty() || registry.targets().any(|target| !target.table.preload.is_empty());
    if !project.standby || has_chosen || on_standby.next().is_none() {
        return None;
    }
    let (mut sources, mut large) =
        (files.iter().map(|path| root.join(path)).collect::<indexmap::IndexSet<_>>(), BTreeSet::new());
    let mut position = 0;
    while let Some(file) = sources.get_index(position).filter(|_| position < MAX_FILES).cloned() {
        position += 1;
        let folders = [root.clone(), root.join("src"), file.parent().unwrap_or(root).to_owned()];
        for module in imports(&source_of(&file).unwrap_or_default()) {
            let own: Vec<_> = folders.iter().flat_map(|folder| files_of(folder, &module)).collect();
            let package = module.split('.').next().unwrap_or_default();
            if own.is_empty() && LARGE.split_whitespace().any(|name| name == package) {
                // SciPy's parts are what takes the time, and they are loaded one by one.
                let parts = if package == "scipy" { 2 } else { 1 };
                large.insert(module.split('.').take(parts).collect::<Vec<_>>().join("."));
            }
            sources.extend(own);
        }
    }
    (!large.is_empty()).then(|| {
        format!(
            "The tests import large packages. For quicker runs over MCP, add this to [project]: preload = {:?}",
            Vec::from_iter(large)
        )
    })
}

/// The modules that are imported outside any function or condition.
fn imports(source: &str) -> Vec<String> {
    let first_words = |list: &str| -> Vec<String> {
        let items = list.split(',').filter_map(|item| item.trim_matches([' ', '(', ')']).split_whitespace().next());
        items.map(Into::into).collect()
    };
    let of_statement = |statement: &str| match statement.strip_prefix("from ").and_then(|it| it.split_once(" import "))
    {
        Some(("scipy", names)) => first_words(names).iter().map(|name| format!("scipy.{name}")).collect(),
        Some((module, _)) => vec![module.trim().trim_start_matches('.').to_owned()],
        None => statement.strip_prefix("import ").map(first_words).unwrap_or_default(),
    };
    let lines = source.lines().filter(|line| line.starts_with("import ") || line.starts_with("from "));
    let statements = lines.flat_map(|line| line.split('#').next().unwrap_or_default().split(';').map(str::trim));
    let is_name = |name: &String| {
        name.split('.').all(|part| !part.is_empty() && part.chars().all(|it| it.is_alphanumeric() || it == '_'))
    };
    statements.flat_map(of_statement).filter(is_name).collect()
}

/// The files below `folder` that importing `module` would run.
fn files_of(folder: &Path, module: &str) -> Vec<std::path::PathBuf> {
    let mut path = folder.to_owned();
    let candidates = module.split('.').flat_map(|part| {
        path.push(part);
        [path.with_extension("py"), path.join("__init__.py")]
    });
    candidates.filter(|file| file.is_file()).collect()
}
