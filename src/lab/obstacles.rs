//! Whether a request that nobody has taken could ever be, going by what the stations announce.

use super::caller::Caller;
use super::messages::{Announcement, Offer, Submission};
use super::subjects::{self, LabId, STATIONS};
use crate::gate::{self, Obstacle};
use crate::record::{Mode, TestType};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::ALL_SCOPES;
use crate::run_plan::RunRequest;
use crate::{host, text};

/// Why waiting is pointless, if it is. A named station gives its own reasons, so it only has to exist.
pub fn obstacle(caller: &Caller, run: &LabId, order: &Submission) -> Result<Option<Refusal>> {
    if !run.is_for_any() && caller.link.last(STATIONS, subjects::announcement(&run.to))?.is_some() {
        return Ok(None);
    }
    let stations = caller.announcements()?;
    if stations.is_empty() {
        let message = "No station has joined this lab. Start `test-envs station` on the PC that has the hardware.";
        return Ok(Some(Code::Unavailable.because(message)));
    }
    if !run.is_for_any() {
        return Ok(Some(unknown_station(&run.to, &stations)));
    }
    Ok(order.request().and_then(|request| for_any(&request, &stations)))
}

pub fn unknown_station(name: &str, stations: &[Announcement]) -> Refusal {
    let hint = text::did_you_mean(name, stations.iter().map(|station| &*station.name));
    Code::NotFound.because(format!(
        "No station `{}` has joined this lab.{hint} get_test_envs (`test-envs lab stations`) lists them.",
        text::head(name, 100)
    ))
}

/// Why none of `stations` could run `request`.
pub fn for_any(request: &RunRequest, stations: &[Announcement]) -> Option<Refusal> {
    let name = text::head(&request.target, 100);
    let offers = stations.iter().flat_map(|station| station.targets.iter().map(move |offer| (station, offer)));
    let offers = offers.filter(|(_, offer)| request.test_type.is_none_or(|wanted| wanted == offer.test_type));
    let is_asked_for = |offer: &Offer| {
        offer.name.eq_ignore_ascii_case(&name)
            || (offer.test_type == TestType::Scope && name.eq_ignore_ascii_case(ALL_SCOPES))
    };
    let mut able: Vec<_> = offers.clone().filter(|(_, offer)| is_asked_for(offer)).collect();
    if able.is_empty() {
        let hint = text::did_you_mean(&name, offers.map(|(_, offer)| &*offer.name));
        return Some(Code::UnknownTarget.because(format!(
            "No station has `{name}` in its registry.{hint} get_test_envs with `station` lists what one offers."
        )));
    }
    let mode = |offer: &Offer| request.mode.unwrap_or(offer.default_mode);
    able.retain(|(_, offer)| offer.modes.contains(&mode(offer)));
    if able.is_empty() {
        return Some(Code::InvalidArgument.because(format!("No station has {name} in that mode. Leave the mode out.")));
    }
    let mut refusal = None;
    able.retain(|(station, offer)| {
        // The scope `all` shares the values among the scopes.
        let cause = offer.check_params(&request.params).err().filter(|_| offer.name.eq_ignore_ascii_case(&name));
        cause
            .map(|cause| refusal = Some(cause.code.because(format!("On {}: {}", station.name, cause.message))))
            .is_none()
    });
    if able.is_empty() {
        return refusal;
    }
    let is_open = |(station, offer): &(&Announcement, &Offer)| match station.hil_needs_grant {
        true => check_grant(offer, request).is_ok(),
        false => station.pytest_hil_allow,
    };
    if able.iter().any(|one| mode(one.1) != Mode::Hil || is_open(one)) {
        return None;
    }
    let asking = able.iter().find(|(station, _)| station.hil_needs_grant);
    let asking = asking.and_then(|(station, offer)| Some((&station.name, check_grant(offer, request).err()?)));
    Some(Code::HilNotAllowed.because(match asking {
        Some((station, obstacle)) => format!(
            "No station that has {name} allows this HIL run. On {station} it needs a person's grant, and {obstacle}. \
             Ask a person who knows that the bench is ready to type `{}` there. No tool or argument can grant it.",
            gate::command_for(&name)
        ),
        None => format!(
            "No station that has {name} allows HIL. A person who knows that a bench is ready can set {}=true for \
             its station and restart it. No argument can.",
            host::HIL_GATE
        ),
    }))
}

fn check_grant(offer: &Offer, request: &RunRequest) -> Result<(), Obstacle> {
    let terms = offer.grant.as_ref().ok_or(Obstacle::NoGrant)?;
    terms.check_runs(request.rounds).and(terms.check_given(&request.params))
}
