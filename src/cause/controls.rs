//! The trials before a bisection: the failing code must fail, and the good code must pass.

use std::collections::HashSet;

use super::experiment::Experiment;
use super::search::{Rate, Sight};
use super::symptom::Symptom;
use super::{EarlyEnd, Version};
use crate::api::cause::CauseFindings;

pub struct Controls<'a> {
    bad: &'a Version,
    /// The cases that failed again on `bad`.
    reproduced: Vec<String>,
}

impl<'a> Controls<'a> {
    /// Nothing if `bad` does not fail.
    pub fn reproduce(experiment: &mut Experiment<CauseFindings>, bad: &'a Version) -> Result<Option<Self>, EarlyEnd> {
        let (tries, mut passes) = (experiment.tries_to_reproduce(), Vec::new());
        while passes.len() < tries as usize {
            match experiment.run(bad)? {
                Sight::Fail => {
                    let failing = experiment.latest.iter().flat_map(|trial| experiment.symptom.failing_in(trial));
                    let controls = Self { bad, reproduced: failing.map(str::to_owned).collect() };
                    controls.weigh(experiment, &passes)?;
                    return Ok(Some(controls));
                }
                Sight::Pass => passes.push((experiment.is_wide, experiment.ran_other_cases())),
                Sight::Unclear if experiment.can_widen() => {}
                Sight::Unclear => return Err(experiment.cannot_test(bad)),
            }
            experiment.try_other_width();
        }
        experiment.series.say(format!("The failing code passed {tries} trials with today's tests."));
        Ok(None)
    }

    /// Sets the rate after the first failure. A pass among other cases than now says nothing of it.
    fn weigh(&self, experiment: &mut Experiment<CauseFindings>, passes: &[(bool, bool)]) -> Result<(), EarlyEnd> {
        let is_alike = |(was_wide, ran_others): &&(bool, bool)| {
            *was_wide == experiment.is_wide || *ran_others == experiment.ran_other_cases()
        };
        let mut alike = passes.iter().filter(is_alike).count();
        if experiment.rate.may_be_steady() && !passes.is_empty() {
            // If the other cases bring the failure, and not luck, it comes again.
            alike += usize::from(alike == 0 && experiment.run(self.bad)? == Sight::Pass);
            if alike > 0 {
                experiment.rate = Rate::UNKNOWN;
            }
        }
        experiment.rate = (0..alike).fold(experiment.rate.after(true), |rate, _| rate.after(false));
        Ok(())
    }

    /// The position of a version that passes. It is the first, unless today's tests do not fit that one.
    /// Nothing if the first fails.
    pub fn start_of(
        &self,
        experiment: &mut Experiment<CauseFindings>,
        versions: &[Version],
    ) -> Result<Option<usize>, EarlyEnd> {
        match self.try_good(experiment, &versions[0], true)? {
            Sight::Pass => return Ok(Some(0)),
            Sight::Fail => return Ok(None),
            Sight::Unclear => experiment.series.explain(experiment.cannot_test(&versions[0])),
        }
        let (mut too_old, mut failing) = (0, versions.len() - 1);
        while failing - too_old > 1 {
            let middle = too_old.midpoint(failing);
            match self.try_good(experiment, &versions[middle], false)? {
                Sight::Pass => {
                    let said = experiment.series.inquiry.message.take().unwrap_or_default();
                    let warning = format!("The search started from {}. {said}", versions[middle].label);
                    experiment.series.inquiry.warnings.push(warning);
                    return Ok(Some(middle));
                }
                Sight::Fail => failing = middle,
                Sight::Unclear => too_old = middle,
            }
        }
        Err(EarlyEnd::Obstacle(format!(
            "The first code that can be tested, {}, already fails. If the tests use something that older code lacks, \
             take that out of them and search again.",
            versions[failing].label
        )))
    }

    /// Cases that do not pass on `good` have another cause, and are left out from then on.
    fn try_good(
        &self,
        experiment: &mut Experiment<CauseFindings>,
        good: &Version,
        widens_if_unclear: bool,
    ) -> Result<Sight, EarlyEnd> {
        let sight = experiment.run(good)?;
        if sight == Sight::Pass || self.keep_passing_cases(experiment, good) {
            return Ok(Sight::Pass);
        } else if !experiment.can_widen() || sight == Sight::Unclear && !widens_if_unclear {
            return Ok(sight);
        }
        // Alone, a case may fail on any code, because it needs what those before it set up. Then it fails again.
        experiment.is_wide = true;
        let sight = experiment.run(good)?;
        experiment.is_wide = false;
        if sight != Sight::Pass {
            return Ok(sight);
        }
        let was_luck = experiment.run(good)? == Sight::Pass;
        experiment.is_wide = true;
        experiment.rate = if was_luck { Rate::UNKNOWN } else { Symptom::rate(&experiment.series.question.failed) };
        let mut tries = 0..experiment.tries_to_reproduce();
        while experiment.run(self.bad)? != Sight::Fail {
            experiment.rate = experiment.rate.after(false);
            tries
                .next()
                .ok_or(EarlyEnd::Obstacle("The cases fail only when they run alone, on the good code too.".into()))?;
        }
        experiment.rate = experiment.rate.after(true);
        Ok(Sight::Pass)
    }

    /// Whether the latest trial, which was of `good`, has any.
    fn keep_passing_cases(&self, experiment: &mut Experiment<CauseFindings>, good: &Version) -> bool {
        let passing: HashSet<_> = experiment.latest.iter().flat_map(|it| experiment.symptom.passing_in(it)).collect();
        if !self.reproduced.iter().any(|id| passing.contains(&**id)) {
            return false;
        }
        let others = experiment.symptom.names(|id| !passing.contains(id));
        experiment.symptom.cases.retain(|case| passing.contains(case.recorded_id()));
        let warning = format!("These cases do not pass on {} either, and were left out: {others}.", good.label);
        experiment.series.inquiry.warnings.extend((!others.is_empty()).then_some(warning));
        experiment.count_latest_as_pass();
        true
    }
}
