//! `find_cause`: the controls, the bisection, the hunks and their confirmation.

use super::controls::Controls;
use super::experiment::Experiment;
use super::guilty::Guilty;
use super::hunks::{ChangePiece, Cutter};
use super::locate::{Lineage, Located, TRIALS_AFTER_BISECTION, candidate, list_commits};
use super::search::{self, Rate, Sight};
use super::series::TrialSeries;
use super::{EarlyEnd, Version, suspects};
use crate::api::cause::{Candidate, CauseFindings, CauseVerdict};
use crate::scratch::Subject;

/// The chance that a pass was luck. A lucky pass only keeps a hunk too many, but it would falsely confirm.
const RISK_WHILE_CUTTING: f64 = 0.05;
const RISK_OF_CONFIRMATION: f64 = 0.02;
const MOST_HUNKS_KEPT: usize = 40;
/// Of the later edits to the guilty lines, the first and this many of the latest are tried as repairs.
const MOST_REPAIRS_TRIED: usize = 4;
/// How many earlier bugs are taken out of the history, one after the other.
const MOST_BUGS_REMOVED: u32 = 3;

struct Search<'a> {
    experiment: Experiment<'a, CauseFindings>,
    cutter: Cutter<'a>,
    bad: Version,
    bugs_removed: u32,
}

/// `passes` is the code that once passed, the latest first.
pub fn run(mut experiment: Experiment<CauseFindings>, passes: &[Version], bad: Version) {
    experiment.skips_misfits = true;
    let mut search = Search { cutter: Cutter(experiment.trials.objects()), experiment, bad, bugs_removed: 0 };
    let ending = search.since(passes);
    let ending =
        ending.and_then(|verdict| search.experiment.unless_edits_are_lost(verdict, CauseVerdict::NotReproduced));
    conclude(search.experiment.series, ending);
}

pub fn conclude(mut series: TrialSeries<CauseFindings>, ending: Result<CauseVerdict, EarlyEnd>) {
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

impl<'a> Search<'a> {
    fn since(&mut self, passes: &[Version]) -> Result<CauseVerdict, EarlyEnd> {
        if passes.is_empty() {
            let (series, trials) = (&mut self.experiment.series, self.experiment.trials);
            let run = trials.admit(&self.bad.subject, suspects::request(&series.question), Vec::new())?;
            return suspects::search(series, &run, Some((trials, &trials.under_harness(&self.bad.subject)?)));
        }
        let bad = self.bad.clone();
        self.announce(&self.versions_from(&passes[0])?);
        let Some(controls) = Controls::reproduce(&mut self.experiment, &bad)? else {
            return Ok(CauseVerdict::NotReproduced);
        };
        for (nth, good) in passes.iter().enumerate() {
            let mut versions = self.versions_from(good)?;
            self.announce(&versions);
            if let Some(start) = controls.start_of(&mut self.experiment, &versions)? {
                match self.along(versions.split_off(start))? {
                    CauseVerdict::NotInCode => self.experiment.rate = Rate::UNKNOWN.after(false).after(true),
                    verdict => return Ok(verdict),
                }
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
    fn versions_from(&self, good: &Version) -> Result<Vec<Version>, EarlyEnd> {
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

    fn announce(&mut self, versions: &[Version]) {
        list_commits(&mut self.experiment.series.inquiry.found, &versions[1..]);
        self.experiment.series.expected = versions.len().ilog2() + 4 + TRIALS_AFTER_BISECTION;
    }

    /// The first of `versions` has just passed.
    fn along(&mut self, versions: Vec<Version>) -> Result<CauseVerdict, EarlyEnd> {
        let mut line = Lineage::new(&self.experiment, versions);
        line.bisection.note(0, Sight::Pass);
        loop {
            self.experiment.series.inquiry.found = CauseFindings::default();
            let Some(located) = line.locate(&mut self.experiment)? else { return Ok(CauseVerdict::NotInCode) };
            let guilty = self.cut_down(&located)?;
            self.experiment.series.expected = self.experiment.rate.passes_needed(RISK_OF_CONFIRMATION) + 1;
            if let Some(repair) = self.repair_among(&located.onward, &guilty)? {
                return self.along(located.onward[repair..].to_vec());
            }
            let without = guilty.taken_out_of(&self.bad)?;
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
                return Err(EarlyEnd::Obstacle(format!("Earlier {label} passed, and now it fails. Check the bench.")));
            }
            let is_still_there = guilty.is_in(&self.bad);
            if sight != Sight::Pass && !is_still_there {
                return self.behind(located, &guilty);
            }
            match sight {
                Sight::Pass if is_still_there => {}
                Sight::Pass => self.experiment.series.say("These lines were changed again later, and still fail."),
                Sight::Unclear => self.experiment.series.say("Without these hunks the failing code cannot be tested."),
                Sight::Fail => self.experiment.series.say(
                    format!("Without these hunks it still fails, so there is a second cause. {still_failing}")
                        .trim_end(),
                ),
            }
            if sight != Sight::Pass && self.bugs_removed > 0 {
                // What looked like a repair may only have reworded the earlier bug.
                self.experiment.series.say("An earlier commit may also have brought the failure.");
                return Ok(CauseVerdict::Inconclusive);
            }
            return self.credit(&located, &guilty);
        }
    }

    /// First the files, then the stretches of lines in those that are left.
    fn cut_down(&mut self, located: &Located) -> Result<Guilty<'a>, EarlyEnd> {
        let first_failing = &located.candidates[located.candidates.len() - 1];
        let (from, to) = (self.tree_of(&located.base)?, self.tree_of(first_failing)?);
        let mut pieces = self.cutter.files(&from, &to)?;
        if pieces.is_empty() {
            let message = "The same code both passed and failed. Check the bench, or name an earlier commit as `good`.";
            return Err(EarlyEnd::Obstacle(message.into()));
        }
        list_commits(&mut self.experiment.series.inquiry.found, &located.candidates);
        for is_last_cut in [false, true] {
            let passes = self.experiment.rate.passes_needed(RISK_WHILE_CUTTING);
            self.experiment.series.expected = pieces.len().ilog2() * passes + TRIALS_AFTER_BISECTION;
            let chosen = |positions: &[usize]| positions.iter().map(|at| pieces[*at].clone()).collect::<Vec<_>>();
            let kept = search::fewest(pieces.len(), |positions| {
                let part = self.cutter.apply(&from, &chosen(positions))?;
                let part = self.version_of(part, &format!("a part of {}", first_failing.label));
                Ok::<_, EarlyEnd>(self.experiment.settle(&part, RISK_WHILE_CUTTING, true)? == Sight::Fail)
            });
            pieces = if is_last_cut { chosen(&kept?) } else { self.cutter.split(&chosen(&kept?))? };
            self.show(&pieces)?;
        }
        Ok(Guilty { trials: self.experiment.trials, from, to, pieces })
    }

    fn show(&mut self, pieces: &[ChangePiece]) -> Result<(), EarlyEnd> {
        let secrets = self.experiment.series.question.secrets();
        let hunks = pieces.iter().take(MOST_HUNKS_KEPT).map(|piece| self.cutter.show(piece, |line| secrets.mask(line)));
        let found = &mut self.experiment.series.inquiry.found;
        found.hunks = hunks.collect::<Result<_, _>>()?;
        found.hunks_total = (pieces.len() > MOST_HUNKS_KEPT).then_some(pieces.len());
        Ok(())
    }

    /// The search may have met a bug that was repaired. Returns the position of a later version that passes.
    fn repair_among(&mut self, onward: &[Version], guilty: &Guilty) -> Result<Option<usize>, EarlyEnd> {
        let (edits, bad) = (guilty.later_edits(onward)?, onward.len() - 1);
        let ends = edits.iter().skip(1).copied().chain([bad]);
        let stretches: Vec<_> = edits.iter().zip(ends).map(|(first, end)| *first..end).collect();
        let is_tried = |nth: usize| nth == 0 || nth + MOST_REPAIRS_TRIED >= stretches.len();
        for (_, stretch) in stretches.iter().enumerate().rev().filter(|(nth, _)| is_tried(*nth)) {
            // If the repair itself cannot be tested, the last version before the next edit stands in.
            for position in stretch.clone().filter(|at| *at == stretch.start || at + 1 == stretch.end) {
                match self.experiment.settle(&onward[position], RISK_OF_CONFIRMATION, false)? {
                    Sight::Pass => return Ok(Some(position)),
                    Sight::Fail => break,
                    Sight::Unclear => {}
                }
            }
        }
        Ok(None)
    }

    /// The failing code has lost `guilty`, which hid the start of another bug. Searches the history without it.
    fn behind(&mut self, located: Located, guilty: &Guilty) -> Result<CauseVerdict, EarlyEnd> {
        let Located { base, mut candidates, onward } = located;
        candidates.extend(onward.into_iter().skip(1));
        self.experiment.series.inquiry.found = CauseFindings::default();
        list_commits(&mut self.experiment.series.inquiry.found, &candidates);
        if self.bugs_removed == MOST_BUGS_REMOVED {
            let message =
                "Earlier bugs, which were repaired, hide the start of this one. Name a later commit as `good`.";
            return Err(EarlyEnd::Obstacle(message.into()));
        }
        self.bugs_removed += 1;
        let mut versions = vec![base];
        for version in candidates {
            versions.push(if guilty.is_in(&version) { guilty.taken_out_of(&version)? } else { version });
        }
        self.along(versions)
    }

    /// Names the commit that brought the hunks.
    fn credit(&mut self, located: &Located, guilty: &Guilty) -> Result<CauseVerdict, EarlyEnd> {
        let Located { base, candidates, .. } = located;
        let first = candidates.iter().position(|version| guilty.is_in(version)).unwrap_or(candidates.len() - 1);
        let is_confirmed = self.experiment.series.inquiry.found.confirmed;
        if candidates.len() > 1
            && !(is_confirmed && candidates[..first].last().is_none_or(|it| guilty.is_absent_from(it)))
        {
            self.experiment.series.say("Any of `commits` may have brought the hunks. Only the last can be tested.");
            return Ok(CauseVerdict::Inconclusive);
        }
        let mut credited = candidate(&candidates[first]);
        // The good code need not be the commit's parent: it may have had edits, or be on another branch.
        let parent = candidates[first].commit.as_ref().and_then(|commit| commit.parents.first());
        let commit_of_edits = self.bad.subject.commit.as_ref().filter(|_| credited.commit.is_none());
        if parent.or(commit_of_edits).is_some_and(|hash| guilty.is_in(&Version::of_hash(hash))) {
            credited = Candidate::default();
            self.experiment.series.say(format!("No commit brought the hunks. They undo what only {} has.", base.label));
        } else if credited.commit.is_none() {
            self.experiment.series.say("The cause is in edits that were not committed.");
        }
        if self.experiment.rate.is_intermittent() {
            let percent = self.experiment.rate.mean() * 100.0;
            self.experiment.series.say(format!("The bad code fails in about {percent:.0}% of its runs."));
        } else if self.experiment.ran_other_cases() {
            self.experiment.series.say("The trials ran all cases, because the failing ones gave another result alone.");
        }
        let found = &mut self.experiment.series.inquiry.found;
        (found.commit, found.subject) = (credited.commit, credited.subject);
        Ok(CauseVerdict::Found)
    }

    fn tree_of(&self, version: &Version) -> Result<String, EarlyEnd> {
        Ok(self.experiment.trials.under_harness(&version.subject)?)
    }

    fn version_of(&self, tree: String, label: &str) -> Version {
        Version::named(label, Subject { tree, commit: self.bad.subject.commit.clone() })
    }
}
