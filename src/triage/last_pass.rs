//! The run that a failure is compared with.

use crate::record::{CaseStatus, RunRecord, Status, TargetKey, TestType};
use crate::registry::ALL_SCOPES;
use crate::store::Store;
use crate::store::index::{Index, RunFilter};

/// The latest full run or import that passed and fits `filter`, on the filter's station if one did there. A run of
/// `all` counts for the scopes in which something passed.
pub fn of(store: &Store, index: &Index, target: &TargetKey, filter: RunFilter) -> Option<RunRecord> {
    let here = RunFilter { whole: true, status: Some(Status::Pass), ..filter };
    let anywhere = RunFilter { station: None, ..here.clone() };
    let all = TargetKey { test_type: TestType::Scope, name: ALL_SCOPES.into() };
    [here, anywhere].iter().find_map(|filter| {
        let latest = |key| {
            let row = index.latest(key, filter).ok()??;
            Some((row.position(), store.read(key, &row.execution_id).ok()?))
        };
        let has_scope = |(_, run): &(_, RunRecord)| {
            run.cases.iter().any(|case| case.scope.as_ref() == Some(&target.name) && case.status == CaseStatus::Passed)
        };
        let with_others = (target.test_type == all.test_type && *target != all).then(|| latest(&all)).flatten();
        let passes = latest(target).into_iter().chain(with_others.filter(has_scope));
        passes.max_by(|a, b| a.0.cmp(&b.0)).map(|(_, run)| run)
    })
}
