//! `test-envs station`: stays connected, starts what it takes, and answers questions about its runs.

mod answers;
mod incoming;
mod intake;
mod monitor;
mod uploader;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use async_nats::Message;

use self::incoming::Incoming;
use self::intake::{Intake, Taken};
use self::uploader::Notice;
use crate::host;
use crate::lab::code;
use crate::lab::link::{self, Link};
use crate::lab::member::{Access, Role};
use crate::lab::messages::{self, Announcement, Query};
use crate::lab::outbox::{Outbox, OutboxEntry};
use crate::lab::subjects::{self, ANY};
use crate::record::ExecutionId;
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::run::live::{self, Follower};
use crate::run::{self, Launcher};
use crate::run_plan::RunPlan;
use crate::scratch::Scratch;
use crate::store::Store;

/// How soon the station notices what no message tells it, such as equipment that a person has released.
const TICK: Duration = Duration::from_millis(250);
const MAX_RECONNECT_PAUSE: Duration = Duration::from_secs(3);
/// Somebody else can get the bench between the check and the start. Such a run is cancelled, not kept for hours.
const START_TIME: Duration = Duration::from_secs(60);
/// Spent in full only while the broker still holds the connection of a process that has lost its power or cable.
const NAMESAKE_TIME: Duration = Duration::from_secs(2);

enum StationEvent {
    Requested,
    Claimed(ExecutionId),
    Queried(Box<Message>),
    Changed(Box<Announcement>),
    Ended { detached: bool },
}

struct Station<'a> {
    name: String,
    registry_path: PathBuf,
    store: Store,
    outbox: Outbox,
    launcher: Launcher,
    uploader: Sender<Notice>,
    sender: Sender<StationEvent>,
    events: Receiver<StationEvent>,
    announcement: Announcement,
    /// The runs that end with this process.
    attached_runs: usize,
    must_stop: &'a AtomicBool,
}

/// Returns once `must_stop` is set and the runs have stopped.
pub fn run(registry: &Registry, must_stop: &AtomicBool) -> Result<()> {
    let (access, store) = (Access::of(registry, Role::Station)?, registry.store());
    if host::accepts_code() {
        // It refuses at once where there is no git repository.
        Scratch::open(&store, &[])?;
    }
    let ((outbox, _only_station), name) = (Outbox::open(&store)?, access.member.name.clone());
    let (sender, events) = mpsc::channel();
    let changes = sender.clone();
    monitor::start(name.clone(), registry.path.clone(), store.clone(), move |announcement| {
        changes.send(StationEvent::Changed(announcement.into())).is_ok()
    });
    let (uploader, uploader_thread) = uploader::start(store.clone(), outbox.clone());
    let mut station = Station {
        announcement: monitor::announcement(&name, &registry.path, &store),
        name,
        registry_path: registry.path.clone(),
        store,
        outbox,
        launcher: Launcher::with_standbys(),
        uploader,
        sender,
        events,
        attached_runs: 0,
        must_stop,
    };
    let ended = station.stay_connected(&access);
    let _ = station.uploader.send(Notice::Stop);
    let _ = uploader_thread.join();
    say(format_args!("{} has stopped", station.name));
    ended
}

/// Both would get every question, and the idle one would deny the other's runs.
fn has_namesake(link: &Link) -> Result<bool> {
    let answers = link.ask(&[&link.access.member.token()], link::json(&Query::Status {}), NAMESAKE_TIME)?;
    Ok(answers.iter().any(Option::is_some))
}

impl Station<'_> {
    fn stay_connected(&mut self, access: &Access) -> Result<()> {
        let (mut pause, mut last_said, mut has_joined) = (TICK, None, false);
        while !self.is_done() {
            let served = Link::connect(access).and_then(|link| {
                // One that has joined may have runs, so it never gives way.
                if !has_joined && has_namesake(&link)? {
                    return Ok(Err(Code::Conflict.because(format!(
                        "Another station already answers as {}. Stop it first, or give this one a name of its own.",
                        self.name
                    ))));
                }
                if !has_joined && host::accepts_code() {
                    say(format_args!("{} runs the code that callers send", self.name));
                    // On a link of its own, which an old configuration breaks.
                    let _ = code::open_stream(&Link::connect(access)?).inspect_err(|cause| say(cause));
                }
                (pause, last_said, has_joined) = (TICK, None, true);
                self.serve(&Arc::new(link)).map(Ok)
            });
            let cause = match served {
                Ok(ended) => return ended,
                Err(cause) => cause,
            };
            if last_said.as_ref() != Some(&cause) {
                say(format_args!("{cause} The station keeps trying."));
                last_said = Some(cause);
            }
            let until = Instant::now() + pause;
            while Instant::now() < until && !self.is_done() {
                // Requests and questions of the old link are dropped: the next link reads the broker afresh.
                if let Ok(event) = self.events.recv_timeout(TICK) {
                    self.note(event);
                }
            }
            pause = (pause * 2).min(MAX_RECONNECT_PAUSE);
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        if self.must_stop.load(Ordering::Relaxed) {
            self.launcher.shut_down();
        }
        self.launcher.is_shut_down() && self.attached_runs == 0
    }

    /// Ends in an error when the link breaks.
    fn serve(&mut self, link: &Arc<Link>) -> Result<()> {
        let me = link.access.member.token();
        let listen = |subject, event: fn(Message) -> Option<StationEvent>| {
            let sender = self.sender.clone();
            link.subscribe(subject, move |message| {
                event(message).into_iter().for_each(|event| drop(sender.send(event)))
            })
        };
        let mut subscriptions =
            vec![listen(subjects::question(&me), |question| Some(StationEvent::Queried(question.into())))?];
        for to in [&*me, ANY] {
            subscriptions
                .push(listen(subjects::stored(&subjects::request(to, "*", "*")), |_| Some(StationEvent::Requested))?);
            subscriptions.push(listen(subjects::stored(&subjects::claim(to, "*")), |claim| {
                Some(StationEvent::Claimed(subjects::station_and_run(&claim.subject)?.1.id))
            })?);
        }
        let _ = self.uploader.send(Notice::Connected(link.clone()));
        let mut pause = Duration::ZERO;
        let (mut intake, mut announced, mut has_news) = (Intake::default(), None::<(Announcement, Instant)>, true);
        while !self.is_done() {
            let is_stale = |(old, when): &(_, Instant)| *old != self.announcement || when.elapsed() > subjects::DAY;
            if announced.as_ref().is_none_or(is_stale) {
                link.store(subjects::announcement(&me), link::json(&self.announcement))?;
                if announced.replace((self.announcement.clone(), Instant::now())).is_none() {
                    say(format_args!("{} takes work from {}", self.name, link.access.url));
                }
            }
            if std::mem::take(&mut has_news) {
                intake.read_new(link, |id| self.outbox.has(id))?;
                pause = Duration::ZERO;
            }
            let events: Vec<_> = self.events.recv_timeout(pause).into_iter().chain(self.events.try_iter()).collect();
            for event in events {
                match event {
                    StationEvent::Requested => has_news = true,
                    StationEvent::Claimed(id) => intake.forget(&id),
                    StationEvent::Queried(question) => self.answer(link, *question),
                    other => self.note(other),
                }
            }
            let sender = self.sender.clone();
            let wake = move || drop(sender.send(StationEvent::Requested));
            let taken = match self.must_stop.load(Ordering::Relaxed) {
                true => None,
                false => intake.take(link, run::is_free(&self.store), || Registry::load(&self.registry_path), wake)?,
            };
            pause = if taken.is_some() || (intake.was_beaten && !self.launcher.is_shut_down()) {
                Duration::ZERO
            } else {
                TICK
            };
            taken.into_iter().for_each(|taken| self.start(taken));
            link.check()?;
        }
        Ok(())
    }

    fn note(&mut self, event: StationEvent) {
        match event {
            StationEvent::Changed(announcement) => self.announcement = *announcement,
            StationEvent::Ended { detached } => self.attached_runs -= usize::from(!detached),
            StationEvent::Requested | StationEvent::Claimed(_) | StationEvent::Queried(_) => {}
        }
    }

    fn start(&mut self, Taken { id, reports, plan, code }: Taken) {
        let mut entry = OutboxEntry { id, reports, refusal: None, delivered_at: None };
        let started = plan.and_then(|plan| {
            let what = format!("{} ({}) for {}", plan.target.name, plan.mode(), entry.reports.caller);
            self.outbox.write(&entry)?;
            self.launch(plan, &entry.id, code).map(|()| what)
        });
        match started {
            Ok(what) => say(format_args!("{} started: {what}", entry.id)),
            Err(refusal) => {
                say(format_args!("{} refused: {refusal}", entry.id));
                entry.refusal = Some(refusal);
                let _ = self.outbox.write(&entry);
            }
        }
        let _ = self.uploader.send(Notice::Taken(entry));
    }

    fn launch(&mut self, mut plan: RunPlan, id: &ExecutionId, code: Incoming) -> Result<()> {
        if plan.store.dir() != self.store.dir() {
            let message = format!("`reports.dir` has changed on {}. Restart that station.", self.name);
            return Err(Code::Unavailable.because(message));
        }
        // TEST_NAME may differ in letter case, and history must have one spelling.
        plan.station = self.name.clone();
        let detached = plan.detach;
        let run = self.launcher.start(plan, Some(id.clone()))?;
        self.attached_runs += usize::from(!detached);
        let (store, uploader, station) = (self.store.clone(), self.uploader.clone(), self.sender.clone());
        thread::spawn(move || {
            let began = Instant::now();
            let (mut is_checked, mut said) = (false, None);
            while run.wait(TICK).is_none() {
                if let Some(question) = run::questions::open(&store, run.id()).filter(|it| said.as_ref() != Some(it)) {
                    let (id, words) = (run.id(), said.insert(question).in_words());
                    say(format_args!("{id} asks: {words} Answer with `test-envs answer {id} VALUE`."));
                }
                if began.elapsed() >= START_TIME
                    && !std::mem::replace(&mut is_checked, true)
                    && Follower::open(&store, run.id()).is_some_and(|run| run.fold.started_at.is_none())
                {
                    say(format_args!("{} still waits for the bench, and is cancelled", run.id()));
                    let _ = live::cancel(&store, run.id());
                }
            }
            drop(code);
            let _ = uploader.send(Notice::Look);
            let _ = station.send(StationEvent::Ended { detached });
        });
        Ok(())
    }

    /// On the thread that takes work, so that no question falls between a claim and its entry in the outbox.
    fn answer(&self, link: &Arc<Link>, message: Message) {
        let question = serde_json::from_slice(&message.payload).map_err(|_| {
            Code::InvalidArgument.because("The station does not know that question. Use the same release on both.")
        });
        let question = question.and_then(|question: Query| match question.run() {
            Some(id) if !self.outbox.has(id) => Err(messages::not_started(&self.name)),
            _ => Ok(question),
        });
        let (link, store, registry_path) = (link.clone(), self.store.clone(), self.registry_path.clone());
        thread::spawn(move || {
            let answer = question.and_then(|question| answers::look_up(&store, &registry_path, question));
            link.reply(&message, link::json(&answer))
        });
    }
}

/// A line in the station's log. A log that cannot be written stops nothing.
fn say(message: impl std::fmt::Display) {
    let line = crate::text::printable(message.to_string().as_bytes());
    let _ = writeln!(std::io::stderr(), "{} {line}", chrono::Local::now().format("%F %T"));
}
