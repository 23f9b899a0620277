//! The changes that bring the failure, and what became of them in other versions.

use super::hunks::{ChangePiece, Cutter};
use super::{EarlyEnd, Version};
use crate::launch::Trials;
use crate::scratch::Subject;

pub struct Guilty<'a> {
    pub trials: &'a Trials,
    /// The trees that `pieces` were cut from.
    pub from: String,
    pub to: String,
    pub pieces: Vec<ChangePiece>,
}

impl Guilty<'_> {
    /// Among equal lines, git may see a change at another place. So it must also differ from the code before.
    pub fn is_in(&self, version: &Version) -> bool {
        self.agrees(version, &self.to, &self.pieces) && !self.is_absent_from(version)
    }

    /// Whether `version` has these lines as they were before.
    pub fn is_absent_from(&self, version: &Version) -> bool {
        self.agrees(version, &self.from, &self.pieces.iter().map(ChangePiece::reversed).collect::<Vec<_>>())
    }

    /// A later change to the same lines goes too.
    pub fn taken_out_of(&self, version: &Version) -> Result<Version, EarlyEnd> {
        let tree = self.cutter().undo(&self.to, &self.trials.under_harness(&version.subject)?, &self.pieces)?;
        Ok(Version {
            subject: Subject { tree, commit: version.subject.commit.clone() },
            label: format!("{} without the hunks", version.label),
            commit: version.commit.clone(),
        })
    }

    /// The positions of the versions that change these lines again. The first of `versions` has them.
    pub fn later_edits(&self, versions: &[Version]) -> Result<Vec<usize>, EarlyEnd> {
        let trees: Vec<_> = versions.iter().map(|version| &*version.subject.tree).collect();
        let (mut positions, mut before) = (Vec::new(), Vec::new());
        for position in self.cutter().may_change_files(&trees, &self.pieces)? {
            let Ok(tree) = self.trials.under_harness(&versions[position].subject) else { continue };
            let edits = self.cutter().edits_over(&self.to, &tree, &self.pieces)?;
            positions.extend((edits != before).then_some(position));
            before = edits;
        }
        Ok(positions)
    }

    fn agrees(&self, version: &Version, with: &str, pieces: &[ChangePiece]) -> bool {
        let tree = self.trials.under_harness(&version.subject);
        tree.is_ok_and(|tree| self.cutter().edits_over(with, &tree, pieces).is_ok_and(|edits| edits.is_empty()))
    }

    fn cutter(&self) -> Cutter<'_> {
        Cutter(self.trials.objects())
    }
}
