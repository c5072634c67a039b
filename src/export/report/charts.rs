//! The report's three charts, as SVG on one time axis.

use std::{cmp::Reverse, collections::HashMap};

use super::html::{escape, time};
use crate::{
    model::{ByteSize, Name},
    schedule::{
        JobKind, Millis,
        trace::{Attempt, AttemptOutcome, PackageRun, Sample, Trace},
    },
};

const LABELS: f64 = 110.0;
const PLOT: f64 = 960.0;
const AXIS: f64 = 20.0;
/// Of the packages that are not on the critical path, only the longest get a row.
const PACKAGE_ROWS: usize = 24;
/// As many as `style.css` defines.
const COLOURS: usize = 8;

pub(super) struct Charts<'a> {
    trace: &'a Trace,
    end: Millis,
    /// Longest first, so that the packages which fill the picture differ in colour.
    by_length: HashMap<&'a Name, usize>,
}

impl<'a> Charts<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let mut packages: Vec<_> = trace.packages.iter().collect();
        packages.sort_by_key(|run| Reverse((run.attempts.len().min(1), run.time())));
        let by_length = packages.iter().map(|run| &run.name).zip(0..).collect();
        Self { trace, end: trace.end().max(1), by_length }
    }

    pub fn packages(&self) -> String {
        const ROW: f64 = 17.0;
        let critical = self.trace.critical_path();
        let is_critical = |run: &PackageRun| critical.iter().any(|other| other.name == run.name);
        let shown =
            |run: &&PackageRun| self.by_length[&run.name] < PACKAGE_ROWS || is_critical(run);
        let (mut body, mut y) = (String::new(), 0.0);
        for run in self.trace.packages.iter().filter(shown) {
            let (name, colour) = (run.name.as_str(), self.colour(run));
            body += &label(y + ROW / 2.0, name, if is_critical(run) { "critical" } else { "" });
            let starts = [("prepare", run.start)].into_iter();
            let starts: Vec<_> =
                starts.chain(run.phases.iter().map(|(n, at)| (&**n, *at))).collect();
            let ends = starts.iter().skip(1).map(|(_, at)| *at).chain([run.end]);
            for (&(phase, start), end) in starts.iter().zip(ends) {
                let shade = if matches!(phase, "build" | "script") { "" } else { " pale" };
                let tip = format!("{name}: {phase}, {}", time(end.saturating_sub(start)));
                body +=
                    &self.bar((start, end), (y + 2.0, ROW - 4.0), &(colour.clone() + shade), &tip);
            }
            if is_critical(run) {
                body += &self.bar((run.start, run.end), (y + 2.0, ROW - 4.0), "outline", "");
            }
            y += ROW;
        }
        self.frame("Packages over time", y, &body)
    }

    pub fn slots(&self) -> String {
        let mut attempts: Vec<_> = self.trace.attempts().collect();
        attempts.sort_by_key(|(_, attempt)| (attempt.start, attempt.end));
        let mut slots: Vec<Vec<(&PackageRun, &Attempt)>> = Vec::new();
        for (run, attempt) in attempts {
            for _ in 0..attempt.threads {
                let is_free = |slot: &&mut Vec<(_, &Attempt)>| {
                    slot.last().is_some_and(|(_, last)| {
                        last.end <= attempt.start && !std::ptr::eq(*last, attempt)
                    })
                };
                match slots.iter_mut().find(is_free) {
                    Some(slot) => slot.push((run, attempt)),
                    None => slots.push(vec![(run, attempt)]),
                }
            }
        }

        let row = (480.0 / slots.len() as f64).clamp(3.0, 20.0);
        let mut body = String::new();
        for (index, slot) in slots.iter().enumerate() {
            let y = index as f64 * row;
            if index % (14.0 / row).ceil() as usize == 0 {
                body += &label(y + row / 2.0, &format!("core {}", index + 1), "");
            }
            let mut drawn_to = f64::MIN;
            for &(run, attempt) in slot {
                let (class, remark) = match attempt.outcome {
                    AttemptOutcome::Succeeded | AttemptOutcome::Failed
                        if attempt.kind == JobKind::Probe =>
                    {
                        (self.colour(run) + " pale", ", a probe")
                    }
                    AttemptOutcome::Succeeded => (self.colour(run), ""),
                    AttemptOutcome::Failed => ("lost".into(), ", failed"),
                    AttemptOutcome::Stopped | AttemptOutcome::Killed | AttemptOutcome::GaveUp => {
                        ("lost".into(), ", killed")
                    }
                };
                // What the bar before already covers is left out, which bounds the page's size.
                if self.x(attempt.end) <= drawn_to && class != "lost" {
                    continue;
                }
                drawn_to = self.x(attempt.end).max(self.x(attempt.start) + 1.0);
                let (file, took) = (&attempt.file, time(attempt.time()));
                let tip = format!("{}: {file}\n{took}, {}{remark}", run.name, attempt.peak);
                body += &self.bar((attempt.start, attempt.end), (y, row * 0.85), &class, &tip);
            }
        }
        self.frame("Jobs on each core", slots.len() as f64 * row, &body)
    }

    pub fn memory(&self) -> String {
        const HEIGHT: f64 = 130.0;
        let budget = self.trace.capacity.memory;
        let peak = self.trace.peak();
        // A budget far above the peak would flatten the picture.
        let is_near = budget.0 / 4 <= peak.0;
        let top = if is_near { peak.max(budget).0 } else { peak.0 * 2 }.max(1) as f64 * 1.08;
        let y = |size: ByteSize| (HEIGHT * (1.0 - size.0 as f64 / top)).max(0.0);
        let area = |class: &str, size: fn(&Sample) -> ByteSize| {
            let samples = self.trace.samples.iter().take_while(|sample| sample.at <= self.end);
            let steps: String =
                samples.map(|it| format!("H{:.1}V{:.1}", self.x(it.at), y(size(it)))).collect();
            let right = LABELS + PLOT;
            format!("<path class=\"{class}\" d=\"M{LABELS} {HEIGHT}{steps}H{right}V{HEIGHT}Z\"/>\n")
        };
        let (line, caption, mark) = match is_near {
            true => {
                (format!("M{LABELS} {:.1}h{PLOT}", y(budget)), "budget", ByteSize(budget.0 / 2))
            }
            false => (String::new(), "\u{2191} budget", peak),
        };
        let body = [
            area("reserved", |sample| sample.reserved),
            area("used", |sample| sample.used),
            format!("<path class=\"budget\" d=\"{line}\"/>\n"),
            label(y(budget), &format!("{caption} {budget}"), "critical"),
            label(y(mark), &mark.to_string(), ""),
            label(HEIGHT, "0", ""),
        ];
        self.frame("Memory against the budget", HEIGHT, &body.concat())
    }

    fn colour(&self, run: &PackageRun) -> String {
        format!("c{}", self.by_length[&run.name] % COLOURS)
    }

    fn x(&self, at: Millis) -> f64 {
        LABELS + PLOT * at as f64 / self.end as f64
    }

    fn bar(
        &self,
        span: (Millis, Millis),
        (y, height): (f64, f64),
        class: &str,
        tip: &str,
    ) -> String {
        let x = self.x(span.0);
        // A hairline parts wide neighbours; narrow ones merge into a band.
        let width = match self.x(span.1) - x {
            wide @ 3.0.. => wide - 0.6,
            narrow => narrow.max(1.0),
        };
        format!(
            "<rect class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" \
             height=\"{height:.1}\"><title>{}</title></rect>\n",
            escape(tip)
        )
    }

    /// `body` in front of a time grid.
    fn frame(&self, title: &str, height: f64, body: &str) -> String {
        let round_seconds = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600];
        let step = round_seconds
            .into_iter()
            .map(|seconds| seconds * 1000)
            .find(|step| self.end / step < 10);
        let tick = |at| {
            let (x, baseline) = (self.x(at), height + AXIS - 5.0);
            format!(
                "<path class=\"grid\" d=\"M{x:.1} 0V{height:.1}\"/>\
                 <text class=\"tick\" x=\"{x:.1}\" y=\"{baseline:.1}\">{}</text>\n",
                time(at)
            )
        };
        let grid: String =
            (0..=self.end).step_by(step.unwrap_or(self.end / 8) as usize).map(tick).collect();
        let (width, height) = (LABELS + PLOT + 30.0, height + AXIS);
        format!(
            "<svg role=\"img\" aria-label=\"{title}\" viewBox=\"0 0 {width} {height:.0}\">\n\
             {grid}{body}</svg>\n"
        )
    }
}

fn label(y: f64, text: &str, class: &str) -> String {
    let x = LABELS - 8.0;
    format!("<text class=\"label {class}\" x=\"{x}\" y=\"{y:.1}\">{}</text>\n", escape(text))
}
