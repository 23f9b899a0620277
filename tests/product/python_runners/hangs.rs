//! A stop names the line that hangs, also in a coroutine or in a thread that the test waits for.

use super::*;

const WAITS: &str = r#"
    import asyncio, threading, concurrent.futures as futures
    def announce(): threading.Timer(0.2, Path("hanging").touch).start()
    async def notified():
        announce(); await asyncio.Event().wait()
    def poll():
        announce(); time.sleep(100)
    async def idle(): await asyncio.sleep(100)
    async def stream():
        yield await notified()
    async def nested():
        other = asyncio.ensure_future(idle())
        await asyncio.wait_for(asyncio.gather(asyncio.sleep(0), consume()), 100)
    async def consume():
        async for _ in stream(): pass
    def joined(work):
        thread = threading.Thread(target=work, daemon=True); thread.start(); thread.join()
"#;

#[test]
fn the_location_is_where_the_wait_leads() {
    let tests = [
        ("def test_it(): asyncio.run(nested())", 5, "Another task"),
        (
            "@pytest.mark.anyio\n@pytest.mark.parametrize('anyio_backend', ['asyncio'])\nasync def test_it(): await notified()",
            5,
            "test_it",
        ),
        ("def test_it(): joined(lambda: asyncio.run(notified()))", 5, "joined"),
        ("def test_it(): futures.ThreadPoolExecutor().submit(poll).result()", 7, "test_it"),
        ("def test_it(): threading.Thread(target=poll, daemon=True).start(); threading.Event().wait()", 18, "in poll"),
    ];
    for (test, line, also) in tests {
        let project = Project::with_python(if test.contains("anyio") { python() } else { plain_python() });
        project.registry(&format!("grace_seconds = 3\n{TARGET}"));
        project.tests(&format!("{}\n{test}", dedent(WAITS).trim()));
        let run = cancel_when_hanging(&project);
        assert_eq!(run["failures"][0]["location"], format!("tests/test_it.py:{line}"), "{test}");
        assert_contains(&list(&project.result(&run)["cases"])[0]["faults"][0]["traceback"], also);
    }
}
