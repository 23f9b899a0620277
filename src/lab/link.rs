//! One connection to the broker, for threads that block.
//!
//! A link never reconnects. A client that did would send what it had buffered whenever the broker came back,
//! and a request could arrive hours late. A broken link is dropped with its buffers, and the owner makes another.

use std::fmt::Display;
use std::future::Future;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE;
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::stream::RawMessageErrorKind;
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, HeaderMap, Message, jetstream};
use futures_util::StreamExt;
use futures_util::future::{join_all, try_join_all};
use serde::Serialize;
use tokio::runtime;
use tokio::sync::Notify;

use super::member::{AUTHORITY_FILE, Access, CERTIFICATE_FILE, KEY_FILE};
use super::subjects;
use crate::host::LAB_CREDENTIALS;
use crate::refusal::{Code, Refusal, Result};

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// Time for a broker that was started a moment ago to listen. Only a process's first connection waits for it.
const START_TIME: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_millis(50);
const REPLY_TIME: Duration = Duration::from_secs(10);
const PING_EVERY: Duration = Duration::from_secs(10);

pub struct Link {
    pub access: Access,
    client: Client,
    jetstream: jetstream::Context,
    driver: IoThread,
}

/// The thread that does a link's I/O. Stopping it ends every call and subscription.
struct IoThread {
    runtime: runtime::Handle,
    stop: Arc<Notify>,
    broken: Arc<AtomicBool>,
    /// What the broker objected to, such as a subject that this member may not use.
    complaint: Arc<OnceLock<String>>,
}

impl IoThread {
    fn start() -> std::io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let driver = Self {
            runtime: runtime.handle().clone(),
            stop: Arc::default(),
            broken: Arc::default(),
            complaint: Arc::default(),
        };
        let (stop, broken) = (driver.stop.clone(), driver.broken.clone());
        thread::Builder::new().name("lab-link".into()).spawn(move || {
            runtime.block_on(stop.notified());
            broken.store(true, Ordering::SeqCst);
        })?;
        Ok(driver)
    }

    fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<T, String> {
        let (sender, receiver) = mpsc::channel();
        self.runtime.spawn(async move { sender.send(work.await).is_ok() });
        receiver.recv().map_err(|_| self.why_broken())
    }

    fn why_broken(&self) -> String {
        self.complaint.get().map_or("the connection was lost".into(), String::clone)
    }

    fn stop(&self) {
        self.broken.store(true, Ordering::SeqCst);
        self.stop.notify_one();
    }
}

impl Drop for IoThread {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Ends when dropped.
pub struct Subscription(tokio::task::AbortHandle);

impl Drop for Subscription {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Link {
    pub fn connect(access: &Access) -> Result<Self> {
        let driver = IoThread::start().map_err(|cause| unreachable(access, cause))?;
        let (stop, connected) = (driver.stop.clone(), Arc::new(AtomicBool::new(false)));
        let (was_connected, complaint) = (connected.clone(), driver.complaint.clone());
        let mut options = ConnectOptions::new()
            .name(format!("test-envs {} {}", access.member.role, access.member.name))
            .custom_inbox_prefix(subjects::inbox(&access.member))
            .connection_timeout(CONNECT_TIME)
            .ping_interval(PING_EVERY)
            .ignore_discovered_servers()
            .reconnect_delay_callback(move |_| match was_connected.load(Ordering::SeqCst) {
                true => Duration::from_secs(3600),
                false => Duration::ZERO,
            })
            .event_callback(move |event| {
                if let Event::ServerError(cause) = &event {
                    complaint.get_or_init(|| cause.to_string());
                }
                if matches!(event, Event::Disconnected | Event::Closed | Event::ServerError(_)) {
                    stop.notify_one();
                }
                async {}
            });
        if let Some(folder) = &access.credentials {
            options = options
                .require_tls(true)
                .add_root_certificates(folder.join(AUTHORITY_FILE))
                .add_client_certificate(folder.join(CERTIFICATE_FILE), folder.join(KEY_FILE));
        }
        let ours = access.clone();
        let opened = driver.run(async move {
            static FIRST_TRY: OnceLock<Instant> = OnceLock::new();
            let first_try = FIRST_TRY.get_or_init(Instant::now);
            let client = loop {
                match options.clone().connect(ours.url.as_str()).await {
                    Err(cause) if cause.kind() == ConnectErrorKind::Io && first_try.elapsed() < START_TIME => {
                        tokio::time::sleep(RETRY_EVERY).await;
                    }
                    settled => break settled,
                }
            };
            let client = client.map_err(|cause| match cause.kind() {
                ConnectErrorKind::AuthorizationViolation | ConnectErrorKind::Tls => rejected(&ours, cause),
                _ if cause.to_string().to_lowercase().contains("certificate") => rejected(&ours, cause),
                _ => unreachable(&ours, cause),
            })?;
            connected.store(true, Ordering::SeqCst);
            let mut jetstream = jetstream::new(client.clone());
            jetstream.set_timeout(REPLY_TIME);
            let created = try_join_all(subjects::streams().map(|stream| jetstream.create_stream(stream))).await;
            created.map_err(|cause| {
                Code::Unavailable.because(format!(
                    "The broker at {} did not set up the lab's streams for {} {}: {cause}. Start it with the \
                     nats-server.conf of `test-envs lab init`, and do not change the credentials.",
                    ours.url, ours.member.role, ours.member.name
                ))
            })?;
            Ok((client, jetstream))
        });
        let (client, jetstream) = opened.map_err(|cause| unreachable(access, cause))??;
        Ok(Self { access: access.clone(), client, jetstream, driver })
    }

    pub fn is_broken(&self) -> bool {
        self.driver.broken.load(Ordering::SeqCst)
    }

    pub fn check(&self) -> Result<()> {
        if self.is_broken() { Err(unreachable(&self.access, self.driver.why_broken())) } else { Ok(()) }
    }

    /// Whether the broker ended the link over something that this member may not do.
    pub fn was_denied(&self) -> bool {
        self.driver.complaint.get().is_some_and(|complaint| complaint.to_lowercase().contains("permissions violation"))
    }

    /// Does nothing if it is there.
    pub fn create_stream(&self, stream: jetstream::stream::Config) -> Result<()> {
        let jetstream = self.jetstream.clone();
        self.call(async move { jetstream.create_stream(stream).await.map(drop) })
    }

    /// Returns once the broker has the message.
    pub fn store(&self, subject: String, payload: Vec<u8>) -> Result<()> {
        self.publish(subject, HeaderMap::new(), payload).map(drop)
    }

    /// Stores the message only if it is the first on its subject, and says whether it was.
    pub fn store_first(&self, subject: String, payload: Vec<u8>) -> Result<bool> {
        let mut headers = HeaderMap::new();
        headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, "0");
        self.publish(subject, headers, payload)
    }

    fn publish(&self, subject: String, headers: HeaderMap, payload: Vec<u8>) -> Result<bool> {
        let jetstream = self.jetstream.clone();
        self.call(async move {
            match jetstream.publish_with_headers(subject, headers, payload.into()).await?.await {
                Err(cause) if cause.kind() == PublishErrorKind::WrongLastSequence => Ok(false),
                acknowledged => acknowledged.map(|_| true),
            }
        })
    }

    pub fn last(&self, stream: &'static str, subject: String) -> Result<Option<StreamMessage>> {
        self.get(stream, subject, None)
    }

    /// The first message that matches `subject` and has a sequence number above `after`.
    pub fn next(&self, stream: &'static str, subject: String, after: u64) -> Result<Option<StreamMessage>> {
        self.get(stream, subject, Some(after + 1))
    }

    fn get(&self, stream: &'static str, subject: String, from: Option<u64>) -> Result<Option<StreamMessage>> {
        let jetstream = self.jetstream.clone();
        self.call::<_, async_nats::Error>(async move {
            let query = jetstream.get_stream_no_info(stream).await?.raw_message_builder();
            let query = match from {
                Some(sequence) => query.sequence(sequence).next_by_subject(subject),
                None => query.last_by_subject(subject),
            };
            match query.send().await {
                Err(cause) if cause.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
                found => Ok(Some(found?)),
            }
        })
    }

    /// Calls `deliver` on the link's own thread, so it must not block.
    pub fn subscribe(&self, subject: String, deliver: impl Fn(Message) + Send + 'static) -> Result<Subscription> {
        let client = self.client.clone();
        let mut messages = self.call(async move { client.subscribe(subject).await })?;
        let task = self.driver.runtime.spawn(async move {
            while let Some(message) = messages.next().await {
                deliver(message);
            }
        });
        Ok(Subscription(task.abort_handle()))
    }

    /// Asks all of `stations` at once. One that is gone or too slow has no answer.
    pub fn ask(&self, stations: &[&str], question: Vec<u8>, limit: Duration) -> Result<Vec<Option<Message>>> {
        let caller = self.access.member.token();
        let asked = stations.iter().map(|station| {
            // Only that station may publish to this inbox.
            let inbox = subjects::answer(station, &caller, &subjects::random_word());
            let request = async_nats::Request::new().inbox(inbox).timeout(Some(limit));
            let (client, subject, question) = (self.client.clone(), subjects::question(station), question.clone());
            async move { client.send_request(subject, request.payload(question.into())).await.ok() }
        });
        let answers = join_all(asked);
        self.call::<_, String>(async move { Ok(answers.await) })
    }

    pub fn reply(&self, question: &Message, answer: Vec<u8>) -> Result<()> {
        let (client, Some(inbox)) = (self.client.clone(), question.reply.clone()) else { return Ok(()) };
        self.call(async move { client.publish(inbox, answer.into()).await })
    }

    /// Any failure breaks the link: nobody knows what the broker has seen of the call.
    fn call<T: Send + 'static, E: Display>(
        &self,
        work: impl Future<Output = Result<T, E>> + Send + 'static,
    ) -> Result<T> {
        let done = self.driver.run(async move { work.await.map_err(|cause| cause.to_string()) });
        done.flatten().map_err(|cause| {
            self.driver.stop();
            unreachable(&self.access, cause)
        })
    }
}

pub fn json(message: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(message).expect("messages have only string keys")
}

fn unreachable(access: &Access, cause: impl Display) -> Refusal {
    Code::Unavailable.because(format!(
        "The lab's broker at {} is not usable: {cause}. Check that nats-server runs there and that [lab] url is right.",
        access.url
    ))
}

fn rejected(access: &Access, cause: impl Display) -> Refusal {
    Code::Unavailable.because(format!(
        "The broker at {} and the credentials of {} {} do not accept each other: {cause}. Check that {LAB_CREDENTIALS} \
         names a folder from this lab's `test-envs lab init`, that the member is still listed, and that the host \
         in [lab] url was given as --host.",
        access.url, access.member.role, access.member.name
    ))
}
