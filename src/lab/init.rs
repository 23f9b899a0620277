//! `lab init`: a certificate authority, a folder of credentials for each member, and the broker's configuration.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use chrono::{Datelike, Utc};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    SanType,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::member::{AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE, MEMBER_FILE, Member, Role};
use super::subjects;
use crate::files::{self, Durability};
use crate::refusal::{AtPath, Code, Refusal, Result};
use crate::registry;

const ROSTER_FILE: &str = "lab.json";
const CONFIG_FILE: &str = "nats-server.conf";
const VALID_YEARS: i32 = 20;

/// What to add to the lab, or take from it. What is left out stays as it is.
#[derive(Debug, Default)]
pub struct Changes {
    pub hosts: Vec<String>,
    pub port: Option<u16>,
    pub stations: Vec<String>,
    pub callers: Vec<String>,
    pub remove: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Written {
    pub config: PathBuf,
    pub url: String,
    /// The folders of new members.
    pub credentials: Vec<PathBuf>,
    pub removed: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Roster {
    hosts: Vec<String>,
    port: u16,
    members: Vec<Listed>,
}

#[derive(Serialize, Deserialize)]
struct Listed {
    #[serde(flatten)]
    member: Member,
    /// The address in its certificate. It has a random part, so a name that is issued again does not revive the old key.
    user: String,
}

pub fn init(folder: &Path, changes: Changes) -> Result<Written> {
    let folder = &std::path::absolute(folder).at(folder)?;
    refuse_inside_project(folder)?;
    let roster_path = folder.join(ROSTER_FILE);
    let mut roster = match roster_path.exists() {
        true => files::read_json(&roster_path).at(&roster_path)?,
        false if folder.join(CONFIG_FILE).exists() => {
            return Err(Code::Conflict.because(format!(
                "{} has a {CONFIG_FILE} that `lab init` did not write. Choose another folder.",
                folder.display()
            )));
        }
        false => Roster { hosts: vec!["127.0.0.1".into()], port: 4222, members: Vec::new() },
    };
    let (removed, kept) = roster.apply(changes)?;
    let url = roster.url()?;

    let authority = Authority::open(&folder.join("authority"))?;
    let mut server = CertificateParams::new(roster.hosts.clone()).map_err(not_issued)?;
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    authority.issue(server, "test-envs broker", &folder.join("broker"))?;
    let mut credentials = Vec::new();
    for Listed { member, user } in &roster.members[kept..] {
        let home = folder.join(format!("{}s", member.role)).join(&member.name);
        let mut client = CertificateParams::default();
        client.subject_alt_names = vec![SanType::Rfc822Name(user.as_str().try_into().map_err(not_issued)?)];
        client.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        authority.issue(client, &member.name, &home)?;
        files::write_json(&home.join(MEMBER_FILE), member).at(&home)?;
        credentials.push(home);
    }
    files::write_json(&roster_path, &roster).at(&roster_path)?;
    let config = folder.join(CONFIG_FILE);
    files::replace(&config, roster.server_config(folder).as_bytes(), Durability::Synced).at(&config)?;
    Ok(Written { config, url, credentials, removed })
}

fn refuse_inside_project(folder: &Path) -> Result<()> {
    let existing = folder.ancestors().find_map(|above| dunce::canonicalize(above).ok()).unwrap_or_default();
    match existing.ancestors().find(|above| above.join(registry::FILE_NAME).is_file()) {
        Some(project) => Err(Code::InvalidArgument.because(format!(
            "{} is inside the project {}, where git, tests and reports would reach the keys. Choose a folder outside.",
            folder.display(),
            project.display()
        ))),
        None => Ok(()),
    }
}

impl Roster {
    /// Returns who was removed, and how many members are not new.
    fn apply(&mut self, changes: Changes) -> Result<(Vec<String>, usize)> {
        if !changes.hosts.is_empty() {
            self.hosts = changes.hosts;
        }
        self.port = changes.port.unwrap_or(self.port);
        for name in &changes.remove {
            let before = self.members.len();
            self.members.retain(|listed| !listed.member.name.eq_ignore_ascii_case(name));
            if self.members.len() == before {
                let hint = crate::text::did_you_mean(name, self.members.iter().map(|listed| &*listed.member.name));
                return Err(Code::NotFound.because(format!("`{name}` is not in this lab.{hint} See {ROSTER_FILE}.")));
            }
        }
        let kept = self.members.len();
        for (role, names) in [(Role::Station, changes.stations), (Role::Caller, changes.callers)] {
            for name in names {
                self.add(Member::new(role, &name)?)?;
            }
        }
        if self.members.is_empty() {
            // With an empty list of users, nats-server would let in everyone who has a certificate.
            return Err(Code::InvalidArgument.because("A lab needs members. Name them with --station and --caller."));
        }
        Ok((changes.remove, kept))
    }

    fn add(&mut self, member: Member) -> Result<()> {
        let mut listed = self.members.iter().map(|listed| &listed.member);
        match listed.find(|other| other.role == member.role && other.token() == member.token()) {
            Some(other) if other.name.eq_ignore_ascii_case(&member.name) => {}
            Some(other) => {
                return Err(Code::Conflict.because(format!(
                    "`{}` and `{}` count as one name, since `.` stands for `_`. Rename one.",
                    member.name, other.name
                )));
            }
            None => {
                let user = format!("{}-{}@{}.test-envs", member.token(), subjects::random_word(), member.role);
                self.members.push(Listed { member, user });
            }
        }
        Ok(())
    }

    fn url(&self) -> Result<String> {
        let url_of = |host: &String| {
            let bracketed = if host.parse::<std::net::Ipv6Addr>().is_ok() { &format!("[{host}]") } else { host };
            match url::Host::parse(bracketed) {
                Ok(_) if host.is_ascii() && self.port != 0 => Ok(format!("tls://{bracketed}:{}", self.port)),
                _ => Err(Code::InvalidArgument.because(format!(
                    "`{host}` with port {} is not an address. Give --host a bare name or IP address, and --port a port.",
                    self.port
                ))),
            }
        };
        let urls = self.hosts.iter().map(url_of).collect::<Result<Vec<_>>>()?;
        urls.into_iter().next().ok_or_else(|| Code::InvalidArgument.because("The broker needs a --host."))
    }

    /// nats-server reads JSON.
    fn server_config(&self, folder: &Path) -> String {
        let user = |listed: &Listed| {
            let allowed = subjects::permissions(&listed.member);
            json!({"user": listed.user, "permissions": {"publish": allowed.publish, "subscribe": allowed.subscribe}})
        };
        let on_loopback = self.hosts.iter().all(|host| registry::broker::is_loopback(host));
        let broker = folder.join("broker");
        let config = json!({
            "host": if on_loopback { &self.hosts[0] } else { "0.0.0.0" },
            "port": self.port,
            // Drops a station whose cable was pulled within a minute, not six.
            "ping_interval": "15s",
            "jetstream": {"store_dir": folder.join("data")},
            "tls": {
                "cert_file": broker.join(CERTIFICATE_FILE),
                "key_file": broker.join(KEY_FILE),
                "ca_file": broker.join(AUTHORITY_FILE),
                "verify_and_map": true,
                "timeout": 10,
            },
            "authorization": {"timeout": 10, "users": self.members.iter().map(user).collect::<Vec<Value>>()},
        });
        format!("# Written by `test-envs lab init`, which replaces it each time.\n{config:#}\n")
    }
}

struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
}

impl Authority {
    fn open(folder: &Path) -> Result<Self> {
        let mut params = named(CertificateParams::default(), "test-envs lab");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let (key_path, certificate_path) = (folder.join(KEY_FILE), folder.join(AUTHORITY_FILE));
        if !certificate_path.exists() {
            let key = KeyPair::generate().map_err(not_issued)?;
            write_private(&key_path, &key.serialize_pem())?;
            write_private(&certificate_path, &params.self_signed(&key).map_err(not_issued)?.pem())?;
        }
        let key = KeyPair::from_pem(&fs::read_to_string(&key_path).at(&key_path)?).at(&key_path)?;
        let certificate = fs::read_to_string(&certificate_path).at(&certificate_path)?;
        Ok(Self { issuer: Issuer::new(params, key), certificate })
    }

    fn issue(&self, params: CertificateParams, name: &str, folder: &Path) -> Result<()> {
        let key = KeyPair::generate().map_err(not_issued)?;
        let certificate = named(params, name).signed_by(&key, &self.issuer).map_err(not_issued)?;
        write_private(&folder.join(KEY_FILE), &key.serialize_pem())?;
        write_private(&folder.join(CERTIFICATE_FILE), &certificate.pem())?;
        write_private(&folder.join(AUTHORITY_FILE), &self.certificate)
    }
}

/// The start of validity stays at rcgen's 1975, so a PC whose clock is behind still connects.
fn named(mut params: CertificateParams, name: &str) -> CertificateParams {
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_after = rcgen::date_time_ymd(Utc::now().year() + VALID_YEARS, 12, 31);
    params
}

fn write_private(path: &Path, content: &str) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).at(folder)?;
    // On Unix only its owner can read a temporary file.
    let mut file = tempfile::NamedTempFile::new_in(folder).at(folder)?;
    file.write_all(content.as_bytes()).at(path)?;
    let draft = file.into_temp_path();
    crate::files::when_unblocked(|| fs::rename(&draft, path)).at(path)
}

fn not_issued(cause: rcgen::Error) -> Refusal {
    Code::InvalidArgument.because(format!("Cannot make a certificate: {cause}. Check the names and --host."))
}
