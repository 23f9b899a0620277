//! The caller's code that comes with a request. It is fetched before the claim, so a kill meanwhile loses no request.

use std::sync::{Arc, OnceLock};
use std::thread;

use crate::git::{self, is_hash};
use crate::harness::{Harness, LOCK_FILE};
use crate::host;
use crate::lab::code::{self, CallersCode, Holdings, SentTree};
use crate::lab::link::Link;
use crate::lab::own_requests;
use crate::lab::subjects::LabId;
use crate::record::{Tested, TestedCode};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::run_plan::RunPlan;
use crate::scratch::{self, Layout, Scratch};
use crate::text;

const MAX_NOT_SENT: usize = 5;

/// The scratch space stays in use, and so keeps the code, for as long as this lives.
type Arrival = Arc<OnceLock<Result<Option<Scratch>>>>;

pub struct Incoming {
    run: LabId,
    caller: String,
    code: Option<CallersCode>,
    arrival: Option<Arrival>,
}

impl Incoming {
    pub fn new(run: LabId, caller: String, code: Option<CallersCode>) -> Self {
        Self { run, caller, code, arrival: None }
    }

    pub fn brings_a_tree(&self) -> bool {
        self.code.as_ref().is_some_and(|code| code.sent.is_some())
    }

    /// False while a thread fetches or compares the code. That thread ends with a call of `wake`.
    pub fn is_ready(
        &mut self,
        link: &Arc<Link>,
        registry: &Registry,
        wake: impl Fn() + Send + 'static,
    ) -> Result<bool> {
        let Some(code) = self.code.as_ref().filter(|code| code.required || code.sent.is_some()) else {
            return Ok(true);
        };
        let arrival = self.arrival.get_or_insert_with(|| {
            let (arrival, link, registry) = (Arrival::default(), link.clone(), registry.clone());
            let (filled, run, caller, code) = (arrival.clone(), self.run.clone(), self.caller.clone(), code.clone());
            thread::spawn(move || {
                let _ = filled.set(accept(&link, &registry, &run, &caller, &code));
                wake();
            });
            arrival
        });
        arrival.get().map_or(Ok(false), |arrived| arrived.as_ref().map(|_| true).map_err(Clone::clone))
    }

    /// The plan for the caller's code, with this station's registry and bench files.
    pub fn apply(&self, registry: &Registry, mut plan: RunPlan) -> RunPlan {
        let Some(CallersCode { git, sent: Some(sent), .. }) = self.code.clone() else {
            plan.tested.tested_code = Some(TestedCode::Station);
            plan.callers_fingerprint = self.code.as_ref().and_then(|code| code.git.fingerprint.clone());
            return plan;
        };
        // A caller and a station may share one checkout.
        let was_asked_here = own_requests::latest(&plan.store).contains(&self.run.id);
        let source = sent.source_not_sent.iter();
        let source_not_sent: Vec<_> = source.take(MAX_NOT_SENT).map(|path| text::head(path, 200)).collect();
        plan.tested = Tested {
            tested_code: Some(TestedCode::Caller),
            tested_tree: Some(sent.tree.clone()),
            other_code: !was_asked_here || !source_not_sent.is_empty(),
            source_not_sent,
        };
        let harness = Harness::of_key(registry, &plan.target, plan.mode());
        let own_files =
            [registry.file_name(), LOCK_FILE.into()].into_iter().chain(harness.bench_files().map(Into::into));
        let withheld = text::head(&sent.withheld.join(", "), 300);
        let warning = format!("These are named like secrets, so the caller's version was not sent: {withheld}.");
        let warnings = Vec::from_iter((!withheld.is_empty()).then_some(warning));
        let SentTree { tree, known_artifacts, .. } = sent;
        plan.in_scratch(Layout {
            tree,
            git,
            own_files: own_files.collect(),
            known_artifacts,
            all_artifacts: registry.artifact_globs(),
            warnings,
        })
    }
}

fn accept(link: &Link, registry: &Registry, run: &LabId, caller: &str, code: &CallersCode) -> Result<Option<Scratch>> {
    let name = &link.access.member.name;
    let Some(sent) = &code.sent else {
        let is_identical = code.git.fingerprint.is_some() && code.git.fingerprint == fingerprint(registry);
        return if is_identical { Ok(None) } else { Err(code::not_accepted(Some(name))) };
    };
    if !host::accepts_code() {
        return Err(code::not_accepted(Some(name)));
    } else if ![&code.git.commit, &code.git.tree].into_iter().flatten().all(|id| is_hash(id)) {
        return Err(Code::InvalidArgument.because("The request's commit is not a hash."));
    }
    let scratch = Scratch::reopen(&registry.store(), &[])?;
    let objects = &scratch.objects;
    if sent.prefix != objects.prefix() {
        return Err(Code::Conflict.because(format!(
            "Your project is in the folder `/{}` of its repository, and that of {name} is in `/{}`. Use the same \
             layout on both, or `code` = `station`.",
            text::head(&sent.prefix, 200),
            objects.prefix()
        )));
    }
    let fetch = || code::download(link, run, caller, sent.bytes, objects.new_pack().map_err(scratch::failed)?);
    objects.unpack((sent.bytes > 0).then(fetch).transpose()?, &sent.tree, &sent.bases).map_err(|cause| {
        objects.forget_received();
        Code::Unavailable
            .because(format!("{name} could not unpack your code, so nothing ran: {cause}. Submit it again."))
    })?;
    Ok(Some(scratch))
}

/// What a caller need not send.
pub fn holdings(registry: &Registry, commits: &[String]) -> Result<Holdings> {
    if !host::accepts_code() {
        return Ok(Holdings { fingerprint: fingerprint(registry), ..Holdings::default() });
    }
    let scratch = Scratch::open(&registry.store(), &[])?;
    let objects = &scratch.objects;
    let commits = objects.known(commits).map_err(scratch::failed)?;
    let whole = commits.first().and_then(|commit| objects.with_submodules(&objects.tree_of(commit)?).ok());
    Ok(Holdings { commits, trees: objects.received().into_iter().chain(whole).collect(), fingerprint: None })
}

fn fingerprint(registry: &Registry) -> Option<String> {
    git::snapshot(&registry.store(), &registry.generated_globs()).fingerprint
}
