//! Takes over a project: its registry and its virtualenvs. No tool offers this, so no tool installs anything.

use super::Service;
use crate::adopt::hosts::McpHost;
use crate::adopt::{check, init, install};
use crate::api::setup::{CheckReply, SetupReply};
use crate::refusal::Result;
use crate::registry::Registry;

pub fn init(service: &Service, mut hosts: Vec<McpHost>) -> Result<init::Adopted> {
    hosts.sort();
    hosts.dedup();
    init::init(&init::registry_path(service.registry_path()), &hosts)
}

pub fn check(service: &Service) -> Result<CheckReply> {
    service.registry().map(|registry| CheckReply { checked: check::check(&registry), registry: registry.path })
}

pub fn setup(registry: &Registry) -> Result<SetupReply> {
    Ok(SetupReply { ready: install::environments(registry)? })
}

/// Before a run of `name`. A wrong name is refused before anything is installed.
pub fn setup_for(registry: &Registry, name: Option<&str>) -> Result<SetupReply> {
    name.map(|name| registry.lookup(name, None)).transpose()?;
    setup(registry)
}
