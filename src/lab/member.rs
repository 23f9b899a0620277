//! Who this process is in the lab, and how it proves that.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use url::Url;

use super::subjects::ANY;
use crate::host::LAB_CREDENTIALS;
use crate::record::is_valid_name;
use crate::refusal::{Code, Result};
use crate::registry::broker::broker_url;
use crate::registry::{self, Registry};
use crate::{files, host, text};

pub const MEMBER_FILE: &str = "member.json";
pub const AUTHORITY_FILE: &str = "ca.pem";
pub const CERTIFICATE_FILE: &str = "cert.pem";
pub const KEY_FILE: &str = "key.pem";
/// Leaves room for the rest of an execution id.
const MAX_NAME: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Station,
    Caller,
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&text::word(self))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub role: Role,
    pub name: String,
}

impl Member {
    pub fn new(role: Role, name: &str) -> Result<Self> {
        if is_valid_name(name) && name.len() <= MAX_NAME && !name.eq_ignore_ascii_case(ANY) {
            return Ok(Self { role, name: name.to_owned() });
        }
        Err(Code::InvalidArgument.because(format!(
            "`{}` cannot name a {role}. Use at most {MAX_NAME} letters, digits, `.`, `_` and `-`, \
             starting with a letter or digit, and not `{ANY}`.",
            text::head(name, 100)
        )))
    }

    pub fn token(&self) -> String {
        token(&self.name)
    }
}

/// A name as one word of a subject. Names that differ only in letter case are the same.
pub fn token(name: &str) -> String {
    name.to_ascii_lowercase().replace('.', "_")
}

/// All that a connection needs.
#[derive(Debug, Clone, PartialEq)]
pub struct Access {
    pub url: Url,
    pub member: Member,
    /// Missing only for plain text on loopback.
    pub credentials: Option<PathBuf>,
}

impl Access {
    pub fn of(registry: &Registry, role: Role) -> Result<Self> {
        let table = registry.file.lab.as_ref().ok_or_else(|| {
            Code::InvalidArgument.because(format!(
                "{} has no [lab] table, so there are no stations. Add the table that `test-envs lab init` prints, \
                 or run on this machine.",
                registry::FILE_NAME
            ))
        })?;
        let url = broker_url(&table.url).map_err(|cause| Code::InvalidRegistry.because(cause))?;
        let (member, credentials) = match host::setting(LAB_CREDENTIALS) {
            Some(folder) => (read_member(Path::new(&folder), role, registry)?, Some(folder.into())),
            None if url.scheme() == "nats" => (Member::new(role, &host::station_name())?, None),
            None => {
                return Err(Code::Unavailable.because(format!(
                    "{LAB_CREDENTIALS} is not set. Set it to this {role}'s folder from `test-envs lab init`."
                )));
            }
        };
        if role == Role::Station && member.token() != token(&host::station_name()) {
            return Err(Code::Unavailable.because(format!(
                "These credentials are for the station {0}, but TEST_NAME is {1}. \
                 Set TEST_NAME={0}, or use the credentials of {1}.",
                member.name,
                host::station_name()
            )));
        }
        Ok(Self { url, member, credentials })
    }
}

/// The messages leave the folder's path out, since an agent reads them.
fn read_member(folder: &Path, role: Role, registry: &Registry) -> Result<Member> {
    let unusable = |cause: String| Code::Unavailable.because(format!("The folder in {LAB_CREDENTIALS} {cause}"));
    let fix = format!("Set it to this {role}'s folder from `test-envs lab init`.");
    for name in [MEMBER_FILE, AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE] {
        std::fs::File::open(folder.join(name)).map_err(|cause| unusable(format!("lacks {name}: {cause}. {fix}")))?;
    }
    if dunce::canonicalize(folder).is_ok_and(|folder| folder.starts_with(&registry.root)) {
        return Err(unusable("is inside the project, where git, tests and reports reach it. Move it out.".into()));
    }
    let member: Member = files::read_json(&folder.join(MEMBER_FILE))
        .map_err(|cause| unusable(format!("has a damaged {MEMBER_FILE}: {cause}. {fix}")))?;
    if member.role != role {
        return Err(unusable(format!(
            "is for the {} {}, but a {role}'s folder is needed. {fix}",
            member.role, member.name
        )));
    }
    Member::new(role, &member.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_is_for_loopback_only() {
        for url in ["tls://broker.example", "nats://127.0.0.1:4222", "nats://[::1]:1", "nats://LOCALHOST"] {
            assert!(broker_url(url).is_ok(), "{url}");
        }
        for url in ["nats://192.0.2.1", "nats://localhost.example", "ws://localhost", "tls://a:b@broker.example", "x:1"]
        {
            assert!(broker_url(url).is_err(), "{url}");
        }
    }
}
