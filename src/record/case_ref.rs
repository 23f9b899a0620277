//! A case of an earlier run, as a rerun or a flaky check asks for it.

use serde::{Deserialize, Serialize};

use super::Case;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CaseRef {
    /// As its runner knows it.
    pub id: String,
    pub scope: Option<String>,
    /// Its id in the result, where that had to differ.
    pub recorded_as: Option<String>,
}

impl From<&Case> for CaseRef {
    fn from(case: &Case) -> Self {
        Self {
            id: case.runner_id.as_ref().unwrap_or(&case.id).clone(),
            scope: case.scope.clone(),
            recorded_as: case.runner_id.is_some().then(|| case.id.clone()),
        }
    }
}

impl CaseRef {
    pub fn belongs_to(&self, scope: &str) -> bool {
        self.scope.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(scope))
    }

    pub fn recorded_id(&self) -> &str {
        self.recorded_as.as_ref().unwrap_or(&self.id)
    }
}
