//! `preload` makes a run faster, and never different.

use crate::common::*;
use crate::standby::paused;

/// An installed package that keeps what it saw when it was imported.
const DRIVER: &str = r#"
    import os, urllib.request, warnings
    from wire import send
    try: import board_settings
    except ImportError: board_settings = None
    PORT, IS_EARLY = os.environ.get("PORT"), "TEST_ID" not in os.environ.copy()
    warnings.warn("old driver", DeprecationWarning)
"#;

fn with_driver(preload: &str) -> (Project, String) {
    let project = Project::with_python(".venv");
    let packages = project.virtualenv(".venv");
    project.write(&format!("{packages}/driver/__init__.py"), DRIVER);
    project.write(&format!("{packages}/wire.py"), "def send(): return 'real'");
    // As an installer does. Otherwise the first import would change the folder, and so outdate the standby.
    Output::of(project.program(plain_python()).args(["-m", "compileall", &packages])).expect(0);
    project.registry(&format!("[pytest.CT-1]\npath = 'tests/test_it.py'\npreload = {preload}"));
    project.tests("def test_it(): pass");
    (project, packages)
}

#[test]
fn an_installed_module_is_ready_but_unseen_and_one_of_the_projects_is_never_loaded() {
    let (project, packages) = with_driver("['driver', 'own']");
    project.write("own.py", "open('imported', 'w')");
    let mut host = project.serve();
    assert_contains(&host.run("CT-1")["warnings"], "`own` is not preloaded");
    project.tests(
        "
        def test_it():
            assert not {'driver', 'wire'} & set(sys.modules)
            import urllib
            assert not hasattr(urllib, 'request')
            with pytest.warns(DeprecationWarning): import driver
            assert urllib.request is driver.urllib.request
            assert driver.IS_EARLY and sys.modules['wire'].send is driver.send and driver.send() == 'real'",
    );
    paused(&host);
    assert_verdict(&host.run("CT-1"), "PASS", "passed");
    assert!(!project.has("imported"));

    paused(&host);
    project.write(&format!("{packages}/wire.py"), "def send(): return 'upgraded'");
    project.tests("import driver\ndef test_it(): assert driver.send() == 'upgraded'");
    assert_verdict(&host.run("CT-1"), "PASS", "passed");
}

#[test]
fn what_the_project_does_before_the_import_counts() {
    let (project, _) = with_driver("['driver']");
    project.write("fakes/wire.py", "def send(): return 'fake'");
    project.write("settings/board_settings.py", "");
    let mut host = project.serve();
    host.run("CT-1");
    let preparations = [
        ("os.environ['PORT'] = 'COM3'", "driver.PORT == 'COM3'", "sets PORT"),
        ("sys.path.insert(0, 'fakes')", "driver.send() == 'fake'", "its own `wire`"),
        ("sys.path.append('settings')", "driver.board_settings", "its own `board_settings`"),
        ("sys.modules['wire'] = type('Fake', (), {'send': str})", "driver.send is str", "another module as `wire`"),
        ("import wire; wire.send = str", "driver.send is str", "replaces wire.send"),
    ];
    for (preparation, check, reason) in preparations {
        // The edit ends the last refusal, and this run then leaves a standby that has the module.
        project.tests("def test_it(): pass");
        host.run("CT-1");
        paused(&host);
        project.tests(&format!(
            "
            @pytest.fixture
            def lock():
                open('lock', 'x'); yield; os.remove('lock')
            def test_first(): pass
            def test_it(lock):
                {preparation}
                import driver
                assert {check}"
        ));
        let run = host.run("CT-1");
        assert_eq!((verdict(&run).0, counts(&run).as_str()), ("PASS", "2 passed"), "{run:#}");
        assert_contains(&run["warnings"], reason);
    }
}

#[test]
fn a_conftest_that_sets_a_variable_first_runs_once_for_each_run() {
    let (project, _) = with_driver("['driver']");
    project
        .write("conftest.py", "import os; os.environ['PORT'] = 'COM3'; open('starts', 'a').write('x'); import driver");
    let mut host = project.serve();
    assert_contains(&host.run("CT-1")["warnings"], "sets PORT");
    paused(&host);
    assert_contains(&host.run("CT-1")["warnings"], "sets PORT");
    assert_eq!(project.read("starts"), "xx");
}

#[test]
fn an_entry_must_be_a_module_name() {
    let project = Project::new();
    project.registry("preload = ['python-can']");
    assert_contains(project.cli(&["check"]).expect(2).all(), "`python-can` is not");
}
