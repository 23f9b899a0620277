//! Probes what this machine really has. The probes run side by side, each with a short limit.

use std::io;
use std::process::Command;
use std::thread;
use std::time::Duration;

use super::{Call, Service, lab};
use crate::api::envs::{
    EnvsArgs, EnvsReply, Gates, MkdocsProbe, OllamaProbe, OllamaServer, PandocProbe, ProgramProbe, PythonProbe,
    PythonVersions, ReferenceDocx,
};
use crate::api::lab::StationsReply;
use crate::equipment::{self, State};
use crate::gate::Openings;
use crate::record::Mode;
use crate::refusal::Result;
use crate::registry::Registry;
use crate::registry::format::PythonRunner;
use crate::run::live;
use crate::run_plan::{Context, interpreter};
use crate::triage::ollama::Ollama;
use crate::{host, process, text};

const PROBE_LIMIT: Duration = Duration::from_secs(5);
/// Reads package metadata only, which is far quicker than importing.
const PYTHON_PROBE: &str = "\
import importlib.metadata as m, json, platform
def version(name):
    try: return m.version(name)
    except m.PackageNotFoundError: return None
print(json.dumps({'version': platform.python_version(), **{n: version(n) for n in ('pytest', 'coverage', 'mkdocs')}}))";

/// What a probe found, and what is wrong with it.
type Finding<T> = (T, Vec<String>);

pub fn get_test_envs(service: &Service, _call: &Call, args: EnvsArgs) -> Result<EnvsReply> {
    let registry = service.registry()?;
    let store = registry.store();
    let (python, pandoc, mkdocs, ollama) = thread::scope(|scope| {
        let python = scope.spawn(|| python(&registry));
        let pandoc = scope.spawn(|| pandoc(&registry));
        let mkdocs = scope.spawn(|| mkdocs(&registry));
        let ollama = ollama(&registry);
        (
            python.join().unwrap_or_default(),
            pandoc.join().unwrap_or_default(),
            mkdocs.join().unwrap_or_default(),
            ollama,
        )
    });
    let equipment = equipment::states(Some(&registry));
    let unsafe_ones = equipment.iter().filter(|one| one.state == State::Unsafe).map(|one| {
        format!(
            "{name} is not known to be safe. The next HIL run tries its safe_state first. Or make it safe by hand \
             and run `test-envs equipment clear {name}`.",
            name = one.name
        )
    });
    let (lab, lab_problems) = match registry.file.lab.is_some() || args.station.is_some() {
        true => match lab::stations(&registry, args.station.as_deref()) {
            Ok(stations) => (Some(stations), Vec::new()),
            Err(refusal) if args.station.is_some() => return Err(refusal),
            Err(refusal) => (Some(StationsReply::default()), vec![refusal.message]),
        },
        false => Finding::default(),
    };
    let problems: Vec<_> = [
        python.1,
        pandoc.1,
        mkdocs.1,
        ollama.1,
        unsafe_ones.collect(),
        live::recover_unless_busy(&store),
        lab_problems,
    ]
    .concat();
    let openings = Openings::of(&registry.path);
    let gates = Gates {
        pytest_hil_allow: openings.is_open_for_any(Some(&registry)),
        hil_needs_grant: openings.needs_grants(),
        mkdoc_update: host::mkdocs_allowed(),
    };
    Ok(EnvsReply {
        station: host::station_name(),
        project: registry.project_name(),
        registry: registry.path,
        version: env!("CARGO_PKG_VERSION"),
        os: host::os(),
        python: python.0,
        pandoc: pandoc.0,
        mkdocs: mkdocs.0,
        ollama: ollama.0,
        gates,
        equipment,
        live_runs: [crate::campaign::driven_ids(&store), live::ids(&store)].concat(),
        problems,
        lab,
    })
}

fn python(registry: &Registry) -> Finding<PythonProbe> {
    let context = Context::new(registry, None, Mode::Mock);
    let on_default =
        || registry.targets().filter(|target| target.table.python.is_none() && target.table.path.is_some());
    let is_needed = on_default().next().is_some() || registry.targets().next().is_none();
    let path = match &context.python {
        Ok(path) => path,
        Err(missing) => return (PythonProbe::default(), is_needed.then(|| missing.clone()).into_iter().collect()),
    };
    let (store, argv) = (registry.store(), [&path.to_string_lossy(), "-c", PYTHON_PROBE].map(String::from));
    let shown = store.relative(path);
    // Away from the root, so that no module of the project's is imported in place of Python's own.
    let elsewhere = path.parent().unwrap_or(path);
    let found = ask(Ok(context.command(&argv)), |command| command.current_dir(elsewhere))
        .and_then(|said| Ok(serde_json::from_str::<PythonVersions>(said.lines().last().unwrap_or_default())?));
    let found = match found {
        Ok(found) => found,
        Err(cause) => {
            let problem = format!(
                "{shown} does not work ({cause}). It must be Python 3.9 or later; `test-envs setup` makes a virtualenv."
            );
            return (PythonProbe { path: Some(shown), ..PythonProbe::default() }, vec![problem]);
        }
    };
    let virtualenv = interpreter::virtualenv_of(path).map(|(folder, _)| store.relative(folder));
    let lacks_pytest =
        found.pytest.is_none() && on_default().any(|target| target.table.runner != Some(PythonRunner::Unittest));
    let problem = lacks_pytest.then(|| format!("pytest is not installed for {shown}. Run `test-envs setup`."));
    let found = PythonProbe { versions: Some(found), available: true, path: Some(shown), virtualenv: Some(virtualenv) };
    (found, Vec::from_iter(problem))
}

fn pandoc(registry: &Registry) -> Finding<PandocProbe> {
    let store = registry.store();
    let reference = store.reference_docx();
    let (program, mut problems) =
        version_of(process::tool("pandoc"), "DOCX reports need Pandoc: install it from pandoc.org");
    let reference_docx = ReferenceDocx { path: store.relative(&reference), exists: reference.is_file() };
    if store.settings.reference_docx.is_some() && !reference_docx.exists {
        problems.push(format!("{} does not exist. Create it, or remove `reference_docx`.", reference_docx.path));
    }
    (PandocProbe { program, reference_docx }, problems)
}

fn mkdocs(registry: &Registry) -> Finding<MkdocsProbe> {
    let context = Context::new(registry, None, Mode::Mock);
    let command = context.resolve(&["mkdocs".into()]).map(|argv| context.command(&argv));
    let command = command.map_err(|_| io::Error::other("mkdocs is not on PATH"));
    let (program, problems) = version_of(command, "Building the published pages needs MkDocs: pip install mkdocs");
    let found = MkdocsProbe { program, docs_dir: registry.file.reports.docs_dir.clone() };
    (found, if host::mkdocs_allowed() { problems } else { Vec::new() })
}

fn ollama(registry: &Registry) -> Finding<OllamaProbe> {
    let Some(settings) = &registry.file.ollama else {
        return Finding::default();
    };
    let ollama = Ollama::of(settings);
    let url = ollama.as_ref().ok().map(Ollama::origin);
    let trouble = ollama.and_then(|ollama| ollama.check(PROBE_LIMIT)).err();
    let server = Some(OllamaServer { url, model: settings.model.clone() });
    (
        OllamaProbe { configured: true, available: trouble.is_none(), server },
        trouble.iter().map(ToString::to_string).collect(),
    )
}

fn version_of(command: io::Result<Command>, advice: &str) -> Finding<ProgramProbe> {
    match ask(command, |command| command.arg("--version")) {
        Ok(said) => {
            let version = said.split_whitespace().find(|word| word.starts_with(|first: char| first.is_ascii_digit()));
            (ProgramProbe { available: true, version: Some(version.map(String::from)) }, Vec::new())
        }
        Err(cause) => (ProgramProbe::default(), vec![format!("{advice} ({cause}).")]),
    }
}

fn ask(command: io::Result<Command>, adjust: impl FnOnce(&mut Command) -> &mut Command) -> io::Result<String> {
    Ok(text::printable(&process::capture(adjust(&mut command?), &[], PROBE_LIMIT)?.success()?))
}
