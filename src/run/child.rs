//! Starts one process of a run, with its own pipes.

use std::io::{self, PipeReader};
use std::process::Stdio;

use crate::process::Tree;
use crate::run_plan::Context;
use crate::run_plan::environment::Variables;

pub struct Child {
    pub process: std::process::Child,
    pub tree: Tree,
    /// All that it prints.
    pub output: PipeReader,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wiring {
    /// No input; both outputs go to the log.
    Plain,
    /// Orders on stdin and events on stdout, which our Python runner moves out of the tests' way at once.
    Channel,
}

pub fn spawn(
    context: &Context,
    sandbox: &[String],
    argv: &[String],
    variables: &Variables,
    wiring: Wiring,
) -> Result<Child, String> {
    if !context.root.is_dir() {
        return Err(format!("The project's folder is gone: {}. Restore it.", context.root.display()));
    }
    let argv = [sandbox, &context.resolve(argv)?].concat();
    let start = || {
        let (output, writer) = io::pipe()?;
        let mut command = if wiring == Wiring::Plain { context.command(&argv) } else { context.runner_command(&argv) };
        match wiring {
            Wiring::Plain => command.stdin(Stdio::null()).stdout(writer.try_clone()?),
            Wiring::Channel => command.stdin(Stdio::piped()).stdout(Stdio::piped()),
        };
        let (process, tree) = Tree::spawn(command.envs(variables).stderr(writer))?;
        io::Result::Ok(Child { process, tree, output })
    };
    start().map_err(|cause| format!("`{}` cannot be started: {cause}. Fix or reinstall it.", argv[0]))
}
