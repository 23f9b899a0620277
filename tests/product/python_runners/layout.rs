//! The import order of the Python package.

use crate::common::*;

/// Prints each import that points upwards or sideways, and a cycle if there is one. Imports for types count too.
const CHECK: &str = r#"
    import ast, graphlib, importlib.util, pathlib, sys

    LAYERS = ["__main__", "start", "runners.pytest runners.unittest", "runners", "plugin standby",
              "ct_result gate params", "channel", "base"]
    rank = {part: number for number, line in enumerate(LAYERS) for part in line.split()}
    root = pathlib.Path(sys.argv[1])
    files = {".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): file
             for file in root.rglob("*.py") if file != root / "__init__.py"}

    def part(module):
        return max((name for name in rank if f"{module}.".startswith(f"{name}.")), key=len)

    def imports(file):
        package = ".".join(["top", *file.relative_to(root).parts[:-1]])
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    whole = f"{base}.{alias.name}".removeprefix("top.")
                    yield whole if whole in files else base.removeprefix("top.")
            elif isinstance(node, (ast.Import, ast.ImportFrom)) and "pytest_test_envs" in ast.unparse(node):
                print(f"{file.name} must import relatively")

    graph = {module: set(imports(file)) for module, file in files.items()}
    for module, others in sorted(graph.items()):
        for other in sorted(others):
            if part(module) != part(other) and rank[part(other)] <= rank[part(module)]:
                print(f"{module} must not import {other}")
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        print("a cycle:", *sorted(set(error.args[1])))
"#;

#[test]
fn python_imports_point_down_and_form_no_cycle() {
    let project = Project::new();
    project.copy(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("python/pytest_test_envs"), "package");
    let check = || Output::of(project.program(plain_python()).args(["-c", &dedent(CHECK), "package"])).expect(0).stdout;
    assert_eq!(check(), "");

    project.write("package/base/one.py", "from . import two\nfrom ..gate import is_open");
    project.write("package/base/two.py", "def later():\n    from .one import is_open");
    assert_eq!(check().lines().collect::<Vec<_>>(), ["base.one must not import gate", "a cycle: base.one base.two"]);
}
