//! The results as Markdown.

use crate::scale::ResultRows;
use crate::trial::{Tool, Trial};

/// One case's trials, for each tool.
pub(crate) struct Race {
    pub(crate) title: &'static str,
    pub(crate) trials: [Vec<Result<Trial, String>>; 3],
}

impl Race {
    /// A tool's trials, fastest first, or why one of them did not count.
    fn sorted(&self, tool: usize) -> Result<Vec<Trial>, String> {
        let mut trials: Vec<Trial> = self.trials[tool].iter().cloned().collect::<Result<_, _>>()?;
        trials.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(trials)
    }

    pub(crate) fn median(&self, tool: usize) -> Option<f64> {
        self.sorted(tool).ok().map(|trials| trials[trials.len() / 2].seconds)
    }

    fn cell(&self, tool: usize) -> String {
        let trials = match self.sorted(tool) {
            Ok(trials) => trials,
            Err(why) => return why,
        };
        let Trial { seconds, cpu, peak_mib } = trials[trials.len() / 2];
        let least = trials[0].seconds;
        let most = trials[trials.len() - 1].seconds;
        format!("{seconds:.2} s ({least:.2}–{most:.2}), {cpu:.1} CPU s, {peak_mib:.0} MiB")
    }
}

fn machine() -> String {
    let field = |file: &str, name: &str| {
        let text = std::fs::read_to_string(file).unwrap();
        text.lines()
            .find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
            .unwrap_or_default()
    };
    let memory =
        field("/proc/meminfo", "MemTotal").trim_end_matches(" kB").parse::<f64>().unwrap() / f64::from(1 << 20);
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let cores = std::thread::available_parallelism().unwrap();
    let kernel = kernel.trim().split('-').next().unwrap().to_owned();
    format!("{cores} cores of {}, {memory:.0} GiB, Linux {kernel}", field("/proc/cpuinfo", "model name"))
}

pub(crate) fn render(races: &[Race], scale: &ResultRows, trials: usize) -> String {
    let mut text = format!(
        "Measured on {}. Each cell is the median of {trials} trials, with the fastest and the slowest.\n\n",
        machine()
    );
    text += &format!("| Work | haul's lead | {} |\n|---|---|---|---|---|\n", Tool::ALL.map(Tool::version).join(" | "));
    for race in races {
        let best = [1, 2].into_iter().filter_map(|peer| race.median(peer)).reduce(f64::min);
        let lead = race.median(0).zip(best).map_or("–".into(), |(haul, best)| format!("**{:.2}x**", best / haul));
        text += &format!("| {} | {lead} | {} |\n", race.title, [0, 1, 2].map(|tool| race.cell(tool)).join(" | "));
    }
    text += "\n| Other work | Time and peak memory |\n|---|---|\n";
    text + &scale.iter().map(|(title, result)| format!("| {title} | {result} |\n")).collect::<String>()
}
