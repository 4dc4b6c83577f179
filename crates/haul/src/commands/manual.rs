//! `haul completions` and `haul man`.

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use clap_mangen::Man;

use crate::exit::ExitStatus;
use crate::flags::Cli;

pub(crate) fn completions(shell: clap_complete::Shell) -> Result<ExitStatus> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "haul", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitStatus::Done)
}

/// One page, with a section for each command.
pub(crate) fn man() -> Result<ExitStatus> {
    let mut haul = Cli::command().disable_help_subcommand(true);
    haul.build();
    let page = Man::new(haul.clone());
    let mut output = std::io::stdout().lock();
    page.render_title(&mut output)?;
    page.render_name_section(&mut output)?;
    page.render_synopsis_section(&mut output)?;
    writeln!(output, ".SH DESCRIPTION\n{}", verbatim(haul.get_after_help()))?;
    for command in haul.get_subcommands() {
        let part = Man::new(command.clone().after_help(None));
        let mut text = Vec::new();
        part.render_synopsis_section(&mut text)?;
        part.render_options_section(&mut text)?;
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        writeln!(output, ".SH \"HAUL {}\"\n{about}.", command.get_name().to_uppercase())?;
        writeln!(
            output,
            "{}.PP\n{}",
            String::from_utf8_lossy(&text).replace("\n.SH ", "\n.SS "),
            verbatim(command.get_after_help())
        )?;
    }
    Ok(ExitStatus::Done)
}

fn verbatim(text: Option<&clap::builder::StyledStr>) -> String {
    let text = text.map(ToString::to_string).unwrap_or_default().replace('-', r"\-").replace('\'', r"\(aq");
    format!(".nf\n{text}\n.fi")
}
