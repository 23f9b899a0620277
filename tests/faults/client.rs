//! An MCP server or a command that runs one HIL test. Unlike `Host`, it may die or fall silent at any moment.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use crate::common::*;

/// The id of the request that starts the run.
const RUN_REQUEST: u64 = 2;

pub struct Client<'a> {
    pub name: String,
    pub project: &'a Project,
    pub is_server: bool,
    pub process: Child,
    output: Vec<u8>,
    last_request: u64,
    is_waiting: bool,
    /// Each run that it has described.
    pub replies: Vec<Value>,
}

impl<'a> Client<'a> {
    pub fn command(name: String, project: &'a Project, arguments: &[&str]) -> Self {
        let errors = File::options().create(true).append(true).open(project.path("../stderr.log")).unwrap();
        let mut command = project.command(arguments);
        command.env("TEST_NAME", &name).env("PYTEST_HIL_ALLOW", "true").process_group(0);
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).spawn().unwrap();
        // SAFETY: the descriptor is open.
        unsafe { libc::fcntl(process.stdout.as_ref().unwrap().as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) };
        let (is_server, output, replies) = (arguments == ["serve"], Vec::new(), Vec::new());
        Self { name, project, is_server, process, output, last_request: 1, is_waiting: false, replies }
    }

    pub fn server(name: String, project: &'a Project) -> Self {
        let mut client = Self::command(name, project, &["serve"]);
        let info = json!({"name": "faults", "version": "1"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
        client.send(json!({"id": 1, "method": "initialize", "params": hello}));
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    pub fn call(&mut self, tool: &str, arguments: Value) {
        (self.last_request, self.is_waiting) = (self.last_request + 1, true);
        let params = json!({"name": tool, "arguments": arguments});
        self.send(json!({"id": self.last_request, "method": "tools/call", "params": params}));
    }

    /// Returns whether the request that started the run was still open.
    pub fn cancel_request(&mut self) -> bool {
        let is_open = self.is_waiting && self.last_request == RUN_REQUEST;
        if is_open {
            self.is_waiting = false;
            self.send(json!({"method": "notifications/cancelled", "params": {"requestId": RUN_REQUEST}}));
        }
        is_open
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        if let Some(input) = &mut self.process.stdin {
            let _ = input.write_all(format!("{message}\n").as_bytes());
        }
    }

    pub fn is_alive(&mut self) -> bool {
        self.process.try_wait().unwrap().is_none()
    }

    /// Reads what has arrived, as a host would, and closes the input after the last answer. Returns whether it has ended.
    pub fn attend(&mut self) -> bool {
        let has_ended = !self.is_alive();
        if let Some(output) = &mut self.process.stdout {
            let _ = output.read_to_end(&mut self.output);
        }
        while let Some(end) = self.output.iter().position(|byte| *byte == b'\n') {
            let message: Value = serde_json::from_slice(self.output.drain(..=end).as_slice()).unwrap();
            let reply = if self.is_server { &message["result"]["structuredContent"] } else { &message };
            if message["id"] == self.last_request {
                self.is_waiting = false;
                if reply["status"] == "RUNNING" {
                    self.call("get_run", json!({"execution_id": reply["execution_id"]}));
                }
            }
            self.replies.extend(reply.get("execution_id").map(|_| reply.clone()));
        }
        if !self.is_waiting || self.process.stdout.is_none() {
            self.process.stdin = None;
        }
        has_ended
    }
}
