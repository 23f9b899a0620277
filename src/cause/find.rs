//! `find_cause`: two control runs, the bisection, the hunks and their confirmation.

use std::collections::HashSet;

use super::experiment::Experiment;
use super::hunks::{ChangePiece, Cutter};
use super::locate::{Lineage, Located, TRIALS_AFTER_BISECTION, candidate, list_commits};
use super::search::{self, Rate, Sight};
use super::series::TrialSeries;
use super::{Stop, Version, suspects};
use crate::api::cause::{Candidate, CauseFindings, CauseVerdict};
use crate::scratch::Subject;

/// The chance that a pass was luck. A lucky pass only keeps a hunk too many, but it would falsely confirm.
const RISK_WHILE_CUTTING: f64 = 0.05;
const RISK_OF_CONFIRMATION: f64 = 0.02;
const MOST_HUNKS_KEPT: usize = 40;

struct Search<'a> {
    experiment: Experiment<'a, CauseFindings>,
    cutter: Cutter<'a>,
    bad: Version,
}

/// The changes that bring the failure, and the trees that they were cut from.
struct Guilty {
    from: String,
    to: String,
    pieces: Vec<ChangePiece>,
}

/// `passes` is the code that once passed, the latest first.
pub fn run(experiment: Experiment<CauseFindings>, passes: &[Version], bad: Version) {
    let mut search = Search { cutter: Cutter(experiment.trials.objects()), experiment, bad };
    let ending = search.since(passes);
    conclude(search.experiment.series, ending);
}

pub fn conclude(mut series: TrialSeries<CauseFindings>, ending: Result<CauseVerdict, Stop>) {
    let verdict = ending.unwrap_or_else(|stop| {
        series.explain(stop);
        CauseVerdict::Inconclusive
    });
    let found = &mut series.inquiry.found;
    if verdict != CauseVerdict::Inconclusive {
        list_commits(found, []);
    }
    found.verdict = Some(verdict);
    series.finish();
}

impl Search<'_> {
    fn since(&mut self, passes: &[Version]) -> Result<CauseVerdict, Stop> {
        if passes.is_empty() {
            let (series, trials) = (&mut self.experiment.series, self.experiment.trials);
            let run = trials.admit(&self.bad.subject, suspects::request(&series.question), Vec::new())?;
            return suspects::search(series, &run, Some((trials, &trials.under_harness(&self.bad.subject)?)));
        }
        for (nth, good) in passes.iter().enumerate() {
            let versions = self.versions_from(good)?;
            list_commits(&mut self.experiment.series.inquiry.found, &versions[1..]);
            self.experiment.series.expected = versions.len().ilog2() + 4 + TRIALS_AFTER_BISECTION;
            if nth == 0 && !self.reproduce()? {
                return Ok(CauseVerdict::NotReproduced);
            }
            match self.control(good)? {
                Sight::Unclear => return Err(self.experiment.cannot_test(good)),
                Sight::Fail => {}
                Sight::Pass => match self.along(versions)? {
                    CauseVerdict::NotInCode => self.experiment.rate = Rate::UNKNOWN.after(false).after(true),
                    verdict => return Ok(verdict),
                },
            }
            if self.experiment.rate.may_be_steady() || nth + 1 == passes.len() {
                let luck =
                    "The failure comes and goes, so it may also be older: then name an earlier commit as `good`.";
                let luck = if self.experiment.rate.may_be_steady() { "" } else { luck };
                let said = format!("With today's tests, {} fails too. {luck}", good.label);
                self.experiment.series.say(said.trim_end());
                break;
            }
        }
        Ok(CauseVerdict::NotInCode)
    }

    /// From `good` to the failing code.
    fn versions_from(&self, good: &Version) -> Result<Vec<Version>, Stop> {
        let (trials, mut versions) = (self.experiment.trials, vec![good.clone()]);
        if let (Some(from), Some(to)) = (&good.subject.commit, &self.bad.subject.commit) {
            versions.extend(trials.objects().repository().line_between(from, to)?.into_iter().map(Version::of_commit));
        }
        let tree = |version: &Version| trials.under_harness(&version.subject).ok();
        if versions[1..].last().and_then(tree) != tree(&self.bad) {
            versions.push(self.bad.clone());
        }
        Ok(versions)
    }

    fn reproduce(&mut self) -> Result<bool, Stop> {
        let (experiment, mut widths_that_passed) = (&mut self.experiment, Vec::new());
        let tries = experiment.tries_to_reproduce();
        while widths_that_passed.len() < tries as usize {
            match experiment.run(&self.bad)? {
                Sight::Fail => {
                    if !widths_that_passed.is_empty() && experiment.rate.may_be_steady() {
                        experiment.rate = Rate::UNKNOWN;
                    }
                    let like_this_one = widths_that_passed.iter().filter(|was_wide| **was_wide == experiment.is_wide);
                    experiment.rate = like_this_one.fold(experiment.rate.after(true), |rate, _| rate.after(false));
                    return Ok(true);
                }
                Sight::Pass => widths_that_passed.push(experiment.is_wide),
                Sight::Unclear if experiment.can_widen() => {}
                Sight::Unclear => return Err(experiment.cannot_test(&self.bad)),
            }
            experiment.try_other_width();
        }
        experiment.series.say(format!("The failing code passed {tries} trials with today's tests."));
        Ok(false)
    }

    /// Tries the good code. Cases that do not pass there have another cause, and are left out from then on.
    fn control(&mut self, good: &Version) -> Result<Sight, Stop> {
        let experiment = &mut self.experiment;
        let failing = experiment.latest.iter().flat_map(|trial| experiment.symptom.failing_in(trial));
        let failing: Vec<_> = failing.map(str::to_owned).collect();
        let sight = experiment.run(good)?;
        let passing: HashSet<_> = experiment.latest.iter().flat_map(|it| experiment.symptom.passing_in(it)).collect();
        if sight != Sight::Pass && failing.iter().any(|id| passing.contains(&**id)) {
            let others = experiment.symptom.names(|id| !passing.contains(id));
            experiment.symptom.cases.retain(|case| passing.contains(case.recorded_id()));
            let warning = format!("These cases do not pass on {} either, and were left out: {others}.", good.label);
            experiment.series.inquiry.warnings.extend((!others.is_empty()).then_some(warning));
            experiment.count_latest_as_pass();
            return Ok(Sight::Pass);
        } else if sight == Sight::Pass || !experiment.can_widen() {
            return Ok(sight);
        }
        // Alone, a case may fail on any code, because it needs what those before it set up.
        experiment.is_wide = true;
        let sight = experiment.run(good)?;
        if sight == Sight::Pass {
            experiment.rate = Rate::UNKNOWN;
            let mut tries = 0..experiment.tries_to_reproduce();
            while experiment.run(&self.bad)? != Sight::Fail {
                experiment.rate = experiment.rate.after(false);
                tries
                    .next()
                    .ok_or(Stop::Obstacle("The cases fail only when they run alone, on the good code too.".into()))?;
            }
            experiment.rate = experiment.rate.after(true);
        }
        Ok(sight)
    }

    /// The first of `versions` has just passed.
    fn along(&mut self, versions: Vec<Version>) -> Result<CauseVerdict, Stop> {
        let mut line = Lineage::new(&self.experiment, versions);
        line.bisection.note(0, Sight::Pass);
        loop {
            self.experiment.series.inquiry.found = CauseFindings::default();
            let Some(located) = line.locate(&mut self.experiment)? else { return Ok(CauseVerdict::NotInCode) };
            let guilty = self.cut_down(&located)?;
            self.experiment.series.expected = self.experiment.rate.passes_needed(RISK_OF_CONFIRMATION) + 1;
            let without = self.cutter.undo(&guilty.to, &self.tree_of(&self.bad)?, &guilty.pieces)?;
            let without = self.version_of(without, "the failing code without the hunks");
            let sight = self.experiment.settle(&without, RISK_OF_CONFIRMATION, false)?;
            self.experiment.series.inquiry.found.confirmed = sight == Sight::Pass;
            let still_failing = self.experiment.latest.as_ref().map(|trial| self.experiment.symptom.failing_in(trial));
            let still_failing = self.experiment.symptom.names(|id| still_failing.iter().any(|ids| ids.contains(id)));

            // All of this took the failure for steady. If it is, it is still there.
            if self.experiment.rate.may_be_steady() && self.experiment.run(&self.bad)? == Sight::Pass {
                line.bisection.note(line.versions.len() - 1, Sight::Pass);
                continue;
            }
            if sight == Sight::Fail && self.experiment.run(&located.base)? == Sight::Fail {
                self.experiment.series.inquiry.found = CauseFindings::default();
                list_commits(&mut self.experiment.series.inquiry.found, &line.versions[1..]);
                let label = &located.base.label;
                return Err(Stop::Obstacle(format!("Earlier {label} passed, and now it fails. Check the bench.")));
            }
            if sight == Sight::Fail
                && let Some(later) = self.after_repair(&line, &guilty)?
            {
                return self.along(later);
            }
            match sight {
                Sight::Pass => {}
                Sight::Unclear => self.experiment.series.say("Without these hunks the failing code cannot be tested."),
                Sight::Fail => self.experiment.series.say(
                    format!("Without these hunks it still fails, so there is a second cause. {still_failing}")
                        .trim_end(),
                ),
            }
            return self.credit(&located, &guilty);
        }
    }

    /// First the files, then the stretches of lines in those that are left.
    fn cut_down(&mut self, located: &Located) -> Result<Guilty, Stop> {
        let first_failing = &located.candidates[located.candidates.len() - 1];
        let (from, to) = (self.tree_of(&located.base)?, self.tree_of(first_failing)?);
        let mut pieces = self.cutter.files(&from, &to)?;
        if pieces.is_empty() {
            let message = "The same code both passed and failed. Check the bench, or name an earlier commit as `good`.";
            return Err(Stop::Obstacle(message.into()));
        }
        list_commits(&mut self.experiment.series.inquiry.found, &located.candidates);
        for is_last_cut in [false, true] {
            let passes = self.experiment.rate.passes_needed(RISK_WHILE_CUTTING);
            self.experiment.series.expected = pieces.len().ilog2() * passes + TRIALS_AFTER_BISECTION;
            let chosen = |positions: &[usize]| positions.iter().map(|at| pieces[*at].clone()).collect::<Vec<_>>();
            let kept = search::fewest(pieces.len(), |positions| {
                let part = self.cutter.apply(&from, &chosen(positions))?;
                let part = self.version_of(part, &format!("a part of {}", first_failing.label));
                Ok::<_, Stop>(self.experiment.settle(&part, RISK_WHILE_CUTTING, true)? == Sight::Fail)
            });
            pieces = if is_last_cut { chosen(&kept?) } else { self.cutter.split(&chosen(&kept?))? };
            self.show(&pieces)?;
        }
        Ok(Guilty { from, to, pieces })
    }

    fn show(&mut self, pieces: &[ChangePiece]) -> Result<(), Stop> {
        let secrets = self.experiment.series.question.secrets();
        let hunks = pieces.iter().take(MOST_HUNKS_KEPT).map(|piece| self.cutter.show(piece, |line| secrets.mask(line)));
        let found = &mut self.experiment.series.inquiry.found;
        found.hunks = hunks.collect::<Result<_, _>>()?;
        found.hunks_total = (pieces.len() > MOST_HUNKS_KEPT).then_some(pieces.len());
        Ok(())
    }

    /// The search has met a failure that a later commit repaired. Returns the versions from that commit on.
    fn after_repair(&mut self, line: &Lineage, guilty: &Guilty) -> Result<Option<Vec<Version>>, Stop> {
        let later = &line.versions[line.bisection.left().last().copied().unwrap_or_default()..];
        let later = &later[later.partition_point(|version| self.has(version, guilty))..];
        let passes = later.len() > 1 && self.experiment.run(&later[0])? == Sight::Pass;
        Ok(passes.then(|| later.to_vec()))
    }

    /// Names the commit that brought the hunks.
    fn credit(&mut self, located: &Located, guilty: &Guilty) -> Result<CauseVerdict, Stop> {
        let Located { base, candidates } = located;
        let first = candidates.iter().position(|version| self.has(version, guilty)).unwrap_or(candidates.len() - 1);
        let is_confirmed = self.experiment.series.inquiry.found.confirmed;
        if candidates.len() > 1
            && !(is_confirmed && candidates[..first].last().is_none_or(|it| self.has_none(it, guilty)))
        {
            self.experiment.series.say("Any of `commits` may have brought the hunks. Only the last can be tested.");
            return Ok(CauseVerdict::Inconclusive);
        }
        let mut credited = candidate(&candidates[first]);
        // The good code need not be the commit's parent: it may have had edits, or be on another branch.
        let parent = candidates[first].commit.as_ref().and_then(|commit| commit.parents.first());
        let commit_of_edits = self.bad.subject.commit.as_ref().filter(|_| credited.commit.is_none());
        if parent.or(commit_of_edits).is_some_and(|hash| self.has(&Version::of_hash(hash), guilty)) {
            credited = Candidate::default();
            self.experiment.series.say(format!("No commit brought the hunks. They undo what only {} has.", base.label));
        } else if credited.commit.is_none() {
            self.experiment.series.say("The cause is in edits that were not committed.");
        }
        if !self.experiment.rate.may_be_steady() {
            let percent = self.experiment.rate.mean() * 100.0;
            self.experiment.series.say(format!("The bad code fails in about {percent:.0}% of its runs."));
        }
        let found = &mut self.experiment.series.inquiry.found;
        (found.commit, found.subject) = (credited.commit, credited.subject);
        Ok(CauseVerdict::Found)
    }

    /// Among equal lines, git may see a change at another place. So it must also differ from the code before.
    fn has(&self, version: &Version, guilty: &Guilty) -> bool {
        self.agrees(version, &guilty.to, &guilty.pieces) && !self.has_none(version, guilty)
    }

    fn has_none(&self, version: &Version, guilty: &Guilty) -> bool {
        self.agrees(version, &guilty.from, &guilty.pieces.iter().map(ChangePiece::reversed).collect::<Vec<_>>())
    }

    fn agrees(&self, version: &Version, with: &str, pieces: &[ChangePiece]) -> bool {
        self.tree_of(version).is_ok_and(|tree| self.cutter.are_in(with, &tree, pieces).unwrap_or(false))
    }

    fn tree_of(&self, version: &Version) -> Result<String, Stop> {
        Ok(self.experiment.trials.under_harness(&version.subject)?)
    }

    fn version_of(&self, tree: String, label: &str) -> Version {
        Version::named(label, Subject { tree, commit: self.bad.subject.commit.clone() })
    }
}
