//! A caller's code on its way to a station: what the two say about it, and how its pack crosses the broker.

use std::fs::File;
use std::io::{Read, Write};

use serde::{Deserialize, Serialize};

use super::link::Link;
use super::messages::CHUNK_BYTES;
use super::subjects::{self, CODE, LabId};
use crate::host::ACCEPT_CODE;
use crate::record::{Artifact, Git};
use crate::refusal::{Code, Refusal, Result};
use crate::scratch;

/// Of the files that a station lacks, before they are packed.
pub const MAX_BYTES: u64 = 100 << 20;
/// What cannot be compressed grows a little.
const MAX_PACK_BYTES: u64 = MAX_BYTES + (8 << 20);

/// Part of a request.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CallersCode {
    pub git: Git,
    /// A station that would test other code must not run the request.
    pub required: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<SentTree>,
}

/// Its pack is on the broker before the request is.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SentTree {
    pub tree: String,
    /// Where the project is in it.
    pub prefix: String,
    /// The trees whose objects the pack leaves out.
    pub bases: Vec<String>,
    pub bytes: u64,
    /// Changed files that were not sent, since they are named like secrets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<String>,
    /// Those of them without which this is not the caller's code.
    #[serde(default)]
    pub source_not_sent: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub known_artifacts: Vec<Vec<Artifact>>,
}

/// The answer to `Query::Code`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holdings {
    /// Those of the question's commits that a station that accepts code has.
    pub commits: Vec<String>,
    /// Other trees that it has whole.
    pub trees: Vec<String>,
    /// Of the checkout of a station that accepts no code.
    pub fingerprint: Option<String>,
}

/// Not with the other streams, since a broker of an earlier release drops a member who asks for it.
pub fn open_stream(link: &Link) -> Result<()> {
    link.create_stream(subjects::code_stream()).map_err(|cause| match link.was_denied() {
        true => Code::Unavailable.because(
            "The broker's configuration is from an earlier release, and cannot carry code. On the broker's machine, \
             run `test-envs lab init` on the lab's folder again, then restart nats-server. All keys stay valid. \
             Until then, `code` = `station` runs the station's own checkout.",
        ),
        false => cause,
    })
}

/// Returns the pack's size.
pub fn upload(link: &Link, run: &LabId, pack: File) -> Result<u64> {
    open_stream(link)?;
    let (caller, bytes) = (link.access.member.token(), pack.metadata().map_err(scratch::failed)?.len());
    for number in 0..bytes.div_ceil(CHUNK_BYTES) {
        let mut chunk = Vec::new();
        (&pack).take(CHUNK_BYTES).read_to_end(&mut chunk).map_err(scratch::failed)?;
        link.store(subjects::code_chunk(&caller, run.id.as_str(), number), chunk)?;
    }
    Ok(bytes)
}

/// Git checks the pack's checksum.
pub fn download(link: &Link, run: &LabId, caller: &str, bytes: u64, mut into: File) -> Result<File> {
    if bytes > MAX_PACK_BYTES {
        return Err(Code::InvalidArgument.because(format!("A request may bring {} MB of code.", MAX_BYTES >> 20)));
    }
    for number in 0..bytes.div_ceil(CHUNK_BYTES) {
        let chunk = link.last(CODE, subjects::code_chunk(caller, run.id.as_str(), number))?.ok_or_else(|| {
            Code::Unavailable.because("The broker has lost a part of your code, so nothing ran. Submit the run again.")
        })?;
        into.write_all(&chunk.payload).map_err(scratch::failed)?;
    }
    Ok(into)
}

/// `who` is a station's name.
pub fn not_accepted(who: Option<&str>) -> Refusal {
    let fact = who
        .map_or("No station that can run this accepts a caller's code, and none has the same".into(), |name| {
            format!("{name} does not accept a caller's code, and its checkout is not the same")
        });
    Code::CodeNotAccepted.because(format!(
        "{fact} as the code to test. A station's owner can start it with {ACCEPT_CODE}=true. No argument can. \
         `code` = `station` runs its own checkout."
    ))
}
