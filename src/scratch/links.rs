//! Keeps the links of a tree from leading out of the scratch checkout.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::Moves;
use crate::text;

/// As on Linux.
const MAX_HOPS: u32 = 40;

/// Removes each link that leads outside, unless the real project has the same one. Returns warnings.
pub fn confine<'a>(moves: &Moves, prefix: &str, links: impl Iterator<Item = &'a str>) -> io::Result<Vec<String>> {
    // All are judged before any is changed, since one may lead through another.
    let leads_out = |path: &&str| follow(&moves.to, PathBuf::new(), Path::new(path), &mut 0).is_none();
    let (outward, mut removed) = (links.filter(leads_out).collect::<Vec<_>>(), Vec::new());
    for path in outward.into_iter().filter(|path| obstacle(&moves.to, path).is_none()) {
        let link = moves.to.join(path);
        let is_the_projects = fs::read_link(moves.from.join(path)).ok() == Some(fs::read_link(&link)?);
        remove(&link)?;
        if !is_the_projects || copy(moves, path).is_err() {
            removed.push(path.strip_prefix(prefix).unwrap_or(path));
        }
    }
    let names = text::head(&removed.join(", "), 300);
    let warning = format!("These links lead out of the checkout, so they were left out: {names}.");
    Ok(Vec::from_iter((!removed.is_empty()).then_some(warning)))
}

/// Makes a link like the real project's. If that leads to a file of the project, this leads to its twin.
pub fn copy(moves: &Moves, path: &str) -> io::Result<()> {
    let target = dunce::canonicalize(moves.from.join(path))?;
    create(&moves.path(&target), &moves.to.join(path))
}

/// Where `path` leads from the folder `at`, both below `top`. Nothing if any step is outside.
fn follow(top: &Path, mut at: PathBuf, path: &Path, hops: &mut u32) -> Option<PathBuf> {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if at.pop() => {}
            Component::Normal(name) => match fs::read_link(top.join(&at).join(name)) {
                Ok(_) if *hops == MAX_HOPS => return None,
                Ok(target) => {
                    *hops += 1;
                    at = follow(top, at, &target, hops)?;
                }
                Err(_) => at.push(name),
            },
            _ => return None,
        }
    }
    Some(at)
}

/// A link or a file that stands where `path` needs a folder.
pub fn obstacle(top: &Path, path: &str) -> Option<PathBuf> {
    let mut folders = path.match_indices('/').map(|(end, _)| top.join(&path[..end]));
    folders.find(|folder| folder.symlink_metadata().is_ok_and(|found| !found.is_dir()))
}

/// Whatever is there, if anything is. A link is never followed.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        // On Windows a link to a folder is a folder.
        Ok(_) => fs::remove_file(path).or_else(|cause| fs::remove_dir(path).map_err(|_| cause)),
        Err(_) => Ok(()),
    }
}

#[cfg(unix)]
pub fn create(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// It fails for an account that may not make links.
#[cfg(windows)]
pub fn create(target: &Path, link: &Path) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if target.is_dir() { symlink_dir(target, link) } else { symlink_file(target, link) }
}
