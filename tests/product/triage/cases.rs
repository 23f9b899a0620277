//! Looking into a run that has ended: one case in full, the causes, the log, and what a host can read.

use super::*;

#[test]
fn a_case_has_its_traceback_locals_output_and_attempts() {
    let project = Project::with_python(python());
    project.registry(&format!("{TARGET}args = ['--reruns', '1']"));
    project.tests(
        "
        import json
        def test_other(): print('said by another')
        def test_it():
            volts, dump = 3.1, 'x' * 1_000_000
            print('said by this one')
            json.loads('{')
        ",
    );
    let mut host = project.serve();
    let mut arguments = about(&host.run("CT-1"));
    project.tests("");
    arguments["case_id"] = "tests/test_it.py::test_it".into();
    let case = &host.call("get_run", arguments.clone())["case"];
    assert_contains(&case["traceback"], "decoder.py");
    assert_contains(&case["locals"], "3.1");
    assert_contains(&case["output"], "said by this one");
    assert_lacks(&case["output"], "said by another");
    assert_eq!(list(&case["attempts"]).len(), 2);
    arguments["case_id"] = "tests/test_it.py::test_other".into();
    assert_contains(&host.call("get_run", arguments.clone())["case"]["output"], "said by another");
    arguments["case_id"] = "tests/test_it.py::test_i".into();
    assert_eq!(host.refusal("get_run", arguments).code, "not_found");
}

#[test]
fn a_lost_board_is_one_problem_and_the_slowest_case_is_named() {
    let project = Project::new();
    project.tests(
        "
        @pytest.mark.parametrize('n', range(100))
        def test_read(n): raise TimeoutError(f'no reply from the board to frame {n}')
        @pytest.mark.parametrize('n', range(100))
        def test_write(n): raise TimeoutError(f'no reply from the board to frame {n}')
        def test_sum(): assert 1 + 1 == 3
        def test_slow(): time.sleep(1.1)
        ",
    );
    let mut host = project.serve();
    let run = host.run("CT-1");
    assert_eq!(run["groups"][0]["count"], 200, "{run:#}");
    assert_contains(&run, "assert (1 + 1) == 3");
    assert_contains(&run["slowest"][0], "test_slow");
    let causes = &host.call("diagnose_failure", about(&run))["evidence"]["failures"];
    assert_eq!(Value::from_iter(list(causes).iter().map(|cause| cause["count"].clone())), json!([200, 1]));
    let failures = joined(&pages(&mut host, "get_run", about(&run)), "failures");
    assert_eq!(each(&failures, "id").into_iter().collect::<std::collections::HashSet<_>>().len(), 201);
}

#[test]
fn the_log_can_be_paged_and_searched_while_it_grows() {
    let project = Project::new();
    project.tests(
        "
        def test_it():
            for n in range(5000): print('brown-out (3.1 V)' if n == 3100 else f'frame é {n}')
            Path('printed').touch()
            while not Path('go').exists(): time.sleep(0.02)
        ",
    );
    let mut host = project.serve();
    let run = host.launch("CT-1");
    project.wait_for("printed");
    let search = json!({"execution_id": run["execution_id"], "search": "out (3.1"});
    eventually("the line is found", || text(&host.call("get_run_log", search.clone())["text"]).contains("brown-out"));
    project.write("go", "");
    let run = host.wait(&run);
    let log: String = pages(&mut host, "get_run_log", about(&run)).iter().map(|page| text(&page["text"])).collect();
    assert_eq!(log.matches("frame é").count(), 4999);
}

#[test]
fn a_host_can_read_the_guide_the_prompt_and_a_runs_files() {
    let project = shop(Project::new());
    break_shop(&project);
    let mut host = project.serve();
    let run = host.run("CT-1");
    let id = text(&run["execution_id"]);
    assert!(host.request("tools/list", json!({})).to_string().len() < 16_000);
    assert_contains(host.request("resources/read", json!({"uri": "test-envs://capabilities"})), "run_test_pytest");
    let templates = host.request("resources/templates/list", json!({}));
    let templates = each(&templates["resourceTemplates"], "uriTemplate");
    assert_eq!(templates.len(), 3);
    for template in templates {
        let uri = template.replace("{execution_id}", id);
        assert_contains(host.request("resources/read", json!({"uri": uri})), "test_quarter");
    }
    let prompt = host.request("prompts/get", json!({"name": "triage"}));
    for tool in ["diagnose_failure", "rerun_failed", "flaky_check"] {
        assert_contains(&prompt, tool);
    }
}
