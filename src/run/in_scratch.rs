//! Moves a run into the scratch checkout. Its results still go to the real project, and its bench commands run there.

use std::sync::Arc;

use super::provenance;
use super::session::{Session, Stop};
use crate::record::event::Event;
use crate::record::{Artifact, Outcome};
use crate::refusal::Result;
use crate::run_plan::{PartPlan, RunPlan, interpreter};
use crate::scratch::{self, Checkout, Moves, Scratch};
use crate::text;

/// Not locked yet. Nothing for a run of the working tree.
pub fn checkout_of(plan: &RunPlan) -> Result<Option<Checkout>> {
    let open = |_| Scratch::reopen(&plan.store, &plan.generated);
    let scratch = plan.scratch.as_ref().map(open).transpose()?;
    Ok(scratch.map(|scratch| Checkout::of(scratch, plan.detach.then_some(&plan.target.name))))
}

/// Lays the code into the checkout that the session has locked, and points the plan at it.
pub fn enter(session: &mut Session) -> Result<(), Stop> {
    let mut plan = RunPlan::clone(&session.plan);
    let (Some(layout), Some(checkout)) = (plan.scratch.clone(), &session.checkout) else { return Ok(()) };
    let (root, area) = (checkout.root(), checkout.area().to_string_lossy().into_owned());
    session.record(Event::InScratch(root.clone()));
    session.record(Event::Provenance { git: layout.git.clone(), artifacts: Vec::new() });
    session.record(Event::Step("writing the scratch checkout".into()));
    session.journal.flush();
    let artifacts: Vec<_> = plan.parts.iter().flat_map(|part| part.artifacts.clone()).collect();
    let Some(checkout) = &session.checkout else { return Ok(()) };
    let mut laid = checkout
        .lay(&layout, &session.fold.header.owner, &artifacts, &plan.generated)
        .map_err(|cause| Stop { outcome: Outcome::EnvironmentError, message: scratch::failed(cause).message })?;
    if !laid.overruled.is_empty() {
        laid.warnings.push(format!(
            "{} used its own {}. The caller's version differs, and was not used: only the station's owner can change \
             its registry and bench files.",
            plan.station,
            text::head(&laid.overruled.join(", "), 300)
        ));
    }
    layout.warnings.into_iter().chain(laid.warnings).for_each(|warning| session.record(Event::Warning(warning)));
    laid.moves.staying.push(plan.store.cache_dir());
    for part in &mut plan.parts {
        let virtualenv = part.context.python.as_deref().ok().and_then(interpreter::virtualenv_of);
        let inside = virtualenv.map(|(folder, _)| folder).filter(|folder| !plan.store.root.starts_with(folder));
        laid.moves.staying.extend(inside.map(Into::into));
        relocate(part, &laid.moves, &area);
        part.context.root.clone_from(&root);
    }
    session.plan = Arc::new(plan);
    Ok(())
}

fn relocate(part: &mut PartPlan, moves: &Moves, area: &str) {
    let root = part.home.insert(part.context.clone()).root.clone();
    moves.variables(&mut part.context.env, &root);
    part.words_mut().for_each(|word| *word = moves.word(word, &root));
    if let Some(end) = part.sandbox.len().checked_sub(1) {
        let bind_of_root =
            part.sandbox.windows(2).position(|pair| pair[0] == "--bind" && root.as_os_str() == &*pair[1]);
        bind_of_root.into_iter().for_each(|place| part.sandbox[place] = "--ro-bind".into());
        let top = moves.to.to_string_lossy();
        part.sandbox.splice(end..end, ["--ro-bind", area, area, "--bind", &top, &top].map(String::from));
    }
}

/// Call it after `prepare`. Ends the part if it has built what an earlier trial has already tested.
pub fn ends_as_known(session: &mut Session, part: &PartPlan) -> bool {
    let plan = session.plan.clone();
    let known = plan.scratch.as_ref().map_or(&[][..], |layout| &layout.known_artifacts);
    if known.is_empty() || plan.parts.len() > 1 || !session.hashed_scopes.is_empty() {
        return false;
    }
    let built = provenance::artifacts_of(&plan, part);
    let is_hashed = |artifact: &Artifact| artifact.sha256.is_some();
    let is_known = !built.is_empty() && built.iter().all(is_hashed) && known.contains(&built);
    if is_known {
        session.record(Event::SameArtifacts);
    }
    is_known
}
