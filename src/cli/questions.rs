//! Questions at the terminal that waits for a run, and `test-envs answer` for any other.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use console::style;
use indicatif::{ProgressBar, ProgressDrawTarget};

use super::Terminal;
use super::print::safe;
use crate::api::questions::OpenQuestion;
use crate::record::{ExecutionId, Requester, Via};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::service::{Call, Service, questions};

/// Lines that were typed before a question arrive within this time.
const TYPED_AHEAD: Duration = Duration::from_millis(50);
const LOOK_EVERY: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct AnswerArgs {
    /// A run that waits for an answer, or its campaign
    execution_id: String,
    /// One of the question's choices, or any text if it has none
    #[arg(allow_negative_numbers = true)]
    value: String,
    /// Refuse the answer unless the question with this id is still the open one
    #[arg(long, value_name = "ID")]
    question: Option<String>,
}

impl AnswerArgs {
    pub fn run(self, cli: &Terminal) -> Result<ExitCode> {
        let id = ExecutionId::try_from(self.execution_id)?;
        let reply = questions::answer(&cli.service, &id, self.question.as_deref(), &self.value, Via::Command)?;
        cli.show_uncut(reply, |reply| safe(&format!("{}\nAnswered: {}", reply.answer.text, reply.answer.answer)));
        Ok(ExitCode::SUCCESS)
    }
}

/// Lets `call` put each question to the person at this terminal. Without one, it prints how to answer.
pub fn attend(cli: &Terminal, call: &mut Call, bar: Option<ProgressBar>) {
    let prompt = Mutex::new(Prompt::new(cli, bar));
    call.on_questions = Some(Box::new(move |open| {
        prompt.lock().unwrap_or_else(PoisonError::into_inner).update(open);
        false
    }));
}

/// Puts the questions of a station's runs to the person at its terminal, if it has one.
pub fn attend_station(cli: &Terminal, registry: Registry) {
    if !io::stdin().is_terminal() {
        return;
    }
    let mut prompt = Prompt::new(cli, None);
    thread::spawn(move || {
        loop {
            prompt.update(&questions::open_here(&registry));
            thread::sleep(LOOK_EVERY);
        }
    });
}

struct Prompt {
    service: Service,
    bar: Option<ProgressBar>,
    /// The ids of the questions that have been printed.
    shown: HashSet<String>,
    asking: Option<OpenQuestion>,
    /// Standard input is left alone until a run asks.
    lines: Option<Receiver<String>>,
}

impl Prompt {
    fn new(cli: &Terminal, bar: Option<ProgressBar>) -> Self {
        let service = Service::new(cli.service.registry_path().map(Into::into), Requester::Cli);
        Self { service, bar, shown: HashSet::new(), asking: None, lines: None }
    }

    fn update(&mut self, open: &[OpenQuestion]) {
        if self.asking.take_if(|asking| !open.iter().any(|one| one.question == asking.question)).is_some() {
            say("\nThat question was answered elsewhere, or is over.\n");
            self.show_bar(true);
        }
        match self.asking.clone() {
            Some(asking) => self.read_answer(&asking),
            None => {
                if let Some(new) = open.iter().find(|one| self.shown.insert(one.question.id.clone())) {
                    self.ask(new);
                }
            }
        }
    }

    fn ask(&mut self, open: &OpenQuestion) {
        let can_type = io::stdin().is_terminal() && crate::process::is_in_foreground();
        self.show_bar(false);
        if can_type {
            // A stray Enter must not confirm what nobody has read.
            let lines = self.lines.get_or_insert_with(read_lines);
            while lines.recv_timeout(TYPED_AHEAD).is_ok() {}
        }
        say(&format!("{}\n", style(safe(&open.in_words())).bold().for_stderr()));
        if can_type {
            say("> ");
            self.asking = Some(open.clone());
        } else {
            say(&format!("Answer with `{}`.\n", open.command()));
            self.show_bar(true);
        }
    }

    fn read_answer(&mut self, open: &OpenQuestion) {
        let answered = match self.lines.as_ref().map(Receiver::try_recv) {
            Some(Err(mpsc::TryRecvError::Empty)) => return,
            Some(Ok(line)) => {
                questions::answer(&self.service, &open.execution_id, Some(&open.question.id), &line, Via::Terminal)
            }
            _ => {
                self.lines = None;
                Err(Code::NotFound.because(format!("\nThe input has ended. Answer with `{}`.", open.command())))
            }
        };
        if let Err(refusal) = answered {
            say(&format!("{}\n", safe(&refusal.message)));
            if !matches!(refusal.code, Code::NotFound | Code::Conflict) {
                return say("> ");
            }
        }
        self.asking = None;
        self.show_bar(true);
    }

    fn show_bar(&self, is_shown: bool) {
        let target = || if is_shown { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        self.bar.iter().for_each(|bar| bar.set_draw_target(target()));
        if !is_shown && self.bar.is_some() {
            let _ = console::Term::stderr().clear_line();
        }
    }
}

fn say(text: &str) {
    let _ = write!(io::stderr(), "{text}");
}

fn read_lines() -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || io::stdin().lines().map_while(io::Result::ok).try_for_each(|line| sender.send(line)));
    lines
}
