//! `coxa doctor`: what will work, what will not, and how to fix it.

mod driver;
mod gpus;
mod hsa;
mod program;

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::process::ExitCode;

use anyhow::Result;
use coxa_core::machine::Machine;
use serde::Serialize;

use crate::finding::{Finding, Verdict};
use crate::output::{self, Format};
use crate::{selftest, simulation};

#[derive(Serialize)]
struct Section {
    title: String,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Report {
    version: &'static str,
    simulated: bool,
    problems: usize,
    sections: Vec<Section>,
}

/// Whether the doctor also runs the self-test.
#[derive(Clone, Copy, PartialEq)]
pub enum SelfTest {
    Run,
    Skip,
}

/// Fails if it finds a problem.
pub fn run(program: Option<&OsStr>, self_test: SelfTest, format: Format) -> Result<ExitCode> {
    let version = env!("CARGO_PKG_VERSION");
    let simulated = simulation::is_inside();
    let mut report = Report {
        version,
        simulated,
        problems: 0,
        sections: Vec::new(),
    };
    let machine = Machine::discover();
    report.add("System", driver::examine(machine.as_ref())?);
    let driver_works = report.problems == 0;
    let devices = machine.as_ref().map_or(&[][..], |machine| &machine.devices);
    if let Ok(machine) = &machine {
        for (index, device) in devices.iter().enumerate() {
            report.add(
                format!("GPU {index}: {}", device.name()),
                gpus::examine(machine, index),
            );
        }
    }
    if let Some(word) = program {
        report.add(
            format!("Program {}", word.display()),
            program::examine(word, devices)?,
        );
    }
    if self_test == SelfTest::Run && driver_works {
        for index in 0..devices.len() {
            report.add(format!("Self-test of GPU {index}"), selftest::run(index)?);
        }
    } else if self_test == SelfTest::Run {
        let not_run = Finding::note("Not run, because no GPU can be used.");
        report.add(
            "Self-test",
            vec![not_run.fix("To see it on the simulator, add --sim rx6800xt.")],
        );
    }
    output::show(&report, format)?;
    Ok(if report.problems == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

impl Report {
    fn add(&mut self, title: impl Into<String>, findings: Vec<Finding>) {
        self.problems += findings
            .iter()
            .filter(|finding| finding.verdict == Verdict::Problem)
            .count();
        self.sections.push(Section {
            title: title.into(),
            findings,
        });
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const INDENT: &str = "\n           ";
        writeln!(
            f,
            "Coxa {}{}",
            self.version,
            if self.simulated {
                ", on a simulated machine"
            } else {
                ""
            }
        )?;
        for Section { title, findings } in &self.sections {
            writeln!(f, "\n{title}")?;
            for Finding { verdict, text, fix } in findings {
                let label = match verdict {
                    Verdict::Ok => "ok",
                    Verdict::Note => "note",
                    Verdict::Problem => "PROBLEM",
                };
                let fix = fix
                    .as_ref()
                    .map(|fix| format!("{INDENT}-> {fix}"))
                    .unwrap_or_default();
                writeln!(f, "  {label:<9}{}{fix}", text.replace('\n', INDENT))?;
            }
        }
        match self.problems {
            0 => writeln!(f, "\nNo problems found."),
            1 => writeln!(f, "\n1 problem found."),
            count => writeln!(f, "\n{count} problems found."),
        }
    }
}
