//! Where everything lives on the broker, and who may say what. A subject, never a payload, proves who spoke.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use async_nats::jetstream::stream::{Config, Republish, StorageType};

use super::member::{Member, Role, token};
use crate::record::ExecutionId;
use crate::registry::broker::MAX_QUEUE_SECONDS;

/// In place of a station's name: the first that can.
pub const ANY: &str = "any";
/// The broker repeats the subject of each message under this prefix once it has stored it.
const STORED: &str = "stored";
pub const DAY: Duration = Duration::from_secs(24 * 3600);

pub const WORK: &str = "LAB_WORK";
pub const STATIONS: &str = "LAB_STATIONS";
pub const RUNS: &str = "LAB_RUNS";
pub const FILES: &str = "LAB_FILES";
pub const CODE: &str = "LAB_CODE";

/// The id of a run in the lab: `<time>-<random>-<station or any>`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LabId {
    pub id: ExecutionId,
    /// The token of the station that the request was addressed to, or `any`.
    pub to: String,
}

impl LabId {
    pub fn new(station: &str) -> Option<Self> {
        Self::parse(&format!("{}-{}-{}", ExecutionId::after(None), &random_word()[..6], token(station)))
    }

    pub fn parse(id: &str) -> Option<Self> {
        let id = ExecutionId::try_from(id.to_owned()).ok().filter(|id| id.time().is_some())?;
        let to = id.as_str().splitn(3, '-').nth(2).filter(|to| !to.is_empty() && *to == token(to))?.to_owned();
        (!id.as_str().contains('.')).then_some(Self { id, to })
    }

    pub fn is_for_any(&self) -> bool {
        self.to == ANY
    }

    /// Matches whoever may report on this run.
    pub fn reporter(&self) -> &str {
        if self.is_for_any() { "*" } else { &self.to }
    }
}

pub fn is_any(station: &str) -> bool {
    station.trim().eq_ignore_ascii_case(ANY)
}

pub fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

pub fn random_word() -> String {
    format!("{:016x}", random())
}

pub fn request(to: &str, id: &str, caller: &str) -> String {
    format!("lab.request.{to}.{id}.{caller}")
}

pub fn claim(to: &str, id: &str) -> String {
    format!("lab.claim.{to}.{id}")
}

pub fn started(station: &str, id: &str) -> String {
    format!("lab.started.{station}.{id}")
}

pub fn ended(station: &str, id: &str) -> String {
    format!("lab.ended.{station}.{id}")
}

pub fn chunk(station: &str, id: &str, number: impl std::fmt::Display) -> String {
    format!("lab.file.{station}.{id}.{number}")
}

pub fn code_chunk(caller: &str, id: &str, number: impl std::fmt::Display) -> String {
    format!("lab.code.{caller}.{id}.{number}")
}

pub fn announcement(station: &str) -> String {
    format!("lab.station.{station}")
}

pub fn question(station: &str) -> String {
    format!("lab.ask.{station}")
}

pub fn answer(station: &str, caller: &str, word: &str) -> String {
    format!("lab.answer.{station}.{caller}.{word}")
}

pub fn stored(subject: &str) -> String {
    format!("{STORED}.{subject}")
}

pub fn inbox(member: &Member) -> String {
    format!("inbox.{}.{}", member.role, member.token())
}

/// The station and the run that a request, claim, start or end is about, if the two belong together.
pub fn station_and_run(subject: &str) -> Option<(&str, LabId)> {
    let mut parts = subject.split('.').skip_while(|part| *part == STORED).skip(2);
    let (station, run) = (parts.next()?, LabId::parse(parts.next()?)?);
    (run.is_for_any() || run.to == station).then_some((station, run))
}

/// Every member creates these at every connection. That fails if one exists with other settings, and
/// nobody may update, purge or delete one.
pub fn streams() -> [Config; 4] {
    let stream = |name: &str, subjects: &[&str]| Config {
        name: name.into(),
        subjects: subjects.iter().map(|subject| (*subject).into()).collect(),
        max_age: 30 * DAY,
        deny_delete: true,
        deny_purge: true,
        ..Config::default()
    };
    let republish = Some(Republish { source: ">".into(), destination: stored(">"), headers_only: true });
    [
        // In memory on purpose. On disk, a power cut could keep a request and lose its claim, and a second
        // station would take it. This way the two go together.
        Config {
            storage: StorageType::Memory,
            max_age: Duration::from_secs(2 * MAX_QUEUE_SECONDS),
            max_messages: 100_000,
            discard: async_nats::jetstream::stream::DiscardPolicy::New,
            republish: republish.clone(),
            ..stream(WORK, &["lab.request.>", "lab.claim.>"])
        },
        Config { republish, ..stream(RUNS, &["lab.started.>", "lab.ended.>"]) },
        Config { max_messages_per_subject: 1, ..stream(STATIONS, &["lab.station.>"]) },
        Config { max_messages_per_subject: 1, ..stream(FILES, &["lab.file.>"]) },
    ]
}

/// Callers' code, for as long as its request can wait. It is 2 GB at most, and then the oldest goes.
pub fn code_stream() -> Config {
    Config {
        name: CODE.into(),
        subjects: vec!["lab.code.>".into()],
        max_age: Duration::from_secs(2 * MAX_QUEUE_SECONDS),
        max_messages: 4096,
        max_messages_per_subject: 1,
        deny_delete: true,
        deny_purge: true,
        ..Config::default()
    }
}

pub struct Permissions {
    pub publish: Vec<String>,
    pub subscribe: Vec<String>,
}

pub fn permissions(member: &Member) -> Permissions {
    let me = &member.token();
    let (mut publish, mut subscribe) = match member.role {
        Role::Station => (
            vec![
                claim(me, "*"),
                claim(ANY, "*"),
                started(me, "*"),
                ended(me, "*"),
                chunk(me, "*", "*"),
                announcement(me),
                answer(me, "*", "*"),
                // With the answer below, this lets it look for another process under its name.
                question(me),
                format!("$JS.API.STREAM.MSG.GET.{CODE}"),
            ],
            vec![
                question(me),
                answer(me, me, "*"),
                stored(&request(me, "*", "*")),
                stored(&request(ANY, "*", "*")),
                stored(&claim(me, "*")),
                stored(&claim(ANY, "*")),
            ],
        ),
        Role::Caller => (
            vec![request("*", "*", me), claim("*", "*"), question("*"), code_chunk(me, "*", "*")],
            vec![answer("*", me, "*"), stored(&ended("*", "*"))],
        ),
    };
    for name in [WORK, RUNS, STATIONS, FILES] {
        publish.extend([format!("$JS.API.STREAM.CREATE.{name}"), format!("$JS.API.STREAM.MSG.GET.{name}")]);
    }
    publish.push(format!("$JS.API.STREAM.CREATE.{CODE}"));
    subscribe.push(format!("{}.>", inbox(member)));
    Permissions { publish, subscribe }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_names_the_only_station_that_may_report_it() {
        let run = LabId::new("Bench-1.example").unwrap();
        assert_eq!(run.to, "bench-1_example");
        assert!(station_and_run(&ended("bench-1_example", run.id.as_str())).is_some());
        assert!(station_and_run(&ended("other", run.id.as_str())).is_none());
    }

    #[test]
    fn local_ids_and_wildcards_are_not_lab_ids() {
        for id in ["20261225_051708_123456", "20261225_051708_123456-a.b-c", "20261225_051708_123456-a-*", "a-b-c"] {
            assert_eq!(LabId::parse(id), None, "{id}");
        }
    }
}
