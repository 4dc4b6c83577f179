//! The results as a bar chart in SVG.

use crate::table::Race;

const TOOLS: [(&str, &str); 3] = [("haul", "#0b7a5a"), ("curl", "#8a94a3"), ("aria2", "#c9a26b")];
const LEFT: usize = 300;
const LONGEST_BAR: f64 = 400.0;
const ROW: usize = 46;
const TOP: usize = 52;

pub(crate) fn render(races: &[Race]) -> String {
    let height = TOP + ROW * races.len();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='780' height='{height}' font-family='sans-serif' font-size='13' fill='#1f2328'>\n\
         <rect width='100%' height='100%' rx='6' fill='#fff'/>\n\
         <text x='16' y='28' font-weight='bold'>Median time, shorter is better</text>\n"
    );
    for (index, (name, colour)) in TOOLS.iter().enumerate() {
        let x = LEFT + 80 * index;
        svg += &format!(
            "<rect x='{x}' y='18' width='11' height='11' fill='{colour}'/><text x='{}' y='28'>{name}</text>\n",
            x + 16
        );
    }
    for (race, top) in races.iter().zip((TOP..).step_by(ROW)) {
        svg += &format!("<text x='{}' y='{}' text-anchor='end'>{}</text>\n", LEFT - 10, top + 22, race.title);
        // Each case has its own scale, so that its slowest tool fills the width.
        let slowest = (0..3).filter_map(|tool| race.median(tool)).fold(0.0, f64::max);
        for (tool, (_, colour)) in TOOLS.iter().enumerate() {
            let y = top + 12 * tool;
            let seconds = race.median(tool);
            let width = seconds.map_or(1.0, |seconds| seconds / slowest * LONGEST_BAR);
            let label = seconds.map_or("did not finish".into(), |seconds| format!("{seconds:.2} s"));
            svg += &format!("<rect x='{LEFT}' y='{y}' width='{width:.0}' height='10' fill='{colour}'/>");
            svg += &format!("<text x='{:.0}' y='{}' font-size='11'>{label}</text>\n", LEFT as f64 + width + 5.0, y + 9);
        }
    }
    svg + "</svg>\n"
}
