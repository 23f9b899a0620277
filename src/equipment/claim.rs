//! Taking equipment: in the order of arrival, all of it or none, with locks in one fixed order.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use super::{Mark, Remedy, WHOLE_BENCH, file, holder_of, names_with, prepare_folder, user_of};
use crate::files::{self, Durability, Lock};
use crate::record::ExecutionId;

/// A place in line for each name, so that a run that needs much is not overtaken for ever.
pub struct Ticket {
    number: String,
    names: Vec<String>,
    places: Vec<(PathBuf, Lock)>,
}

impl Ticket {
    pub fn draw(names: &[String]) -> io::Result<Self> {
        prepare_folder()?;
        let number = format!("{}-{}", ExecutionId::after(None), std::process::id());
        let paths = names.iter().map(|name| file(&format!("{number}={name}"), "ticket"));
        let places = paths.map(|path| Ok((path.clone(), Lock::wait(&path)?))).collect::<io::Result<_>>()?;
        Ok(Self { number, names: names.iter().map(|name| name.to_lowercase()).collect(), places })
    }

    /// The equipment, or what it is waiting for.
    pub fn try_claim(&self, user: &str) -> io::Result<Result<Reservation, String>> {
        for ticket in names_with("ticket") {
            let Some((number, name)) = ticket.split_once('=') else { continue };
            let path = file(&ticket, "ticket");
            let overlaps = name == WHOLE_BENCH || self.names.iter().any(|own| own == name || own == WHOLE_BENCH);
            if !Lock::is_held(&path) {
                // A new ticket is unlocked for a moment, so only an old one is known to be abandoned.
                let age = fs::metadata(&path).ok().and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
                if age > Some(Duration::from_secs(60)) {
                    let _ = fs::remove_file(&path);
                }
            } else if overlaps && *number < *self.number {
                return Ok(Err(format!("waiting for {}, behind an earlier run", shown(name))));
            }
        }
        Reservation::try_take(&self.names, user)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        for (path, lock) in self.places.drain(..) {
            drop(lock);
            let _ = fs::remove_file(path);
        }
    }
}

/// The right to touch some equipment, until it is dropped.
pub struct Reservation {
    names: BTreeSet<String>,
    _locks: Vec<Lock>,
}

impl Reservation {
    pub fn try_take(names: &[String], user: &str) -> io::Result<Result<Self, String>> {
        Ok(Self::try_lock(names)?.and_then(|claim| {
            let hold = claim.covering("hold").find_map(|name| holder_of(&name).map(|holder| (name, holder)));
            match hold {
                Some((name, holder)) => Err(format!("waiting for {name}, held by {holder}")),
                None => Ok(claim.labelled(user)),
            }
        }))
    }

    pub(super) fn try_take_despite_holds(names: &[String], user: &str) -> io::Result<Result<Self, String>> {
        Ok(Self::try_lock(names)?.map(|claim| claim.labelled(user)))
    }

    fn try_lock(names: &[String]) -> io::Result<Result<Self, String>> {
        prepare_folder()?;
        let names: BTreeSet<_> = names.iter().map(|name| name.to_lowercase()).collect();
        let is_whole = names.contains(WHOLE_BENCH);
        let mut locks = Vec::new();
        for name in
            [WHOLE_BENCH].into_iter().chain(names.iter().map(String::as_str).filter(|name| *name != WHOLE_BENCH))
        {
            let take = if name == WHOLE_BENCH && !is_whole { Lock::try_shared } else { Lock::try_exclusive };
            let Some(lock) = take(&file(name, "lock"))? else {
                return Ok(Err(format!(
                    "waiting for {}, in use by {}",
                    shown(name),
                    user_of(name).unwrap_or("a run".into())
                )));
            };
            locks.push(lock);
        }
        Ok(Ok(Self { names, _locks: locks }))
    }

    fn labelled(self, user: &str) -> Self {
        for name in &self.names {
            // Only a label: a full disk must not keep `safe_state` from the equipment.
            let _ = files::replace(&file(name, "user"), user.as_bytes(), Durability::Derived);
        }
        self
    }

    /// Mends what earlier runs left unsafe, through `run`. Returns what is still unsafe, and why.
    pub fn make_safe(&self, run: &mut dyn FnMut(&Remedy) -> Result<(), String>) -> Vec<String> {
        self.covering("unsafe").filter_map(|name| Mark::remedy(&name, run).err()).collect()
    }

    /// What is marked unsafe, and is owed a `safe_state`.
    pub fn unsafe_names(&self) -> Vec<String> {
        self.covering("unsafe")
            .filter(|name| Mark::read(name).is_some_and(|mark| !mark.is_ok_and(|mark| mark.safe_state.is_none())))
            .collect()
    }

    fn covering(&self, extension: &str) -> impl Iterator<Item = String> {
        let is_whole = self.names.contains(WHOLE_BENCH);
        names_with(extension)
            .into_iter()
            .filter(move |name| is_whole || name == WHOLE_BENCH || self.names.contains(name))
    }
}

fn shown(name: &str) -> &str {
    if name == WHOLE_BENCH { "the whole bench" } else { name }
}
