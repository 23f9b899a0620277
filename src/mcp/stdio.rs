//! The transport: one message a line on stdin and stdout. Nothing else writes to stdout.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;
use std::thread;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde::Serialize;
use tokio::sync::mpsc;

use super::lines::{self, InputLine, MAX_LINE_BYTES};
use crate::service::Service;

/// Enough to parse the deepest message, in a debug build too.
const READER_STACK_BYTES: usize = 8 << 20;

pub struct Stdio {
    messages: mpsc::Receiver<Box<ClientJsonRpcMessage>>,
    service: Arc<Service>,
    has_sent_request: bool,
}

impl Stdio {
    pub fn open(service: Arc<Service>) -> io::Result<Self> {
        let (sender, messages) = mpsc::channel(1);
        thread::Builder::new().stack_size(READER_STACK_BYTES).spawn(move || read_messages(&sender))?;
        Ok(Self { messages, service, has_sent_request: false })
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.has_sent_request |= matches!(message, JsonRpcMessage::Request(_));
        async { tokio::task::spawn_blocking(move || write_line(&message)).await? }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while let Some(message) = self.messages.recv().await {
            // Before the handshake, rmcp would end the session over a response to nothing.
            if self.has_sent_request || matches!(*message, JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_))
            {
                return Some(*message);
            }
        }
        // The supervisors hear of it at once. rmcp itself first waits for the calls in flight.
        self.service.launcher.shut_down();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn read_messages(messages: &mpsc::Sender<Box<ClientJsonRpcMessage>>) -> io::Result<()> {
    let mut stdin = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        if stdin.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        line.pop_if(|last| *last == b'\n');
        match lines::parse(&line) {
            InputLine::Message(message) => messages.blocking_send(message).map_err(|_| io::ErrorKind::BrokenPipe)?,
            InputLine::Bad(rejection) => write_line(&rejection)?,
            InputLine::Ignored => {}
        }
        if line.len() > MAX_LINE_BYTES {
            stdin.skip_until(b'\n')?;
        }
    }
}

fn write_line(message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    let mut stdout = io::stdout().lock();
    stdout.write_all(&line).and_then(|()| stdout.flush())
}
