//! A batch as a reply: the worst status, and a line for each member.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::roll::{Member, Roll, State};
use crate::mcp::budget;
use crate::record::{Outcome, Status};
use crate::refusal::{Code, Refusal};
use crate::service::run_reply;
use crate::text;

const MESSAGE_BYTES: usize = 240;

impl Roll {
    pub fn status(&self) -> Status {
        self.members.iter().map(Member::status).max().unwrap_or(Status::Skip)
    }

    /// The reply whose members start at `offset`.
    pub fn reply(&self, offset: usize) -> Value {
        let (members, status) = (&self.members, self.status());
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for member in members {
            *counts.entry(if member.is_refused() { "refused" } else { member.status().as_str() }).or_default() += 1;
        }
        let mut reply = json!({"execution_id": self.id, "status": status, "counts": counts});
        run_reply::extend(&mut reply, json!({"pytest": [], "unittest": [], "refused": []}));
        if let Some(activity) =
            self.progress.as_ref().and_then(|progress| progress.activity.as_ref()).filter(|_| status == Status::Running)
        {
            reply["activity"] = json!(text::head(activity, MESSAGE_BYTES));
        }
        let page = budget::take(members.iter().skip(offset).map(Member::entry), budget::LIMIT - 1700);
        let shown = offset + page.len();
        for (member, entry) in members.iter().skip(offset).zip(page) {
            let list = if member.is_refused() { "refused" } else { member.target.test_type.as_str() };
            reply[list].as_array_mut().into_iter().for_each(|list| list.push(entry.clone()));
        }
        reply["next"] = json!(match status {
            Status::Running => "Call get_run with this execution_id to wait for all of them; cancel_run stops them.",
            _ if members.is_empty() => "The registry has no targets. Add some, or run `test-envs init`.",
            Status::Pass => "",
            _ => "get_run with a run's execution_id shows its failures. `refused` says what did not start, and why.",
        });
        if shown < members.len() {
            let unseen =
                members.iter().skip(shown).filter(|member| matches!(member.status(), Status::Fail | Status::Error));
            let unseen = budget::take(unseen.map(|member| json!(member.target.name)), 600);
            let more = format!(
                "{} more: call get_run with this execution_id and next_cursor as `cursor`.",
                members.len() - shown
            );
            run_reply::extend(
                &mut reply,
                json!({"failing_later": unseen, "next_cursor": shown.to_string(), "more": more}),
            );
        }
        reply
    }
}

impl Member {
    pub fn status(&self) -> Status {
        match self.state {
            State::Pending | State::Accepted(_) => Status::Running,
            State::Ended(status, _) => status,
            State::WithoutResult { outcome, .. } => outcome.status(),
            State::Refused(Refusal { code: Code::StorageError, .. }) => Status::Error,
            State::Refused(_) => Status::Skip,
        }
    }

    fn is_refused(&self) -> bool {
        matches!(self.state, State::Refused(_))
    }

    fn entry(&self) -> Value {
        let (test_id, status) = (&self.target.name, self.status());
        let short = |message| text::head(message, MESSAGE_BYTES);
        let mut entry = json!({"test_id": test_id, "fixture_mode": self.mode, "status": status});
        let more = match &self.state {
            State::Pending => json!({"outcome": Outcome::Queued}),
            State::Accepted(id) => json!({"execution_id": id}),
            State::WithoutResult { id, outcome, message } => {
                json!({"execution_id": id, "outcome": outcome, "message": short(message)})
            }
            State::Ended(_, run) => return run.clone(),
            State::Refused(Refusal { code, message }) => {
                return json!({"test_id": test_id, "code": code, "message": short(message)});
            }
        };
        run_reply::extend(&mut entry, more);
        entry.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        entry
    }
}
