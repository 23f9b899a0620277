//! A station and a caller with clones of one repository.

use crate::common::*;
use crate::rig::*;

pub const ACCEPT_CODE: &str = "TEST_ENVS_ACCEPT_CODE";

impl Lab {
    /// A station's checkout, not yet committed. Its test fails until `board.py` has `GAIN = 1`.
    pub fn with_a_bug(&self, name: &str) -> Project {
        let project = self.machine("station", name).allow_hil();
        project.write("board.py", "GAIN = 200\n");
        project.tests("import board\ndef test_it(): assert board.GAIN == 1");
        project
    }

    pub fn clone_of(&self, origin: &Project, role: &str, name: &str) -> Project {
        let project = self.machine(role, name);
        project.git(&["init", "--initial-branch=main"]);
        project.git(&["fetch", origin.root.to_str().unwrap(), "main"]);
        project.git(&["reset", "--hard", "FETCH_HEAD"]);
        project
    }

    /// Commits `project`, starts a station on it that accepts code, and clones it for the caller.
    pub fn accepting(&self, project: Project) -> (Station, Project) {
        project.commit();
        let caller = self.clone_of(&project, "caller", CALLER);
        (Station::on(project.env(ACCEPT_CODE, "true")), caller)
    }

    /// The size of each pack that the broker has, oldest first. `station` reads them.
    pub fn sent_bytes(&self, station: &str) -> Vec<usize> {
        let link = self.link(station);
        let after = |sequence| link.next(test_envs::lab::subjects::CODE, "lab.code.>".into(), sequence).unwrap();
        let mut sizes = Vec::new();
        for chunk in std::iter::successors(after(0), |last| after(last.sequence)) {
            sizes.extend(chunk.subject.ends_with(".0").then_some(0));
            *sizes.last_mut().unwrap() += chunk.payload.len();
        }
        sizes
    }
}

pub fn run_on(caller: &Project, station: &str, more: &[&str]) -> Value {
    caller.json(&[&["run", "CT-1", "--station", station], more].concat())
}
