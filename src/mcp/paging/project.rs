//! Pages of the registry's targets and the lab's stations.

use super::Paged;
use crate::api::envs::EnvsReply;
use crate::api::lab::{MoreStations, StationState};
use crate::api::lists::{Entries, ListAllReply, ListReply};
use crate::mcp::budget::{self, LIMIT};
use crate::record::TestType;

/// Room for the keys around a list.
const SPARE_BYTES: usize = 300;
/// What get_test_envs can spare for stations in full. The names of 200 more still fit beside it.
const STATIONS_BYTES: usize = 2500;

impl Paged for ListReply {
    fn page(self) -> Self {
        list_in(self, LIMIT)
    }
}

impl Paged for ListAllReply {
    fn page(self) -> Self {
        let scopes = list_in(self.scopes, LIMIT / 2);
        let room = budget::room_in(&scopes).saturating_sub(48 + budget::size(&self.plans));
        Self { test_ids: list_in(self.test_ids, room), scopes, plans: self.plans }
    }
}

fn list_in(mut list: ListReply, room: usize) -> ListReply {
    let (test_type, entries) = match &mut list.entries {
        Entries::TestIds(entries) => (TestType::TestId, entries),
        Entries::Scopes(entries) => (TestType::Scope, entries),
    };
    budget::cut(entries, room.saturating_sub(SPARE_BYTES));
    let end = list.offset + entries.len();
    if end < list.total {
        list.next_cursor = Some(end.to_string());
        list.more = Some(format!(
            "{} more: call get_test_list_{test_type} with next_cursor as `cursor`, or give a `query`.",
            list.total - end
        ));
    }
    list
}

impl Paged for EnvsReply {
    fn page(mut self) -> Self {
        let Some(lab) = &mut self.lab else { return self };
        while budget::size(&lab.stations) > 2 * STATIONS_BYTES
            && let Some(details) = lab.stations[0].details.as_mut().filter(|details| details.targets.len() > 1)
        {
            details.targets.truncate(details.targets.len() * 2 / 3);
        }
        let rest = lab.stations.split_off(budget::take(&lab.stations, STATIONS_BYTES).len());
        let [lost, busy, free] = [StationState::Lost, StationState::Busy, StationState::Free].map(|state| {
            rest.iter().filter(|one| one.state == state).map(|one| one.name.as_str()).collect::<Vec<_>>().join(" ")
        });
        let more = "Call get_test_envs with `station` for one of these in full.";
        lab.more_stations = (!rest.is_empty()).then_some(MoreStations { lost, busy, free, more });
        self
    }
}
