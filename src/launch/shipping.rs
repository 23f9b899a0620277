//! Decides whose code a station is to test, and sends what the station lacks of ours.

use std::fs::File;
use std::{io, thread};

use crate::git::{self, Objects};
use crate::harness;
use crate::lab::caller::Caller;
use crate::lab::code::{self, CallersCode, Holdings, SentTree};
use crate::lab::member::token;
use crate::lab::messages::{Announcement, Query};
use crate::lab::obstacles;
use crate::lab::subjects::LabId;
use crate::record::{CodeChoice, Git};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::Registry;
use crate::run_plan::RunRequest;
use crate::scratch::{self, Layout, Scratch};

/// How far back a commit that the station has is looked for.
const MAX_COMMITS: usize = 500;
const MAX_RECEIVED_BASES: usize = 3;
const MAX_WITHHELD: usize = 20;

pub struct Shipment<'a> {
    pub caller: &'a Caller,
    pub registry: &'a Registry,
    pub run: &'a LabId,
    pub request: &'a RunRequest,
}

impl Shipment<'_> {
    /// What the request is to say of our code. `trial` takes the place of the working tree.
    pub fn prepare(&self, trial: Option<Layout>) -> Result<Option<CallersCode>> {
        let choice = if trial.is_some() { CodeChoice::Caller } else { self.request.options.code };
        if choice == CodeChoice::Station {
            return Ok(None);
        }
        let (store, stations) = (self.registry.store(), self.stations()?);
        let (accepting, others): (Vec<_>, Vec<_>) = stations.iter().partition(|one| one.accepts_code == Some(true));
        let can_send = choice == CodeChoice::Caller || git::Repository::of(&store, &[]).is_some();
        if can_send
            && !accepting.is_empty()
            && let Some(code) = self.send(&accepting, trial.as_ref())?
        {
            return Ok(Some(code));
        }
        let git = git::snapshot(&store, &self.registry.generated_globs());
        // With no such station, the request is refused for that reason.
        let required = match choice == CodeChoice::Caller && !stations.is_empty() {
            true if trial.is_some() => return Err(self.not_accepted(&stations)),
            true => self.can_be_told_to_compare(&others, &git).ok_or_else(|| self.not_accepted(&stations))?,
            false => choice == CodeChoice::Caller,
        };
        Ok(Some(CallersCode { git, required, sent: None }))
    }

    /// Those that could take the request.
    fn stations(&self) -> Result<Vec<Announcement>> {
        if !self.run.is_for_any() {
            return Ok(Vec::from_iter(super::await_announcement(self.caller, &self.run.to)?));
        }
        let mut stations = self.caller.announcements()?;
        stations.retain(|station| obstacles::for_any(self.request, std::slice::from_ref(station)).is_none());
        Ok(stations)
    }

    fn not_accepted(&self, stations: &[Announcement]) -> Refusal {
        code::not_accepted(stations.first().filter(|_| !self.run.is_for_any()).map(|station| &*station.name))
    }

    /// Nothing if no station can have our code. False for one of an earlier release, which seems to have it.
    fn can_be_told_to_compare(&self, stations: &[&Announcement], ours: &Git) -> Option<bool> {
        ours.fingerprint.as_ref()?;
        match stations {
            [named] if !self.run.is_for_any() && named.accepts_code.is_some() => Some(true),
            [old] if !self.run.is_for_any() => {
                (old.commit == ours.commit && ours.dirty == Some(false)).then_some(false)
            }
            _ => self.ask(stations, Vec::new()).iter().any(|has| has.fingerprint == ours.fingerprint).then_some(true),
        }
    }

    /// The answers of those that are not lost.
    fn ask(&self, stations: &[&Announcement], commits: Vec<String>) -> Vec<Holdings> {
        let tokens: Vec<_> = stations.iter().map(|station| token(&station.name)).collect();
        self.caller.ask_each(&tokens, &Query::Code { commits }).unwrap_or_default().into_iter().flatten().collect()
    }

    /// Nothing if the request is for any station, and all of these are lost.
    fn send(&self, stations: &[&Announcement], trial: Option<&Layout>) -> Result<Option<CallersCode>> {
        let scratch = Scratch::open(&self.registry.store(), &self.registry.generated_globs())?;
        let objects = &scratch.objects;
        let start = trial.and_then(|trial| trial.git.commit.as_deref()).unwrap_or("HEAD");
        let announced: Vec<_> = stations.iter().filter_map(|station| station.commit.clone()).collect();
        let present = || match trial {
            Some(trial) => Ok((trial.git.clone(), trial.tree.clone())),
            None => objects.present(code::MAX_BYTES),
        };
        let (present, (commits, mut answers)) = thread::scope(|scope| {
            let present = scope.spawn(present);
            let commits = [objects.line_of(start, MAX_COMMITS), objects.known(&announced).unwrap_or_default()].concat();
            let answers = self.ask(stations, commits.clone());
            (present.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause)), (commits, answers))
        });
        if answers.is_empty() && self.run.is_for_any() {
            return Ok(None);
        } else if answers.is_empty() {
            // The request waits for it.
            answers.push(Holdings { commits: announced, ..Holdings::default() });
        }
        let (git, tree) = present.map_err(not_sent)?;
        let (mut sent, pack) = pack(objects, &tree, &commits, &answers).map_err(not_sent)?;
        // A new file is in no tree. Code that needs it fails, but a run without `test_credentials.py` could pass.
        let is_new = |path: &&String| git::looks_secret(path) && git::is_source(path) && !sent.withheld.contains(path);
        let new: Vec<_> = git.left_out.keys().filter(is_new).filter(|_| trial.is_none()).cloned().collect();
        let in_project = |path: &String| path.strip_prefix(objects.prefix()).unwrap_or(path).to_owned();
        let other_versions = sent.withheld.iter().filter(|path| git::is_source(path));
        let new_tests = new.iter().filter(|path| harness::is_test_file(path));
        sent.source_not_sent = other_versions.chain(new_tests).map(in_project).collect();
        sent.withheld = sent.withheld.iter().chain(&new).map(in_project).collect();
        let insists = trial.is_some() || self.request.options.code == CodeChoice::Caller;
        if let Some(path) = sent.source_not_sent.first().filter(|_| insists) {
            return Err(Code::InvalidArgument.because(format!(
                "{path} is named like a secret and is never sent, so the station cannot test your whole code. Rename \
                 it, or have the station's owner fetch a commit with it. If the station has its own, have git ignore it."
            )));
        }
        sent.bytes = pack.map_or(Ok(0), |pack| code::upload(&self.caller.link, self.run, pack))?;
        sent.known_artifacts = trial.map(|trial| trial.known_artifacts.clone()).unwrap_or_default();
        Ok(Some(CallersCode { git, required: true, sent: Some(sent) }))
    }
}

/// Leaves out what all who answered have. `commits` are ours, nearest first.
fn pack(
    objects: &Objects,
    tree: &str,
    commits: &[String],
    answers: &[Holdings],
) -> io::Result<(SentTree, Option<File>)> {
    let all_have = |id: &String| answers.iter().all(|has| has.commits.contains(id) || has.trees.contains(id));
    let common = commits.iter().find(|commit| all_have(commit)).and_then(|commit| objects.tree_of(commit));
    let whole = common.as_deref().and_then(|tree| objects.with_submodules(tree).ok()).filter(all_have);
    let nearest = whole.or(common);

    // A file that is named like a secret stays as the station knows it.
    let mut secrets = objects.differences(tree, &nearest.clone().map_or_else(|| objects.empty_tree(), Ok)?)?;
    secrets.retain(|edit| git::looks_secret(&edit.path));
    secrets.sort_by_key(|edit| !git::is_source(&edit.path));
    let tree = objects.edit(tree, &secrets)?;

    let received: Vec<_> =
        answers.iter().take(1).flat_map(|has| &has.trees).filter(|id| all_have(id)).cloned().collect();
    let mut received = objects.known(&received)?;
    received.sort_by_key(|other| *other != tree);
    let bases: Vec<_> = received.into_iter().take(MAX_RECEIVED_BASES).chain(nearest).collect();
    let pack = objects.pack(&tree, &bases, code::MAX_BYTES)?;
    let withheld = secrets.into_iter().take(MAX_WITHHELD).map(|edit| edit.path).collect();
    let prefix = objects.prefix().into();
    Ok((
        SentTree { tree, prefix, bases, bytes: 0, withheld, source_not_sent: Vec::new(), known_artifacts: Vec::new() },
        pack,
    ))
}

fn not_sent(cause: io::Error) -> Refusal {
    if cause.kind() != io::ErrorKind::FileTooLarge {
        return scratch::failed(cause);
    }
    Code::InvalidArgument.because(format!(
        "Your code was not sent, since {cause}. Have git ignore what the tests do not need. Or push your commits, \
         and have the station's owner fetch them."
    ))
}
