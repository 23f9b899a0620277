//! Machine-wide equipment: who has it, and whether it is known to be safe.

mod claim;
mod mark;
mod recovery;

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io, thread};

use serde::{Deserialize, Serialize};

pub use self::claim::{Reservation, Ticket};
pub use self::mark::{Mark, Remedy};
pub use self::recovery::{TakeOver, left_unsafe_by, recover};
use crate::files::{self, Durability, Lock};
use crate::refusal::{AtPath, Code, Result};
use crate::registry::Registry;
use crate::run_plan::{Instrument, WHOLE_BENCH};
use crate::{host, text};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Free,
    Busy,
    Unsafe,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub name: String,
    pub state: State,
    /// Who has it, or who left it unsafe.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
}

/// Without a registry, only what is held or marked unsafe is known.
pub fn states(registry: Option<&Registry>) -> Vec<Standing> {
    names(registry).iter().map(|name| standing(name)).collect()
}

/// The project's equipment, then what other projects have left held or unsafe: that blocks a whole-bench run too.
fn names(registry: Option<&Registry>) -> Vec<String> {
    let mut names: Vec<_> = registry.iter().flat_map(|registry| registry.file.equipment.keys()).cloned().collect();
    for name in [names_with("unsafe"), names_with("hold")].concat() {
        if name != WHOLE_BENCH && !names.iter().any(|known| known.eq_ignore_ascii_case(&name)) {
            names.push(name);
        }
    }
    names
}

/// The listed spelling of `name`.
pub fn lookup(registry: Option<&Registry>, name: &str) -> Result<String> {
    let known = names(registry);
    known.iter().find(|known| known.eq_ignore_ascii_case(name)).cloned().ok_or_else(|| {
        let (hint, name) = (text::did_you_mean(name, known.iter().map(String::as_str)), text::head(name, 100));
        Code::NotFound.because(format!("There is no equipment `{name}`.{hint} `test-envs equipment` lists it."))
    })
}

fn standing(name: &str) -> Standing {
    let user = user_of(name).or_else(|| user_of(WHOLE_BENCH));
    let left_unsafe = Mark::read(name).filter(|mark| mark.as_ref().map_or(true, |mark| mark.safe_state.is_some()));
    let (state, holder) = match (user, left_unsafe, holder_of(name)) {
        (Some(user), ..) => (State::Busy, Some(user)),
        (None, Some(mark), _) => (State::Unsafe, mark.ok().map(|mark| mark.run)),
        (None, None, Some(holder)) => (State::Busy, Some(holder)),
        (None, None, None) => (State::Free, None),
    };
    Standing { name: name.to_owned(), state, holder }
}

/// Keeps HIL runs off the equipment until `release`. Returns its state once no run is using it.
pub fn hold(name: &str, holder: &str) -> Result<State> {
    if let Some(other) = holder_of(name) {
        return Err(
            Code::Busy.because(format!("{name} is held by {other}. `test-envs equipment release {name}` ends that."))
        );
    }
    let path = file(name, "hold");
    prepare_folder().and_then(|()| files::replace(&path, holder.as_bytes(), Durability::Synced)).at(&path)?;
    while user_of(name).or_else(|| user_of(WHOLE_BENCH)).is_some() {
        thread::sleep(Duration::from_millis(100));
    }
    Ok(standing(name).state)
}

pub fn release(name: &str) -> Result<()> {
    remove(file(name, "hold"))
}

/// A person's word that the equipment is safe. It runs nothing.
pub fn clear(name: &str) -> Result<()> {
    let path = file(name, "lock");
    let _unused = prepare_folder().and_then(|()| Lock::try_exclusive(&path)).at(&path)?.ok_or_else(|| {
        Code::Busy.because(format!(
            "{name} is in use by {}. Wait for that run or cancel it.",
            user_of(name).unwrap_or_default()
        ))
    })?;
    remove(file(name, "unsafe"))
}

fn user_of(name: &str) -> Option<String> {
    Lock::is_held(&file(name, "lock")).then(|| fs::read_to_string(file(name, "user")).unwrap_or("a run".into()))
}

fn holder_of(name: &str) -> Option<String> {
    fs::read_to_string(file(name, "hold")).ok()
}

fn file(name: &str, extension: &str) -> PathBuf {
    host::state_dir().join(format!("{}.{extension}", name.to_lowercase()))
}

/// The names that have a file with this extension, from every project.
fn names_with(extension: &str) -> Vec<String> {
    let entries = fs::read_dir(host::state_dir()).into_iter().flatten().flatten();
    let suffix = format!(".{extension}");
    entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(&suffix)?.to_owned())).collect()
}

fn remove(path: PathBuf) -> Result<()> {
    match fs::remove_file(&path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause).at(&path),
        _ => Ok(()),
    }
}

fn prepare_folder() -> io::Result<()> {
    let folder = host::state_dir();
    if !folder.is_dir() {
        fs::create_dir_all(&folder)?;
        // Every user of the machine shares the bench.
        #[cfg(unix)]
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o777))?;
    }
    Ok(())
}
