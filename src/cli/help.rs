//! The top-level `--help`, with the commands grouped by task. clap itself has one heading for all of them.

use std::fmt::Write;

use clap::Command;
use clap::builder::StyledStr;

/// A new command needs its name here.
const GROUPS: &[(&str, &[&str])] = &[
    ("Set up a project", &["init", "setup", "check", "envs"]),
    ("Run tests", &["list", "run", "plan", "rerun", "answer", "cancel"]),
    ("Look at results", &["show", "log", "history", "note", "approve"]),
    ("Find out why a test fails", &["diagnose", "cause", "verify", "flaky", "diff", "coverage"]),
    ("Write reports and keep results", &["report", "publish", "templates", "reference-docx", "import", "prune"]),
    ("Share equipment and stations", &["allow", "activity", "equipment", "lab", "station"]),
    ("Connect other tools", &["serve", "schema", "completions"]),
];

pub fn grouped(command: Command) -> Command {
    let (heading, literal) = (command.get_styles().get_header(), command.get_styles().get_literal());
    let width = command.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or_default();
    let mut template = StyledStr::from("{about}\n\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        let _ = writeln!(template, "\n{heading}{title}:{heading:#}");
        for listed in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let (name, about) = (listed.get_name(), listed.get_about().cloned().unwrap_or_default());
            let _ = writeln!(template, "  {literal}{name:width$}{literal:#}  {about}");
        }
    }
    let _ = write!(template, "\n{heading}Options:{heading:#}\n{{options}}\n\n");
    template.push_str("`test-envs help COMMAND` explains one command.{after-help}");
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_is_in_one_group() {
        let cli = crate::cli::Cli::command();
        let mut commands: Vec<_> =
            cli.get_subcommands().filter(|one| !one.is_hide_set()).map(Command::get_name).collect();
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(commands, grouped, "GROUPS in src/cli/help.rs must name each command once");
    }
}
