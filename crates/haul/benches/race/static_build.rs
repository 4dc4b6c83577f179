//! The static build of a release beside the usual one, in the races that are bound by the CPU.

use crate::cases;
use crate::scale::{ResultRows, ScaleCase};
use crate::trial::{self, HAUL, Tool, median};

pub(crate) const ALL: &[ScaleCase] = &[("static", against_the_usual_build)];

const RACES: [&str; 6] = ["small", "small-tls", "small-http2", "small-checked", "big", "big-checked"];
/// More than in the other races, since the difference to be measured is smaller than that between two trials.
const TRIALS: usize = 15;

fn against_the_usual_build() -> ResultRows {
    let static_build = std::env::var("HAUL_STATIC").expect("HAUL_STATIC names the static binary");
    let mut ratios = Vec::new();
    for (_, title, prepare) in cases::ALL.iter().filter(|case| RACES.contains(&case.0)) {
        let work = prepare();
        let (list, script) = trial::list_and_command(Tool::Haul, &work);
        let scripts = [HAUL, &static_build].map(|program| script.replace("$0", program));
        let mut trials = [Vec::new(), Vec::new()];
        for index in trial::turns(scripts.len(), TRIALS) {
            trials[index].push(trial::run_script(&list, &scripts[index], &work).unwrap());
        }
        let [usual, linked_statically] = trials.map(median);
        ratios.push(format!("{title}: {:.2}", linked_statically.seconds / usual.seconds));
    }
    vec![("The static build's time over the usual one's", ratios.join("; "))]
}
