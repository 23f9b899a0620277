//! The equipment that a run has, and the watch over its locks and marks, which others can delete.

use std::rc::Rc;
use std::time::{Duration, Instant};

use indexmap::{IndexMap, IndexSet};

use crate::equipment::{Mark, Reservation};
use crate::host;
use crate::refusal::Result;

const CHECK_EVERY: Duration = Duration::from_millis(50);

/// Empty in a mock run.
#[derive(Default)]
pub struct Reserved {
    reservation: Option<Rc<Reservation>>,
    /// What this run has marked and not yet made safe.
    marks: IndexMap<String, Mark>,
    has_lost_lock: bool,
    checked_at: Option<Instant>,
}

impl Reserved {
    pub fn new(reservation: Reservation) -> Self {
        Self { reservation: Some(Rc::new(reservation)), ..Self::default() }
    }

    pub fn reservation(&self) -> Option<Rc<Reservation>> {
        self.reservation.clone()
    }

    pub fn mark_unsafe(&mut self, name: &str, mark: Mark) -> Result<()> {
        mark.set(name)?;
        self.marks.insert(name.to_owned(), mark);
        Ok(())
    }

    pub fn mark_safe(&mut self, name: &str) -> Result<()> {
        self.marks.shift_remove(name).map_or(Ok(()), |mark| mark.unset(name))
    }

    /// Cheap enough to call at every turn of the run's loop.
    pub fn watch(&mut self) {
        if self.reservation.is_some() && self.checked_at.is_none_or(|at| at.elapsed() > CHECK_EVERY) {
            self.check_locks();
        }
    }

    /// Puts back what was deleted, and returns `lock_loss`.
    pub fn check_locks(&mut self) -> Option<String> {
        self.checked_at = Some(Instant::now());
        self.has_lost_lock |= self.reservation.as_ref()?.replace_lost_locks();
        self.marks.iter().for_each(|(name, mark)| drop(mark.restore(name)));
        self.lock_loss()
    }

    /// Why the run cannot be trusted, if it has ever been without a lock.
    pub fn lock_loss(&self) -> Option<String> {
        self.has_lost_lock.then(|| {
            format!(
                "The equipment's lock in {} was deleted during the run, so something else may have used the bench. \
                 Keep that folder out of clean-ups, then run again.",
                host::state_dir().display()
            )
        })
    }

    /// Lets others have the equipment, and names what is not known to be safe.
    pub fn release(&mut self) -> Vec<String> {
        self.check_locks();
        let Self { reservation, marks, .. } = std::mem::take(self);
        let own = marks.into_iter().filter(|(_, mark)| mark.safe_state.is_some()).map(|(name, _)| name);
        let names: IndexSet<_> = own.chain(reservation.iter().flat_map(|one| one.unsafe_names())).collect();
        names.into_iter().collect()
    }
}
