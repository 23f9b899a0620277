//! Machine-wide equipment: who has it, and whether it is known to be safe.

mod lock;
mod mark;
mod recovery;
mod reservation;
mod safe_state;
mod spare;
mod ticket;

use std::time::Duration;
use std::{fs, thread};

use serde::{Deserialize, Serialize};

use self::lock::user_of;
pub use self::mark::Mark;
pub use self::recovery::{Recovery, left_unsafe_by, recover};
pub use self::reservation::Reservation;
pub use self::safe_state::{Executor, SafeState, TryFailure};
pub use self::spare::Spare;
pub use self::ticket::Ticket;
use crate::files::Durability;
use crate::refusal::{AtPath, Code, Result};
use crate::registry::Registry;
use crate::run_plan::{Instrument, WHOLE_BENCH};
use crate::state_folder::{self, FileKind};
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
    for name in [FileKind::Mark, FileKind::Hold].into_iter().flat_map(FileKind::names).flatten() {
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
    let user = current_user_of(name);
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
    state_folder::share_older_files();
    FileKind::Hold.write(name, holder.as_bytes(), Durability::Synced)?;
    while current_user_of(name).is_some() {
        thread::sleep(Duration::from_millis(100));
    }
    Ok(standing(name).state)
}

pub fn release(name: &str) -> Result<()> {
    FileKind::Hold.remove(name)
}

/// A person's word that the equipment is safe. It runs nothing.
pub fn clear(name: &str) -> Result<()> {
    let _unused = Reservation::try_lock(&[name.to_owned()]).at(&host::state_dir())?.map_err(|_| {
        let user = current_user_of(name).unwrap_or("a run".into());
        Code::Busy.because(format!("{name} is in use by {user}. Wait for that run or cancel it."))
    })?;
    FileKind::Mark.remove(name)
}

/// Who has this equipment, or the whole bench.
fn current_user_of(name: &str) -> Option<String> {
    user_of(name).or_else(|| user_of(WHOLE_BENCH))
}

/// A hold that cannot be read is still a hold.
fn holder_of(name: &str) -> Option<String> {
    match fs::read(FileKind::Hold.path(name)) {
        Ok(holder) => Some(String::from_utf8_lossy(&holder).into_owned()),
        Err(cause) if state_folder::is_absent(&cause) => None,
        Err(cause) => Some(format!("someone whose hold cannot be read ({cause})")),
    }
}

fn shown(name: &str) -> &str {
    if name == WHOLE_BENCH { "the whole bench" } else { name }
}
