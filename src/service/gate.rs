//! A person opens the bench for named tests, and sees what ran on it.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{Local, SubsecRound, TimeDelta};

use super::Service;
use crate::api::gate::{ActivityReply, AllowArgs, GrantsReply, ShownGrant};
use crate::gate::grants::{Grant, Grants};
use crate::gate::{self, ParamLimits, Terms, activity};
use crate::harness::bench_digest;
use crate::host::{self, HIL_GATE, HilGate};
use crate::process::OWNER_VARIABLE;
use crate::record::{AllowedBy, Mode};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::{Registry, Target};
use crate::text;

const LONGEST_GRANT_DAYS: u64 = 90;
/// How many runs `activity` shows if it is given no time.
const LATEST_RUNS: usize = 100;

pub fn allow(service: &Service, args: &AllowArgs) -> Result<GrantsReply> {
    if host::setting(OWNER_VARIABLE).is_some() {
        let message = "A test or a command of a run cannot grant hardware runs. Type this in a terminal of your own.";
        return Err(Code::HilNotAllowed.because(message));
    }
    if !(Duration::from_secs(1)..=Duration::from_secs(LONGEST_GRANT_DAYS * 86_400)).contains(&args.duration) {
        return Err(Code::InvalidArgument.because(format!("--for must be from 1s to {LONGEST_GRANT_DAYS}d.")));
    }
    let registry = service.registry()?;
    let targets = args.names.iter().map(|name| hil_target(&registry, name)).collect::<Result<Vec<_>>>()?;
    let declared = || targets.iter().flat_map(|target| target.table.params.keys().map(String::as_str));
    if let Some((name, _)) = args.params.iter().find(|(name, _)| !declared().any(|known| known == name)) {
        return Err(Code::InvalidArgument.because(format!(
            "None of these TEST IDs has a parameter `{}`.{} Nothing was granted.",
            text::head(name, 100),
            text::did_you_mean(name, declared())
        )));
    }
    let now = Local::now().fixed_offset().trunc_subsecs(3);
    let allowed_by = AllowedBy { user: host::account(), at: now, until: now + args.duration };
    let grant = |target: &Target| {
        let terms = Terms { allowed_by: allowed_by.clone(), runs_left: args.runs, params: narrowed(*target, args)? };
        Ok(Grant { test_id: target.name.into(), digest: bench_digest(&registry, *target), terms })
    };
    let new = targets.iter().map(grant).collect::<Result<Vec<_>>>()?;
    Grants::change(&registry.path, |grants| {
        new.into_iter().for_each(|grant| grants.add(grant));
        Ok::<_, Refusal>(())
    })??;
    grants_of(&registry)
}

/// Without names, all of the project's.
pub fn revoke(service: &Service, names: &[String]) -> Result<GrantsReply> {
    let registry = service.registry_or_stand_in()?;
    if names.is_empty() {
        Grants::revoke_all(&registry.path)?;
    } else {
        let unknown = Grants::change(&registry.path, |grants| {
            let unknown = names.iter().find(|name| grants.of(name).is_none() && registry.named(name).is_none());
            names.iter().for_each(|name| grants.revoke(name));
            Ok::<_, Refusal>(unknown)
        })??;
        unknown.map(|name| registry.lookup(name, None)).transpose()?;
    }
    grants_of(&registry)
}

pub fn grants(service: &Service) -> Result<GrantsReply> {
    grants_of(&service.registry()?)
}

pub fn activity(since: Option<Duration>) -> Result<ActivityReply> {
    let start = since.and_then(|since| Local::now().checked_sub_signed(TimeDelta::from_std(since).ok()?));
    let (mut runs, unreadable) = activity::read(start)?;
    let total = runs.len();
    runs.truncate(if since.is_some() { total } else { LATEST_RUNS });
    let warning =
        (unreadable > 0).then(|| format!("{unreadable} entries are damaged or unreadable, and are left out."));
    Ok(ActivityReply { runs, total, warnings: warning.into_iter().collect() })
}

fn grants_of(registry: &Registry) -> Result<GrantsReply> {
    let shown = |grant: &Grant| ShownGrant {
        test_id: grant.test_id.clone(),
        terms: grant.terms.clone(),
        ended: gate::obstacle_to(grant, registry).map(|obstacle| obstacle.to_string()),
    };
    let grants: Vec<_> = Grants::read(&registry.path)?.all().iter().map(shown).collect();
    let warning = match host::hil_gate() {
        HilGate::Open => Some(format!("{HIL_GATE} is `true` here, which allows every HIL run. Grants need `ask`.")),
        HilGate::Closed if !grants.is_empty() => {
            Some(format!("Grants count for a server, station or terminal that has {HIL_GATE}=ask. This one has not."))
        }
        _ => None,
    };
    Ok(GrantsReply { grants, warnings: warning.into_iter().collect() })
}

fn hil_target<'a>(registry: &'a Registry, name: &str) -> Result<Target<'a>> {
    let key = registry.lookup(name, None)?;
    registry.target(&key).filter(|target| target.modes().contains(&Mode::Hil)).ok_or_else(|| {
        let message = format!("{} has no hil mode, so it needs no grant. Leave it out. Nothing was granted.", key.name);
        Code::InvalidArgument.because(message)
    })
}

fn narrowed(target: Target, args: &AllowArgs) -> Result<BTreeMap<String, ParamLimits>> {
    let mut limits = BTreeMap::<_, ParamLimits>::new();
    for (name, written) in &args.params {
        let Some(table) = target.table.params.get(name) else { continue };
        limits.entry(name.clone()).or_default().add(table, written).map_err(|cause| {
            let message = format!("The parameter `{name}` of {} {cause}. Nothing was granted.", target.name);
            Code::InvalidArgument.because(message)
        })?;
    }
    Ok(limits)
}
