//! Events as they come: a live display on a terminal, and plain lines elsewhere.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::{diagnostics, table::duration};
use crate::model::{ByteSize, Event, Name, PackageOutcome};

/// How often plain output says how far a long step is.
const PLAIN_INTERVAL: Duration = Duration::from_secs(30);

pub struct Progress {
    /// `None` where stderr is no terminal.
    live: Option<MultiProgress>,
    summary: Option<ProgressBar>,
    downloads: BTreeMap<String, ProgressBar>,
    packages: BTreeMap<Name, ActivePackage>,
    finished: usize,
    planned: usize,
    load: String,
}

struct ActivePackage {
    phase: String,
    last_said: Instant,
    bar: ProgressBar,
}

/// A build goes on even if no one reads its progress.
pub fn to_stderr(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

impl Progress {
    pub fn new() -> Self {
        let is_live = io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self {
            live: is_live.then(MultiProgress::new).filter(|live| !live.is_hidden()),
            summary: None,
            downloads: BTreeMap::new(),
            packages: BTreeMap::new(),
            finished: 0,
            planned: 0,
            load: String::new(),
        }
    }

    fn line(&self, text: &str) {
        match &self.live {
            Some(live) => live.suspend(|| to_stderr(text)),
            None => to_stderr(text),
        }
    }

    fn bar(&self, template: &str, name: &str) -> ProgressBar {
        let Some(live) = &self.live else { return ProgressBar::hidden() };
        let style =
            ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_spinner());
        let bar = ProgressBar::no_length().with_style(style).with_prefix(name.to_owned());
        let bar = live.insert_from_back(usize::from(self.summary.is_some()), bar);
        bar.enable_steady_tick(Duration::from_millis(200));
        bar
    }

    pub fn show(&mut self, event: Event) {
        match event {
            Event::Note(text) => self.line(&text),
            Event::Diagnostic(problem) => self.line(&diagnostics::render(&problem)),
            Event::Planned { packages } => {
                self.end();
                (self.finished, self.planned) = (0, packages);
                self.summary = Some(self.bar("{elapsed:>4} {wide_msg}", ""));
            }
            Event::Transferring { file, done, total } => self.transferring(file, done, total),
            Event::Transferred { file, size } => {
                self.downloads.remove(&file).inspect(|bar| bar.finish_and_clear());
                if let Some(size) = size.filter(|_| self.live.is_none()) {
                    self.line(&format!("transferred {file} ({size})"));
                }
            }
            Event::Phase { package, phase } => {
                if self.live.is_none() {
                    to_stderr(&format!("{package}: {phase}"));
                }
                self.phase(package, phase);
            }
            // Every package has this phase, so plain output spends no line on it.
            Event::Auditing { package } => self.phase(package, "audit".into()),
            Event::Steps { package, done, total } => {
                let Some(running) = self.packages.get_mut(&package) else { return };
                running.bar.set_message(format!("{} {done}/{total}", running.phase));
                if self.live.is_none() && running.last_said.elapsed() > PLAIN_INTERVAL {
                    running.last_said = Instant::now();
                    to_stderr(&format!("{package}: {} {done}/{total}{}", running.phase, self.load));
                }
            }
            Event::Load { cores, memory, time_left } => {
                let left = time_left
                    .map_or(String::new(), |left| format!(", about {} left", duration(left)));
                self.load =
                    format!(", {}/{} cores, {} of {}{left}", cores.0, cores.1, memory.0, memory.1);
            }
            Event::Finished { package, version, outcome, elapsed } => {
                self.packages.remove(&package).inspect(|running| running.bar.finish_and_clear());
                self.finished += 1;
                let time = match outcome {
                    PackageOutcome::Built | PackageOutcome::Downloaded => {
                        format!(" in {}", duration(elapsed))
                    }
                    _ => String::new(),
                };
                self.line(&format!(
                    "[{}/{}] {outcome} {package} {version}{time}",
                    self.finished,
                    self.planned.max(self.finished)
                ));
            }
        }
        if let Some(summary) = self.summary.as_ref().filter(|_| self.live.is_some()) {
            summary
                .set_message(format!("{}/{} packages{}", self.finished, self.planned, self.load));
        }
    }

    fn transferring(&mut self, file: String, done: u64, total: Option<u64>) {
        if self.live.is_none() {
            return;
        }
        if !self.downloads.contains_key(&file) {
            self.downloads
                .insert(file.clone(), self.bar("{elapsed:>4} {prefix} {wide_msg}", &file));
        }
        let of_total = total.map_or(String::new(), |total| format!(" of {}", ByteSize(total)));
        self.downloads[&file].set_message(format!("{}{of_total}", ByteSize(done)));
    }

    fn phase(&mut self, package: Name, phase: String) {
        let bar = match self.packages.remove(&package) {
            Some(running) => running.bar,
            None => self.bar("{elapsed:>4} {prefix:.bold} {wide_msg}", package.as_str()),
        };
        bar.set_message(phase.clone());
        self.packages.insert(package, ActivePackage { phase, last_said: Instant::now(), bar });
    }

    pub fn end(&mut self) {
        let packages = std::mem::take(&mut self.packages).into_values().map(|running| running.bar);
        let downloads = std::mem::take(&mut self.downloads).into_values();
        packages.chain(downloads).chain(self.summary.take()).for_each(|bar| bar.finish_and_clear());
    }
}
