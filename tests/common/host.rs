//! An MCP host on stdio. It holds every tool reply to the rules that real hosts depend on.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde::Deserialize;
use serde_json::{Value, json};
use wait_timeout::ChildExt;

use super::{PATIENCE, text};

const MAX_REPLY_BYTES: usize = 8000;

pub struct Host {
    server: Child,
    lines: Receiver<String>,
    last_id: u64,
    /// What has arrived and nobody has asked for yet.
    inbox: Vec<Value>,
}

#[derive(Debug, Deserialize)]
pub struct Refused {
    pub code: String,
    pub message: String,
}

impl Host {
    /// Starts a server and says nothing to it yet.
    pub fn start(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(server.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { server, lines, last_id: 0, inbox: Vec::new() }
    }

    /// The handshake of protocol version 2025-11-25.
    pub fn initialize(&mut self) -> Value {
        let client = json!({"name": "tests", "version": "1"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        let answer = self.request("initialize", hello);
        self.notify("notifications/initialized", json!({}));
        answer
    }

    pub fn pid(&self) -> u32 {
        self.server.id()
    }

    /// Calls a tool that must not refuse.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        self.finish(id)
    }

    /// Calls a tool that must refuse.
    #[track_caller]
    pub fn refusal(&mut self, tool: &str, arguments: Value) -> Refused {
        let id = self.begin(tool, arguments);
        serde_json::from_value(Self::reply_in(&self.result(id), true)["error"].take()).unwrap()
    }

    /// Runs a TEST ID in its default mode.
    #[track_caller]
    pub fn run(&mut self, test_id: &str) -> Value {
        self.call("run_test_pytest", json!({"test_id": test_id}))
    }

    /// Starts a TEST ID and returns its `RUNNING` reply.
    #[track_caller]
    pub fn launch(&mut self, test_id: &str) -> Value {
        let run = self.call("run_test_pytest", json!({"test_id": test_id, "wait_seconds": 0}));
        assert_eq!(run["status"], "RUNNING", "{run:#}");
        run
    }

    /// Waits for the end of a run.
    #[track_caller]
    pub fn wait(&mut self, run: &Value) -> Value {
        self.call("get_run", json!({"execution_id": run["execution_id"]}))
    }

    #[track_caller]
    pub fn cancel(&mut self, run: &Value) -> Value {
        self.call("cancel_run", json!({"execution_id": run["execution_id"]}))
    }

    /// Calls a tool without waiting. `finish` takes the request's id.
    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    pub fn finish(&mut self, id: u64) -> Value {
        Self::reply_in(&self.result(id), false)
    }

    /// The reply inside the result of a tool call.
    #[track_caller]
    pub fn reply_in(result: &Value, refused: bool) -> Value {
        let shown = text(&result["content"][0]["text"]);
        assert_eq!(result["isError"] == true, refused, "{shown}");
        assert!(shown.len() <= MAX_REPLY_BYTES, "a reply of {} bytes: {shown}", shown.len());
        let reply: Value = serde_json::from_str(shown).unwrap();
        assert!(reply.is_object() && reply == result["structuredContent"], "{result:#}");
        reply
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.result(id)
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write_line(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).to_string());
        self.last_id
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write_line(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    pub fn write_line(&mut self, line: &str) {
        self.server.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Sends any bytes as one line, and returns the next message.
    pub fn exchange(&mut self, line: &[u8]) -> Value {
        self.server.stdin.as_ref().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
        serde_json::from_str(&self.lines.recv_timeout(PATIENCE).expect("the server should answer")).unwrap()
    }

    #[track_caller]
    pub fn result(&mut self, id: u64) -> Value {
        let mut response = self.response(id);
        assert!(response.get("result").is_some(), "{response:#}");
        response["result"].take()
    }

    /// The whole JSON-RPC response, which may be an error.
    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        loop {
            let answers = |message: &Value| message["id"] == id && message.get("method").is_none();
            if let Some(place) = self.inbox.iter().position(answers) {
                return self.inbox.remove(place);
            }
            let line = self.lines.recv_timeout(PATIENCE).expect("the server should answer");
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            assert_eq!(message["jsonrpc"], "2.0", "only the protocol may write to stdout: {line}");
            self.inbox.push(message);
        }
    }

    /// The parameters of the notifications that came before the last response.
    pub fn notifications(&self, method: &str) -> Vec<&Value> {
        self.inbox.iter().filter(|message| message["method"] == method).map(|message| &message["params"]).collect()
    }

    /// Closes the server's input, as a host does when it quits, and says whether the server then ended.
    pub fn close(&mut self) -> bool {
        drop(self.server.stdin.take());
        self.server.wait_timeout(PATIENCE).unwrap().is_some()
    }

    /// Kills the server alone, with no chance to react.
    pub fn kill(&mut self) {
        let _ = self.server.kill();
        self.server.wait().unwrap();
    }

    /// Kills the server and all below it at one moment, as a power cut does.
    #[cfg(unix)]
    pub fn cut_power(&mut self) {
        super::kill_tree(self.pid());
        self.server.wait().unwrap();
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if !self.close() {
            self.kill();
        }
    }
}
