//! What differs in the plan of a run that tests other code than the working tree has.

use super::{Context, PartPlan, RunPlan, RunnerPlan};
use crate::scratch::Layout;
use crate::store::Store;

impl RunPlan {
    /// The supervisor lays it out when the run has its turn.
    pub fn in_scratch(self, layout: Layout) -> Self {
        // A standby has already read the working tree's settings.
        Self { scratch: Some(layout), standby_seconds: None, ..self }
    }

    /// For paths of the code under test, which may be in the scratch checkout. Results belong in `store`.
    pub fn code_store(&self) -> Store {
        Store::new(self.parts[0].context.root.clone(), self.store.settings.clone())
    }
}

impl PartPlan {
    /// Where `check` and `safe_state` run: always in the real project, whatever code is tested.
    pub fn bench_context(&self) -> &Context {
        self.home.as_ref().unwrap_or(&self.context)
    }

    /// The words of the commands that run in the code under test.
    pub fn words_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let command = match &mut self.runner {
            RunnerPlan::Command { argv, .. } => argv.as_mut_slice(),
            RunnerPlan::Python { .. } => &mut [],
        };
        self.prepare.iter_mut().chain(&mut self.on_failure).flatten().chain(&mut self.args).chain(command)
    }
}
