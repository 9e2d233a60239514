//! Groups the findings of a run by their place, prints the first of each, and sums them up.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};

use anyhow::{Context, Result};
use gpu_sim_hub::finding::{Finding, Kind, Operation, Thread};
use serde::Serialize;

use super::options::CheckArgs;
use super::text::{self, counted};
use crate::output;

const JSON_VERSION: u32 = 1;
const JSON_BEGINNING: &str = "{\n  \"coxa_check\"";

/// What findings have in common if they are one report: their kind, their kernel, and what each of
/// their threads did where. A leak has no thread, and its place is that of its allocation.
type Place = (Kind, Option<String>, Vec<(Option<Operation>, String)>);

/// The reports of one run.
pub struct Reports {
    options: CheckArgs,
    json: Option<File>,
    /// The index in `shown` of each place, unless it came after the limit.
    places: HashMap<Place, Option<usize>>,
    shown: Vec<Finding>,
    has_explained_lines: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    coxa_check: u32,
    launches: u64,
    reports: &'a [Finding],
    reports_left_out: usize,
}

impl Reports {
    pub fn new(options: &CheckArgs) -> Result<Self> {
        let create = |path| output::create("--check-json", path, JSON_BEGINNING);
        Ok(Self {
            options: options.clone(),
            json: options.check_json.as_deref().map(create).transpose()?,
            places: HashMap::new(),
            shown: Vec::new(),
            has_explained_lines: false,
        })
    }

    /// Prints a finding at once if its place is new, because the program may never end.
    pub fn add(&mut self, finding: Finding) {
        if self.options.ignores(&finding) {
            return;
        }
        let place = place_of(&finding);
        match self.places.get(&place) {
            Some(&Some(index)) => {
                let first = &mut self.shown[index];
                first.count += finding.count;
                first.leaked_bytes = first
                    .leaked_bytes
                    .zip(finding.leaked_bytes)
                    .map(|(first, more)| first + more);
            }
            Some(None) => {}
            None if self.shown.len() >= self.options.limit() => {
                self.places.insert(place, None);
            }
            None => {
                self.print(&finding);
                self.places.insert(place, Some(self.shown.len()));
                self.shown.push(finding);
            }
        }
    }

    fn print(&mut self, finding: &Finding) {
        let mut report = text::report(finding);
        if !has_lines(finding) && !std::mem::replace(&mut self.has_explained_lines, true) {
            report += "  For files and lines, build the program with -g.\n";
        }
        // One write keeps the program's own output from coming between the lines.
        io::stderr().write_all(report.as_bytes()).ok();
    }

    /// Sums up a run that has checked so many launches, and returns whether it has found a bug.
    pub fn finish(&mut self, launches: u64) -> Result<bool> {
        if !self.options.is_on() {
            return Ok(false);
        }
        let left_out = self.places.len() - self.shown.len();
        io::stderr()
            .write_all(self.summary(launches, left_out).as_bytes())
            .ok();
        if let Some(file) = &mut self.json {
            let json = serde_json::to_string_pretty(&Json {
                coxa_check: JSON_VERSION,
                launches,
                reports: &self.shown,
                reports_left_out: left_out,
            })?;
            writeln!(file, "{json}").context("cannot write the reports")?;
        }
        Ok(!self.places.is_empty())
    }

    fn summary(&self, launches: u64, left_out: usize) -> String {
        if self.places.is_empty() && launches == 0 {
            return "coxa: check: nothing was checked, because no kernel ran on Coxa's library\n"
                .into();
        }
        let mut summary = format!(
            "coxa: check: {} in {}\n",
            counted(self.places.len() as u64, "report", "reports"),
            counted(launches, "kernel launch", "kernel launches")
        );
        summary.extend(self.shown.iter().map(text::summary_line));
        if left_out != 0 {
            summary += &format!("  {left_out} not shown; --check-limit N shows more\n");
        }
        summary
    }
}

fn has_lines(finding: &Finding) -> bool {
    finding
        .stacks()
        .all(|stack| stack.iter().any(|frame| frame.file.is_some()))
}

/// A compiler makes many instructions of one line, so lines are compared where there are any.
fn place_of(finding: &Finding) -> Place {
    let operation = |thread: &Thread| Some(thread.access?.operation);
    let operations = [&finding.thread, &finding.other_thread].map(|by| operation(by.as_ref()?));
    let lines = finding
        .stacks()
        .map(|stack| stack.iter().map(text::place).collect());
    let mut sides: Vec<(_, String)> = operations.into_iter().zip(lines).collect();
    // Which of two stores is seen first is chance.
    sides.sort_by(|first, second| first.1.cmp(&second.1));
    // With lines, the instances of a template are one place.
    let kernel = finding.kernel.clone().filter(|_| !has_lines(finding));
    (finding.kind, kernel, sides)
}
