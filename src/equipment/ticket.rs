//! Waiting for equipment, in the order of arrival.

use std::time::Duration;
use std::{fs, io};

use super::{Reservation, WHOLE_BENCH, shown};
use crate::files::Lock;
use crate::record::ExecutionId;
use crate::state_folder::{self, FileKind, platform};

/// A place in line for each name, so that a run that needs much is not overtaken for ever.
pub struct Ticket {
    number: String,
    names: Vec<String>,
    places: Vec<(String, Lock)>,
}

impl Ticket {
    pub fn draw(names: &[String]) -> io::Result<Self> {
        state_folder::prepare()?;
        state_folder::share_older_files();
        let number = format!("{}-{}", ExecutionId::after(None), std::process::id());
        let take_place = |name| {
            let place = format!("{number}={name}");
            let lock = Lock::wait(&FileKind::Ticket.path(&place))?;
            platform::share(lock.file());
            Ok((place, lock))
        };
        let places = names.iter().map(take_place).collect::<io::Result<_>>()?;
        Ok(Self { number, names: names.iter().map(|name| name.to_lowercase()).collect(), places })
    }

    /// The equipment, or what it is waiting for.
    pub fn try_reserve(&self, user: &str) -> io::Result<Result<Reservation, String>> {
        for ticket in FileKind::Ticket.names()? {
            let Some((number, name)) = ticket.split_once('=') else { continue };
            let path = FileKind::Ticket.path(&ticket);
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
        let reservation = match Reservation::try_lock(&self.names)? {
            Ok(reservation) => reservation,
            in_use => return Ok(in_use),
        };
        Ok(reservation.hold_on_it()?.map_or_else(|| Ok(reservation.labelled(user)), Err))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        for (place, lock) in self.places.drain(..) {
            drop(lock);
            let _ = FileKind::Ticket.remove(&place);
        }
    }
}
