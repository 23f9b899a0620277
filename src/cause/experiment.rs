//! Tries versions of the code for the symptom, and remembers what each showed.

use super::search::{Rate, Sight, TRIES_TO_REPRODUCE};
use super::series::TrialSeries;
use super::symptom::Symptom;
use super::{EarlyEnd, Version};
use crate::api::cause::Conclusion;
use crate::api::runs::ShortRun;
use crate::launch::Trials;
use crate::record::{Artifact, Outcome, RunRecord};
use crate::run_plan::RunRequest;
use crate::text;

/// After this many trials in a row without a result, the fault is hardly in the commits.
const MOST_UNCLEAR: u32 = 12;
const MAX_PROBLEM_BYTES: usize = 1000;

pub struct Experiment<'a, Found> {
    pub series: TrialSeries<Found>,
    pub trials: &'a Trials,
    pub symptom: Symptom,
    pub rate: Rate,
    /// Whether trials run the whole target, and not the failing cases alone.
    pub is_wide: bool,
    /// Whether a trial that fails for want of a name or an argument is unclear, and not a failure.
    pub skips_misfits: bool,
    /// The latest trial, unless its code could not even be laid out.
    pub latest: Option<RunRecord>,
    /// Why the latest trial was unclear.
    problem: String,
    done: Vec<Done>,
    unclear_in_a_row: u32,
    todays_tree: Option<String>,
}

struct Done {
    tree: String,
    is_wide: bool,
    sight: Sight,
    artifacts: Vec<Artifact>,
}

/// What a trial showed, or an equal one that stood in for it.
pub enum TrialEvidence {
    Own(Sight),
    Borrowed(Sight),
}

impl<'a, Found: Conclusion + Clone> Experiment<'a, Found> {
    pub fn new(series: TrialSeries<Found>, trials: &'a Trials) -> Self {
        let failed = &series.question.failed;
        Self {
            symptom: Symptom::of(failed),
            rate: Symptom::rate(failed),
            series,
            trials,
            is_wide: false,
            skips_misfits: false,
            latest: None,
            problem: String::new(),
            done: Vec::new(),
            unclear_in_a_row: 0,
            todays_tree: trials.under_harness(trials.today()).ok(),
        }
    }

    /// Whether a wide trial would run more cases than the next one does.
    pub fn can_widen(&self) -> bool {
        !self.is_wide && self.symptom.narrowed(&self.series.question.failed).is_some()
    }

    /// Whether the latest trial had more than the failing cases.
    pub fn ran_other_cases(&self) -> bool {
        self.is_wide && self.latest.as_ref().is_some_and(|trial| trial.cases.len() > self.symptom.cases.len())
    }

    pub fn tries_to_reproduce(&self) -> u32 {
        if self.rate.may_be_steady() {
            TRIES_TO_REPRODUCE
        } else {
            self.rate.passes_needed(0.01).max(TRIES_TO_REPRODUCE)
        }
    }

    /// Trials that lack some edits of the failed run cannot show that its code passes.
    pub fn unless_edits_are_lost<V: PartialEq>(&self, verdict: V, not_reproduced: V) -> Result<V, EarlyEnd> {
        let is_exact =
            || self.trials.subject_of(&self.series.question.failed.git).is_some_and(|(_, is_exact)| is_exact);
        if verdict == not_reproduced && !is_exact() {
            return Err(EarlyEnd::Obstacle("The cause may be in the uncommitted edits that the trials lack.".into()));
        }
        Ok(verdict)
    }

    /// After a pass of code that should fail. The cases may need those before them, or the failure comes and goes.
    pub fn try_other_width(&mut self) {
        self.is_wide = self.can_widen();
    }

    pub fn run(&mut self, version: &Version) -> Result<Sight, EarlyEnd> {
        let (TrialEvidence::Own(sight) | TrialEvidence::Borrowed(sight)) = self.look(version, false)?;
        Ok(sight)
    }

    /// With `may_borrow`, no test runs if an earlier trial had the same files or built the same artifacts.
    pub fn look(&mut self, version: &Version, may_borrow: bool) -> Result<TrialEvidence, EarlyEnd> {
        let tree = match self.trials.under_harness(&version.subject) {
            Ok(tree) => tree,
            Err(refusal) => {
                (self.latest, self.problem) = (None, refusal.message);
                return self.count(Sight::Unclear);
            }
        };
        let may_borrow = may_borrow && self.rate.may_be_steady();
        if let Some(sight) = self.sight_of(|done| done.tree == tree).filter(|_| may_borrow) {
            return Ok(TrialEvidence::Borrowed(sight));
        }
        let known = if may_borrow { self.artifacts_that_decide(&tree) } else { Vec::new() };
        let (question, is_todays) = (&self.series.question, self.todays_tree.as_ref() == Some(&tree));
        let request = question.request();
        let only = self.symptom.narrowed(&question.failed).or(request.only.clone()).filter(|_| !self.is_wide);
        let run = self.trials.admit(&version.subject, RunRequest { only, ..request }, known)?;
        let trial = self.series.run(run, &version.label, is_todays)?;
        if let Some(sight) = self.sight_of(|done| done.artifacts == trial.artifacts).filter(|_| trial.same_artifacts) {
            return Ok(TrialEvidence::Borrowed(sight));
        }
        let is_hidden = self.skips_misfits && self.symptom.is_hidden_in(&self.series.question.failed, &trial);
        let sight = if is_hidden { Sight::Unclear } else { self.symptom.in_trial(&trial) };
        // Such a problem ends with its advice, which the short form cuts off.
        let problem = trial.problems.last().filter(|_| trial.outcome == Outcome::EnvironmentError);
        let said = problem.map(|problem| text::head(problem, MAX_PROBLEM_BYTES)).or(ShortRun::of(&trial).message);
        let said = said.map_or(String::new(), |said| format!(": {}", said.trim_end_matches('.')));
        self.problem = format!("Trial {} ended as {} ({}){said}.", trial.execution_id, trial.outcome, trial.summary);
        if is_hidden {
            self.problem += " It failed in another way, for want of a name or an argument.";
        }
        let artifacts = if sight == Sight::Unclear { Vec::new() } else { trial.artifacts.clone() };
        self.done.push(Done { tree, is_wide: self.is_wide, sight, artifacts });
        self.latest = Some(trial);
        self.count(sight)
    }

    /// Repeats a pass until the chance that it is luck is `risk` at most.
    pub fn settle(&mut self, version: &Version, risk: f64, may_borrow: bool) -> Result<Sight, EarlyEnd> {
        let (tree, needed) = (self.trials.under_harness(&version.subject)?, self.rate.passes_needed(risk) as usize);
        let passes = |done: &[Done]| done.iter().filter(|done| done.tree == tree && done.sight == Sight::Pass).count();
        match self.sight_of(|done| done.tree == tree).filter(|_| may_borrow) {
            Some(Sight::Pass) if passes(&self.done) < needed => {}
            Some(sight) => return Ok(sight),
            None => {}
        }
        let mut may_borrow = may_borrow && passes(&self.done) == 0;
        loop {
            match self.look(version, std::mem::take(&mut may_borrow))? {
                TrialEvidence::Own(Sight::Pass) if passes(&self.done) < needed => {}
                TrialEvidence::Own(sight) | TrialEvidence::Borrowed(sight) => return Ok(sight),
            }
        }
    }

    /// Makes the latest trial a pass, now that the symptom has only the cases that passed in it.
    pub fn count_latest_as_pass(&mut self) {
        if let (Some(done), Some(trial)) = (self.done.last_mut(), &self.latest) {
            (done.sight, done.artifacts) = (Sight::Pass, trial.artifacts.clone());
        }
    }

    /// For a version whose latest trial was unclear, and without which there is no verdict.
    pub fn cannot_test(&self, version: &Version) -> EarlyEnd {
        EarlyEnd::Obstacle(format!(
            "The failing cases cannot be tested on {} with today's tests. {}",
            version.label, self.problem
        ))
    }

    fn count(&mut self, sight: Sight) -> Result<TrialEvidence, EarlyEnd> {
        self.unclear_in_a_row = if sight == Sight::Unclear { self.unclear_in_a_row + 1 } else { 0 };
        if self.unclear_in_a_row == MOST_UNCLEAR {
            return Err(EarlyEnd::Obstacle(format!(
                "{MOST_UNCLEAR} trials in a row could not be tested. {}",
                self.problem
            )));
        }
        Ok(TrialEvidence::Own(sight))
    }

    /// One failure outweighs any passes.
    fn sight_of(&self, is_equal: impl Fn(&Done) -> bool) -> Option<Sight> {
        let has = |sight: &Sight| {
            self.done.iter().any(|done| done.is_wide == self.is_wide && done.sight == *sight && is_equal(done))
        };
        [Sight::Fail, Sight::Pass, Sight::Unclear].into_iter().find(has)
    }

    /// Those of the earlier trials that would equal a trial of `tree` if it built the same.
    fn artifacts_that_decide(&self, tree: &str) -> Vec<Vec<Artifact>> {
        let built = || self.done.iter().filter(|done| done.is_wide == self.is_wide && !done.artifacts.is_empty());
        // The same artifacts have both passed and failed, so something else decides.
        if built().any(|one| built().any(|other| one.artifacts == other.artifacts && one.sight != other.sight)) {
            return Vec::new();
        }
        let has_same_python = |done: &&Done| {
            let edits = self.trials.objects().differences(&done.tree, tree);
            edits.is_ok_and(|edits| !edits.iter().any(|edit| edit.path.ends_with(".py")))
        };
        built().filter(has_same_python).map(|done| done.artifacts.clone()).collect()
    }
}
