//! A target's equipment, and the project files that commands name.

use std::collections::BTreeSet;
use std::path::Path;

use super::names;
use crate::record::Mode;
use crate::registry::format::EquipmentTable;
use crate::registry::{Registry, Target, paths};

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "cmd", "powershell", "pwsh"];

/// What a HIL run of `target` locks. One that names nothing may touch anything.
pub fn equipment_of<'a>(registry: &'a Registry, target: Target) -> Vec<(&'a String, &'a EquipmentTable)> {
    let named = &target.table.equipment;
    let is_used = |name: &String| named.is_empty() || named.iter().any(|wanted| wanted.eq_ignore_ascii_case(name));
    let all = registry.file.equipment.iter();
    all.filter(|(name, _)| target.modes().contains(&Mode::Hil) && is_used(name)).collect()
}

/// The project files that the commands of these equipment tables name, sorted.
pub fn files_of<'a>(root: &Path, tables: impl IntoIterator<Item = &'a EquipmentTable>) -> Vec<String> {
    let commands = tables.into_iter().flat_map(|table| table.check.iter().chain(&table.safe_state));
    let mut files: Vec<_> = commands.flat_map(|argv| files_named_by(root, argv)).collect();
    // A command may also name its own log.
    files.retain(|path| !names::is_output(path));
    files.sort();
    files.dedup();
    files
}

/// The files of the project in a command: as a word, after `=`, as the module after `-m`, or in a shell's line.
pub fn files_named_by(root: &Path, argv: &[String]) -> Vec<String> {
    let words = argv.iter().flat_map(|word| [Some(word.as_str()), word.split_once('=').map(|(_, value)| value)]);
    let modules = argv
        .windows(2)
        .filter(|pair| pair[0] == "-m")
        .flat_map(|pair| [".py", "/__main__.py", "/__init__.py"].map(|end| pair[1].replace('.', "/") + end));
    let in_lines = argv.iter().flat_map(|word| word.split([' ', '\t', ';', '&', '|', '"', '\'', '(', ')']));
    let in_lines: Vec<_> = in_lines.filter(|word| !word.is_empty()).collect();
    let entered = in_lines.windows(2).filter(|pair| pair[0] == "cd").map(|pair| format!("{}/", pair[1]));
    let folders: Vec<_> = entered.chain([String::new()]).collect();
    // In other text, such as Python code, only a script's name can be told from a word.
    let is_shell = argv
        .first()
        .and_then(|program| Path::new(program).file_stem()?.to_str())
        .is_some_and(|name| SHELLS.contains(&name));
    let is_read = |before: &str| is_shell && !before.ends_with('>') && !["tee", "-a", "touch"].contains(&before);
    let scripts = in_lines.windows(2).filter(|pair| names::is_source(pair[1]) || is_read(pair[0])).map(|pair| pair[1]);
    let scripts = scripts.flat_map(|script| folders.iter().map(move |folder| format!("{folder}{script}")));
    let written = words.flatten().map(str::to_owned).chain(scripts).chain(modules);
    let inside = written.filter_map(|word| paths::inside(root, &word)).map(|path| paths::as_on_disk(root, &path));
    Vec::from_iter(inside.filter(|path| root.join(path).is_file()).collect::<BTreeSet<_>>())
}
