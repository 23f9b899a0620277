//! Taking equipment: all of it or none, with locks in one fixed order.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;

use super::lock::{EquipmentLock, LockMode, SecondLock, user_of};
use super::{WHOLE_BENCH, holder_of, shown};
use crate::files::Durability;
use crate::state_folder::FileKind;

/// The right to touch some equipment, until it is dropped.
pub struct Reservation {
    names: BTreeSet<String>,
    user: String,
    _second_locks: Vec<SecondLock>,
    locks: RefCell<Vec<EquipmentLock>>,
}

impl Reservation {
    /// The equipment, or what it is waiting for. Holds are left to the caller.
    pub(super) fn try_lock(names: &[String]) -> io::Result<Result<Self, String>> {
        let names: BTreeSet<_> = names.iter().map(|name| name.to_lowercase()).collect();
        let in_use = |name: &str| {
            let user = user_of(name).or_else(|| user_of(WHOLE_BENCH)).unwrap_or("a run".into());
            Ok(Err(format!("waiting for {}, in use by {user}", shown(name))))
        };
        let (mut second_locks, mut locks) = (Vec::new(), Vec::new());
        for name in &names {
            let Some(lock) = SecondLock::try_take(name) else { return in_use(name) };
            second_locks.push(lock);
        }
        let bench = (WHOLE_BENCH, if names.contains(WHOLE_BENCH) { LockMode::Exclusive } else { LockMode::Shared });
        let pieces = names.iter().filter(|name| *name != WHOLE_BENCH).map(|name| (name.as_str(), LockMode::Exclusive));
        for (name, access) in [bench].into_iter().chain(pieces) {
            let Some(lock) = EquipmentLock::try_take(name, access)? else { return in_use(name) };
            locks.push(lock);
        }
        Ok(Ok(Self { names, user: String::new(), _second_locks: second_locks, locks: RefCell::new(locks) }))
    }

    /// The hold that it has to wait for, if there is one.
    pub(super) fn hold_on_it(&self) -> io::Result<Option<String>> {
        let reason = |name: String| Some(format!("waiting for {name}, held by {}", holder_of(&name)?));
        Ok(FileKind::Hold.names()?.into_iter().filter(|name| self.covers(name)).find_map(reason))
    }

    pub(super) fn labelled(mut self, user: &str) -> Self {
        self.user = user.to_owned();
        self.write_labels();
        self
    }

    pub(super) fn covers(&self, name: &str) -> bool {
        self.names.contains(WHOLE_BENCH) || name == WHOLE_BENCH || self.names.contains(name)
    }

    /// Whether a lock file was deleted. Each such lock is taken again if it can be, to keep others out from now on.
    pub fn replace_lost_locks(&self) -> bool {
        let mut locks = self.locks.borrow_mut();
        let lost = locks.iter_mut().filter(|lock| lock.is_lost()).map(EquipmentLock::take_again).count();
        if lost > 0 && !locks.iter().any(EquipmentLock::is_lost) {
            self.write_labels();
        }
        lost > 0
    }

    fn write_labels(&self) {
        for name in &self.names {
            // Only a label: a full disk must not keep `safe_state` from the equipment.
            let _ = FileKind::User.write(name, self.user.as_bytes(), Durability::Derived);
        }
    }
}
