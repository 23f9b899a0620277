//! Runs the `safe_state` commands that earlier runs owe, in the order that those runs would have used.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::{Executor, Mark, Reservation, SafeState, current_user_of};
use crate::record::ExecutionId;
use crate::refusal::{AtPath, Refusal, Result};
use crate::registry::Registry;
use crate::state_folder::FileKind;
use crate::{gate, host};

const USER: &str = "recovery";
/// Whoever gets unsafe equipment runs its `safe_state` first. After this long they have tried.
const WAIT_FOR_OTHERS: Duration = Duration::from_secs(60);

/// One mark in the state folder.
struct Marked {
    name: String,
    /// Nothing if it cannot be read.
    mark: Option<Mark>,
}

/// Marks that are to be made safe, in order.
pub struct Recovery {
    marked: Vec<Marked>,
    /// A hold waits for a run's end, so it cannot stop the last step of that run.
    despite_holds: bool,
}

/// For all equipment that nobody is using or holding. Returns what is still wrong.
pub fn recover() -> Result<Vec<String>> {
    let mut recovery = Recovery::of_unused(|_| true).at(&host::state_dir())?;
    if let Some(first) = recovery.marked.iter().find(|marked| marked.is_unsafe()) {
        gate::require_unlocked(&format!("The safe_state of {}", first.name))?;
    }
    Ok(recovery.finish())
}

/// The equipment that a run has marked unsafe, and that has a `safe_state`.
pub fn left_unsafe_by(id: &ExecutionId) -> Vec<String> {
    Recovery::of_run(id).marked.iter().filter(|marked| marked.is_unsafe()).map(Marked::spelling).collect()
}

impl Recovery {
    /// The last step of a run whose supervisor was killed.
    pub fn of_run(id: &ExecutionId) -> Self {
        let marked = Marked::all().into_iter().flatten().filter(|marked| marked.run() == Some(id));
        Self { marked: marked.collect(), despite_holds: true }
    }

    /// What this registry names, and what its runs have marked.
    pub fn of_project(registry: &Registry) -> io::Result<Self> {
        Self::of_unused(|marked| {
            registry.file.equipment.keys().any(|name| name.eq_ignore_ascii_case(&marked.name))
                || marked.registry() == Some(&registry.path)
        })
    }

    /// The wanted marks that no run is using, with the other marks of the same runs.
    fn of_unused(is_wanted: impl Fn(&Marked) -> bool) -> io::Result<Self> {
        let mut marked = Marked::all()?;
        let is_due = |one: &&Marked| one.is_unsafe() && is_wanted(one) && current_user_of(&one.name).is_none();
        let due: Vec<_> = marked.iter().filter(is_due).map(Marked::group).collect();
        marked.retain(|one| due.contains(&one.group()));
        Ok(Self { marked, despite_holds: false })
    }

    pub fn is_empty(&self) -> bool {
        self.marked.is_empty()
    }

    /// Does the part that one run owes. Returns what went wrong.
    pub fn finish_run(&mut self, id: &ExecutionId) -> Vec<String> {
        let marked = self.marked.extract_if(.., |marked| marked.run() == Some(id)).collect();
        Self { marked, despite_holds: self.despite_holds }.finish()
    }

    /// Returns what went wrong.
    pub fn finish(&mut self) -> Vec<String> {
        let make_safe = |one: Marked| one.take_and_make_safe(self.despite_holds, &mut SafeState::execute_quietly).err();
        self.marked.drain(..).filter_map(make_safe).collect()
    }
}

impl Reservation {
    /// Runs the `safe_state` that its equipment is owed. Returns why some is still unsafe.
    pub fn make_safe(&self, execute: Executor) -> Vec<String> {
        let all = match Marked::all().at(&host::state_dir()) {
            Ok(all) => all,
            Err(refusal) => return vec![refusal.message],
        };
        let mut problems = Vec::new();
        for (place, one) in all.iter().enumerate() {
            if self.covers(&one.name) {
                problems.extend(Mark::make_safe(&one.name, execute).err());
            } else if all[place..].iter().any(|later| later.group() == one.group() && self.covers(&later.name)) {
                // It has to go off before ours does. If it will not, that blocks only the runs that need it.
                let _ = one.take_and_make_safe(false, execute);
            }
        }
        problems
    }

    /// Its equipment that is owed a `safe_state`.
    pub fn unsafe_names(&self) -> Vec<String> {
        let marked = Marked::all().into_iter().flatten();
        marked.filter(|one| one.is_unsafe() && self.covers(&one.name)).map(|one| one.spelling()).collect()
    }
}

impl Marked {
    /// Run by run, each in its own order.
    fn all() -> io::Result<Vec<Self>> {
        let read = |name: String| Some(Self { mark: Mark::read(&name)?.ok(), name });
        let mut all: Vec<_> = FileKind::Mark.names()?.into_iter().filter_map(read).collect();
        let position = |one: &Self| one.mark.as_ref().and_then(|mark| mark.position_of(&one.name));
        all.sort_by_cached_key(|one| (one.group(), position(one).unwrap_or(usize::MAX), one.name.clone()));
        Ok(all)
    }

    /// Equal for the marks of one run.
    fn group(&self) -> String {
        self.mark.as_ref().map_or(&self.name, |mark| &mark.owner).clone()
    }

    fn run(&self) -> Option<&ExecutionId> {
        self.mark.as_ref().map(|mark| &mark.execution_id)
    }

    fn registry(&self) -> Option<&Path> {
        self.mark.as_ref().map(|mark| mark.registry.as_path())
    }

    fn is_unsafe(&self) -> bool {
        self.mark.as_ref().is_none_or(|mark| mark.safe_state.is_some())
    }

    fn spelling(&self) -> String {
        let spelt = self.mark.as_ref().and_then(|mark| mark.name.as_ref());
        spelt.filter(|name| name.eq_ignore_ascii_case(&self.name)).unwrap_or(&self.name).clone()
    }

    fn is_still_there(&self) -> bool {
        let now = Mark::read(&self.name).map(|mark| Self { name: self.name.clone(), mark: mark.ok() });
        now.is_some_and(|now| now.group() == self.group())
    }

    /// If another process has the equipment, this waits for it to do the work, which keeps the order.
    fn take_and_make_safe(&self, despite_holds: bool, execute: Executor) -> Result<(), String> {
        let (name, began) = (&self.name, Instant::now());
        let failed =
            |cause: io::Error| format!("{name} is still unsafe. {}", Refusal::storage(&host::state_dir(), cause));
        while self.is_still_there() {
            let reason = match Reservation::try_lock(std::slice::from_ref(name)).map_err(failed)? {
                Ok(reservation) => match reservation.hold_on_it().map_err(failed)?.filter(|_| !despite_holds) {
                    Some(hold) => hold,
                    None => {
                        let _reservation = reservation.labelled(USER);
                        return Mark::make_safe(name, execute);
                    }
                },
                Err(_) if self.is_unsafe() && began.elapsed() < WAIT_FOR_OTHERS => {
                    thread::sleep(Duration::from_millis(10));
                    continue;
                }
                Err(in_use) => in_use,
            };
            let problem = format!("{name} is still unsafe: its safe_state is {reason}. Try again after that.");
            return if self.is_unsafe() { Err(problem) } else { Ok(()) };
        }
        Ok(())
    }
}
