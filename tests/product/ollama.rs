//! The local model: a real Ollama, and a mock for each way in which one can fail.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use crate::common::*;
use crate::triage::{TARGET, about, break_shop, shop};

fn use_model(project: &Project, url: &str, settings: &str) {
    project.registry(&format!(
        "pass_env = ['LAB_TOKEN']\n[ollama]\nurl = '{url}'\n{settings}\n{TARGET}prompt = 'Mind the percentages.'"
    ));
}

fn model_of(host: &mut Host, run: &Value) -> Value {
    host.call("diagnose_failure", json!({"execution_id": run["execution_id"], "wait_seconds": 80}))["model"].clone()
}

#[track_caller]
fn assert_unavailable(model: &Value, reason: &str) {
    assert_eq!(model["state"], "unavailable", "{model}");
    assert_contains(&model["reason"], reason);
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        // Ollama's runner is a child of its own, which only an orderly end takes along.
        #[cfg(unix)]
        // SAFETY: kill takes plain integers, and the child has not been waited for.
        unsafe {
            libc::kill(self.0.id().cast_signed(), libc::SIGINT)
        };
        #[cfg(not(unix))]
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_real_ollama_is_down_then_lacks_the_model_then_answers() {
    let address = format!("127.0.0.1:{}", own_port());
    let project = shop(Project::new().env("OLLAMA_HOST", &address));
    project.registry(&format!("[ollama]\nmodel = 'small'\n{TARGET}"));
    project.commit();
    break_shop(&project);
    let mut host = project.serve();
    let run = host.run("CT-1");
    let result = project.result(&run);
    assert_unavailable(&model_of(&mut host, &run), "ollama serve");

    let home = tempfile::tempdir().unwrap();
    let ollama = |arguments: &[&str]| {
        let program = which::which(tools().join("ollama/bin/ollama")).or_else(|_| which::which("ollama"));
        let mut command = project.program(program.expect("scripts/test installs Ollama"));
        command.args(arguments).env("HOME", home.path()).env("OLLAMA_NO_CLOUD", "1");
        command.env("OLLAMA_MODELS", tools().join("model-store")).env("OLLAMA_NOPRUNE", "1");
        command
    };
    let server = Server(ollama(&["serve"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    eventually("Ollama listens", || TcpStream::connect(&address).is_ok());
    if Output::of(&mut ollama(&["show", "small"])).code != 0 {
        Output::of(ollama(&["create", "small"]).current_dir(tools().join("model"))).expect(0);
    }
    project.registry(&format!("[ollama]\nmodel = 'absent'\n{TARGET}"));
    assert_unavailable(&model_of(&mut host, &run), "ollama pull absent");

    project.registry(&format!("[ollama]\nmodel = 'small'\n{TARGET}"));
    let model = model_of(&mut host, &run);
    assert_eq!(model["state"], "done", "{model}");
    assert!(!text(&model["cause"]).is_empty() && !text(&model["suggestion"]).is_empty());
    assert_contains(project.read(text(&run["reports"]["markdown"])), "Written by a language model");
    assert_eq!(project.result(&run), result);
    drop(server);
    assert_eq!(model_of(&mut project.serve(), &run), model);
}

/// Hands each request to the test, which answers it or does not.
fn faulty_ollama() -> (String, Receiver<(Value, TcpStream)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (sender, requests)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let headers: Vec<_> =
                (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length =
                headers.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let body = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
            let _ = sender.send((body, stream));
        }
    });
    (url, requests)
}

fn answer(mut stream: TcpStream, status: u16, body: &str) {
    let _ = write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len());
}

fn saying(content: &str) -> String {
    json!({"done": true, "done_reason": "stop", "message": {"content": content}}).to_string()
}

#[test]
fn a_stalled_model_holds_up_nothing_and_is_asked_once_about_failures_alone() {
    let (project, (url, requests)) = (shop(Project::new().env("LAB_TOKEN", "hunter2hunter2")), faulty_ollama());
    use_model(&project, &url, "");
    let mut host = project.serve();
    let passed = host.run("CT-1");
    assert_eq!(model_of(&mut host, &passed)["state"], "skipped");
    break_shop(&project);
    project.write("login.py", &format!("login = 'hunter2hunter2'\n{}", "padding = 1\n".repeat(20_000)));
    let failed = host.run("CT-1");

    let (request, stalled) = requests.recv_timeout(PATIENCE).unwrap();
    let question = text(&request["messages"][1]["content"]);
    for part in ["assert -120.0 == 60", "expected_price = 60", "percent / 10)", "Mind the percentages.", "+login"] {
        assert_contains(question, part);
    }
    assert_lacks(question, "hunter2");
    assert!(question.len() <= 14_000);
    let pending = host.call("diagnose_failure", json!({"execution_id": failed["execution_id"], "wait_seconds": 0}));
    assert_eq!(pending["model"]["state"], "pending");
    assert_contains(&pending["evidence"]["diff"], "percent / 10)");
    project.write("shop.py", crate::triage::GOOD);
    assert_verdict(&host.run("CT-1"), "PASS", "passed");

    answer(stalled, 200, &saying("{no"));
    assert_unavailable(&model_of(&mut host, &failed), "not a cause");
    assert!(requests.try_recv().is_err());
}

#[test]
fn every_fault_of_the_model_is_unavailable_with_its_reason() {
    let (project, (url, requests)) = (shop(Project::new()), faulty_ollama());
    break_shop(&project);
    let mut host = project.serve();
    let run = host.run("CT-1");
    let cut_off = json!({"done_reason": "length", "message": {"content": "{\"cause\": \"The"}}).to_string();
    let faults = [
        (200, saying(""), "not a cause"),
        (200, saying(r#"{"cause": ["a"], "suggestion": null}"#), "not a cause"),
        (200, cut_off, "not finished"),
        (200, "<html>Router login</html>".into(), "does not seem to be Ollama"),
        (200, " ".repeat(2 << 20), "over 1 MB"),
        (302, String::new(), "302"),
        (500, json!({"error": "out of memory"}).to_string(), "out of memory"),
    ];
    for (number, (status, body, reason)) in faults.into_iter().enumerate() {
        use_model(&project, &url, &format!("model = 'm{number}'"));
        let call = host.begin("diagnose_failure", about(&run));
        answer(requests.recv_timeout(PATIENCE).unwrap().1, status, &body);
        assert_unavailable(&host.finish(call)["model"], reason);
    }
    use_model(&project, &url, "timeout_seconds = 1");
    assert_unavailable(&model_of(&mut host, &run), "timeout_seconds");
}

#[test]
fn a_model_that_has_to_think_is_given_a_level() {
    let (project, (url, requests)) = (shop(Project::new()), faulty_ollama());
    break_shop(&project);
    let mut host = project.serve();
    for (model, levels) in [("gpt-oss:20b", json!(["low"])), ("renamed", json!([false, "low"]))] {
        project.registry(TARGET);
        let run = host.run("CT-1");
        use_model(&project, &url, &format!("model = '{model}'"));
        let call = host.begin("diagnose_failure", about(&run));
        for level in list(&levels) {
            let (request, stream) = requests.recv_timeout(PATIENCE).unwrap();
            assert_eq!(&request["think"], level);
            let content = if level == "low" { r#"{"cause": "a", "suggestion": "b"}"# } else { "" };
            answer(stream, 200, &json!({"eval_count": 40, "message": {"content": content}}).to_string());
        }
        assert_eq!(host.finish(call)["model"]["cause"], "a");
    }
}

#[test]
fn markup_from_the_model_stays_text_in_the_reports() {
    let (project, (url, requests)) = (shop(Project::new()), faulty_ollama());
    use_model(&project, &url, "");
    break_shop(&project);
    let mut host = project.serve();
    let run = project.json(&["run", "CT-1", "--pandoc", "html"]);
    let said = json!({"cause": "<script>alert(1)</script> ![x](shop.py)", "suggestion": "y".repeat(50_000)});
    answer(requests.recv_timeout(PATIENCE).unwrap().1, 200, &saying(&said.to_string()));
    assert_eq!(model_of(&mut host, &run)["cause"], said["cause"]);
    let page = project.read(text(&run["reports"]["html"]));
    assert_contains(&page, "&lt;script&gt;alert(1)");
    assert_lacks(page, "<script>alert");
}
