//! Who asked for a run, and who allowed it.

use std::fmt;

use chrono::{DateTime, FixedOffset};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Requester;
use crate::{host, text};

const NAME_BYTES: usize = 80;

/// Who asks for a run, and through what.
#[derive(Debug, Clone)]
pub struct Initiator {
    pub via: Requester,
    pub by: RequestedBy,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequestedBy {
    /// The account. For a run on a station, the lab caller.
    pub user: String,
    /// The name that the MCP client gave itself. Null for a command.
    pub client: Option<String>,
}

impl RequestedBy {
    pub fn new(user: &str, client: Option<&str>) -> Self {
        let name = |given: &str| text::head(given.replace(char::is_control, " ").trim(), NAME_BYTES);
        Self { user: name(user), client: client.map(name).filter(|client| !client.is_empty()) }
    }

    pub fn this_account(client: Option<&str>) -> Self {
        Self::new(&host::account(), client)
    }
}

impl fmt::Display for RequestedBy {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.client {
            Some(client) => write!(formatter, "{} ({client})", self.user),
            None => formatter.write_str(&self.user),
        }
    }
}

/// Who gave a grant with `test-envs allow`, and for what time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AllowedBy {
    pub user: String,
    pub at: DateTime<FixedOffset>,
    pub until: DateTime<FixedOffset>,
}
