//! The fix loop: what failed, why, since when, and whether it is really fixed.

mod cases;
mod changes;
mod checkouts;
mod clocks;
mod evidence;
mod history;
mod repeats;

use crate::common::*;

pub const GOOD: &str =
    "def discount(price, percent):\n    return price * (1 - percent / 100)\n\ndef unused():\n    return 0\n";
pub const QUARTER: &str = "tests/test_it.py::test_quarter[a::b [x] -k]";
pub const TARGET: &str = "[pytest.CT-1]\npath = 'tests/test_it.py'\n";

/// A committed project whose two tests pass until `break_shop`.
pub fn shop(project: Project) -> Project {
    project.write("shop.py", GOOD);
    project.tests(
        r#"
        import shop
        def test_none(): assert shop.discount(80, 0) == 80
        @pytest.mark.parametrize("label", ["a::b [x] -k"])
        def test_quarter(label):
            expected_price = 60
            assert shop.discount(80, 25) == expected_price
        "#,
    );
    project.commit();
    project
}

pub fn break_shop(project: &Project) {
    project.write("shop.py", &GOOD.replace("/ 100", "/ 10"));
}

/// The arguments that name a run.
pub fn about(run: &Value) -> Value {
    json!({"execution_id": run["execution_id"]})
}

/// Each page of a reply that has `next_cursor`.
fn pages(host: &mut Host, tool: &str, mut arguments: Value) -> Vec<Value> {
    let mut pages = Vec::new();
    loop {
        let page = host.call(tool, arguments.clone());
        arguments["cursor"] = page["next_cursor"].clone();
        pages.push(page);
        assert!(pages.len() < 200, "the pages do not end");
        if arguments["cursor"].is_null() {
            return pages;
        }
    }
}

/// The lists under `key` in all pages, as one.
fn joined(pages: &[Value], key: &str) -> Value {
    pages.iter().flat_map(|page| list(&page[key])).cloned().collect()
}

fn fixed(run: &Value) -> Vec<&str> {
    run["fixed"].as_array().into_iter().flatten().map(text).collect()
}
