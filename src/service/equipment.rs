//! What a person at the bench can do. Each operation replies with the state of all equipment afterwards.

use super::Service;
use crate::api::envs::EquipmentReply;
use crate::equipment::{self, State};
use crate::host;
use crate::refusal::Result;
use crate::registry::Registry;

pub fn list(service: &Service) -> Result<EquipmentReply> {
    at_the_bench(service, |_, _| Ok(()))
}

/// Returns once no run is using the equipment.
pub fn hold(service: &Service, name: &str, reason: Option<&str>) -> Result<EquipmentReply> {
    let person = host::setting("USER").or_else(|| host::setting("USERNAME")).unwrap_or("a person".into());
    let reason = reason.map_or(String::new(), |reason| format!(": {reason}"));
    let since = chrono::Local::now().format("%Y-%m-%d %H:%M");
    let holder = format!("{person} on {} since {since}{reason}", host::station_name());
    at_the_bench(service, |registry, reply| {
        if equipment::hold(&equipment::lookup(registry, name)?, &holder)? == State::Unsafe {
            reply.warnings.push(format!(
                "{name} is held, but may be powered: make it safe by hand, then run `test-envs equipment clear {name}`."
            ));
        }
        Ok(())
    })
}

pub fn release(service: &Service, name: &str) -> Result<EquipmentReply> {
    at_the_bench(service, |registry, _| equipment::release(&equipment::lookup(registry, name)?))
}

pub fn clear(service: &Service, name: &str) -> Result<EquipmentReply> {
    at_the_bench(service, |registry, _| equipment::clear(&equipment::lookup(registry, name)?))
}

pub fn recover(service: &Service) -> Result<EquipmentReply> {
    at_the_bench(service, |_, reply| equipment::recover().map(|problems| reply.problems = problems))
}

/// A registry with an error is only a warning while any equipment is known.
fn at_the_bench(
    service: &Service,
    act: impl FnOnce(Option<&Registry>, &mut EquipmentReply) -> Result<()>,
) -> Result<EquipmentReply> {
    let mut reply = EquipmentReply::default();
    let registry = match service.registry() {
        Ok(registry) => Some(registry),
        Err(invalid) => {
            let stand_in = service.stand_in_registry();
            if equipment::states(stand_in.as_ref()).is_empty() {
                return Err(invalid);
            }
            reply.warnings.push(invalid.message);
            stand_in
        }
    };
    act(registry.as_ref(), &mut reply)?;
    Ok(EquipmentReply { equipment: equipment::states(registry.as_ref()), ..reply })
}
