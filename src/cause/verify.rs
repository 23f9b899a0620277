//! `verify_fix`: the code that failed and today's code in turn, both under today's tests.

use std::collections::HashMap;

use super::experiment::Experiment;
use super::search::{FailureCount, Sight, Turn, next_turn};
use super::symptom::Symptom;
use super::{CauseRequest, EarlyEnd, FEWEST_TO_PROVE, Version};
use crate::api::cause::{FixFindings, FixVerdict};
use crate::evidence::weakened_since;
use crate::record::{CaseRef, Kind, Outcome, RunRecord, Status};
use crate::text;

/// Cases that need those before them fail every time that they run alone.
const TRIES_ALONE: u32 = 3;

struct Proof<'a> {
    experiment: Experiment<'a, FixFindings>,
    old: &'a Version,
    new: Version,
    /// How often each case has failed on the old code.
    reproduced: HashMap<String, u32>,
    /// The trials until today's code failed the cases alone, if it did.
    failed_alone: Option<FixFindings>,
    /// Today's test of a case does not fit the old code.
    has_misfit: bool,
    /// The latest trial that today's code passed.
    passed: Option<RunRecord>,
}

pub fn run<'a>(experiment: Experiment<'a, FixFindings>, old: &'a Version) {
    let new = Version::named("today's code", experiment.trials.today().clone());
    let mut proof =
        Proof { experiment, old, new, reproduced: HashMap::new(), failed_alone: None, has_misfit: false, passed: None };
    let ending =
        proof.decide().and_then(|verdict| proof.experiment.unless_edits_are_lost(verdict, FixVerdict::NotReproduced));
    let mut series = proof.experiment.series;
    series.inquiry.found.verdict = Some(ending.unwrap_or_else(|stop| {
        series.explain(stop);
        FixVerdict::Inconclusive
    }));
    series.finish();
}

impl Proof<'_> {
    fn decide(&mut self) -> Result<FixVerdict, EarlyEnd> {
        let (tries, mut has_failed_alone) = (self.experiment.tries_to_reproduce(), false);
        loop {
            let FixFindings { before, after, .. } = &self.experiment.series.inquiry.found;
            let failures = self.rarest_failures();
            let turn = match next_turn(FailureCount { runs: before.runs, failures }, after.runs) {
                turn if failures > 0 => turn,
                _ if before.runs > 0 && after.runs == 0 => Turn::New,
                _ if before.runs < tries => Turn::Old,
                _ => return Ok(self.not_reproduced()),
            };
            let needed = FEWEST_TO_PROVE * before.runs.max(1) / failures.max(1);
            self.experiment.series.expected = needed.min(6 * FEWEST_TO_PROVE).saturating_sub(before.runs + after.runs);
            if turn == Turn::Proved {
                return self.proved();
            }
            match (turn, self.run(turn)?) {
                (Turn::New, sight @ Sight::Fail) | (_, sight @ Sight::Unclear) if self.experiment.can_widen() => {
                    // Alone, a case may fail on any code, because it needs what those before it set up.
                    (self.experiment.is_wide, has_failed_alone) = (true, true);
                    let so_far = std::mem::take(&mut self.experiment.series.inquiry.found);
                    self.failed_alone = self.failed_alone.take().or((sight == Sight::Fail).then_some(so_far));
                    self.reproduced.clear();
                }
                (Turn::New, Sight::Fail) => return Ok(FixVerdict::NotFixed),
                (_, Sight::Unclear) if self.experiment.latest.as_ref().is_some_and(has_left_cases_out) => {
                    self.experiment.series.say("Today's tests skip or lack a case that failed, so they prove no fix.");
                    return Ok(if turn == Turn::Old { FixVerdict::NotReproduced } else { FixVerdict::Inconclusive });
                }
                (_, Sight::Unclear) => return Err(self.experiment.cannot_test(self.version(turn))),
                (Turn::Old, _) if self.rarest_failures() == 0 && !has_failed_alone => self.experiment.try_other_width(),
                _ => {}
            }
        }
    }

    fn run(&mut self, turn: Turn) -> Result<Sight, EarlyEnd> {
        let sight = self.experiment.run(&self.version(turn).clone())?;
        let found = &mut self.experiment.series.inquiry.found;
        let side = if turn == Turn::Old { &mut found.before } else { &mut found.after };
        (side.runs, side.failures) = (side.runs + 1, side.failures + u32::from(sight == Sight::Fail));
        if let Some(trial) = self.experiment.latest.as_ref().filter(|_| sight == Sight::Fail || side.failures == 0) {
            (side.execution_id, side.artifacts) = (Some(trial.execution_id.clone()), trial.artifacts.clone());
            if turn == Turn::Old {
                let misfits = Symptom::misfits(&self.experiment.series.question.failed, trial);
                let failing = self.experiment.symptom.failing_in(trial);
                self.has_misfit |= !failing.is_disjoint(&misfits);
                failing.difference(&misfits).for_each(|id| *self.reproduced.entry((*id).into()).or_default() += 1);
            }
        }
        if (turn, sight) == (Turn::New, Sight::Pass) {
            self.passed.clone_from(&self.experiment.latest);
        }
        Ok(sight)
    }

    fn proved(&mut self) -> Result<FixVerdict, EarlyEnd> {
        let trials = self.experiment.trials;
        if trials.under_harness(&self.old.subject)? == trials.under_harness(&self.new.subject)? {
            return Err(EarlyEnd::Obstacle("Today's code is the code that failed, so its passes were luck.".into()));
        }
        let CauseRequest { registry, failed, .. } = &self.experiment.series.question;
        if let Some(entry) =
            self.passed.iter().flat_map(|trial| weakened_since(&registry.store(), failed, trial)).next()
        {
            return Err(EarlyEnd::Obstacle(format!(
                "Today's code passes, but a check got weaker since the failure: {}. Put it back, and verify again.",
                text::head(&entry.to_string(), 500)
            )));
        }
        let Some(failed_alone) = self.failed_alone.take() else { return Ok(FixVerdict::Fixed) };
        // That failure was put down to the order of the cases. It may also be one that has only become rarer.
        self.experiment.is_wide = false;
        for _ in 0..TRIES_ALONE {
            if self.experiment.run(&self.new)? == Sight::Pass {
                self.experiment.series.inquiry.found = failed_alone;
                self.experiment.series.say("Today's code fails less often, but it still fails.");
                return Ok(FixVerdict::NotFixed);
            }
        }
        let warning = "The cases fail when they run alone, so the proof ran them with the others.";
        self.experiment.series.inquiry.warnings.push(warning.into());
        Ok(FixVerdict::Fixed)
    }

    fn not_reproduced(&mut self) -> FixVerdict {
        // The failed run had only some of the cases, and today's code still fails them that way.
        if self.experiment.series.question.failed.kind != Kind::Full
            && let Some(failed_alone) = self.failed_alone.take()
        {
            self.experiment.series.inquiry.found = failed_alone;
            self.experiment.series.say("The cases fail only when they run alone, on today's code too.");
            return FixVerdict::NotFixed;
        }
        let cases = self.experiment.symptom.names(|id| !self.reproduced.contains_key(id));
        let (series, cases) = (&mut self.experiment.series, if cases.is_empty() { "the target" } else { &cases });
        if self.has_misfit {
            series.say(format!(
                "The old code now fails in another way, because today's tests use something that it lacks: {cases}."
            ));
            return FixVerdict::Inconclusive;
        }
        let runs = series.inquiry.found.before.runs;
        series.say(format!("With today's tests the old code passes too, {runs} times: {cases}."));
        FixVerdict::NotReproduced
    }

    /// A case that always fails on the old code proves nothing of one that fails only now and then.
    fn rarest_failures(&self) -> u32 {
        let of_case = |case: &CaseRef| self.reproduced.get(case.recorded_id()).copied().unwrap_or(0);
        let rarest = self.experiment.symptom.cases.iter().map(of_case).min();
        rarest.unwrap_or(self.experiment.series.inquiry.found.before.failures)
    }

    fn version(&self, turn: Turn) -> &Version {
        if turn == Turn::Old { self.old } else { &self.new }
    }
}

/// For an unclear trial: nothing stopped it, and still some of the cases did not run.
fn has_left_cases_out(trial: &RunRecord) -> bool {
    trial.status <= Status::Skip || trial.outcome == Outcome::NoTests
}
