//! Where a branch began.

use super::Repository;

/// Where a branch is taken to have started if the caller names nothing, in order of preference.
const TRUNKS: [&str; 5] = ["origin/HEAD", "main", "master", "origin/main", "origin/master"];

const DEEPEN: &str = "`git fetch --unshallow` gets the missing history.";

impl Repository {
    /// The main branch and its commit.
    pub fn trunk(&self) -> Option<(&'static str, String)> {
        TRUNKS.into_iter().find_map(|name| Some((name, self.resolve(name)?)))
    }

    /// Where the present branch left `commit`, so that later work on that side is not shown as undone.
    pub fn fork_point(&self, commit: &str) -> String {
        // In a shallow clone the branch's oldest commit is the nearest that we can get.
        let oldest = || self.is_shallow().then(|| self.first_line(&["rev-list", "--max-parents=0", "HEAD", "--"]))?;
        self.merge_base(commit).or_else(oldest).unwrap_or_else(|| commit.to_owned())
    }

    /// Why a diff from where the branch left `base` may be wrong. Without `base` it is the main branch.
    pub fn doubt_about_fork_point(&self, base: Option<&str>) -> Option<String> {
        self.commit("HEAD")?;
        let base = base.map_or_else(|| self.trunk().map(|(_, commit)| commit), |base| self.commit(base));
        let doubt = match base {
            Some(base) if self.merge_base(&base).is_some() => return None,
            Some(_) if self.is_shallow() => format!(
                "This clone is shallow, so git cannot see where the branch began. The diff starts at the branch's \
                 oldest commit here, and lacks the changes up to it. {DEEPEN}"
            ),
            Some(_) => "The branch has no commit in common with its base, so the diff shows every difference.".into(),
            None if self.is_shallow() => {
                "This clone is shallow and has no main branch, so the diff has only uncommitted changes. Fetch that \
                 branch, or give `base`."
                    .into()
            }
            None => return None,
        };
        Some(doubt)
    }

    fn merge_base(&self, commit: &str) -> Option<String> {
        self.first_line(&["merge-base", commit, "HEAD"])
    }

    fn is_shallow(&self) -> bool {
        self.first_line(&["rev-parse", "--is-shallow-repository"]).is_some_and(|answer| answer == "true")
    }

    fn first_line(&self, args: &[&str]) -> Option<String> {
        self.ask(args).ok()?.lines().next().map(str::to_owned)
    }
}
