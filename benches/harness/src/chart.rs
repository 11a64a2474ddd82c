//! The results as SVG: a panel for each workload, with a bar for each client's best variant.

use svg::Document;
use svg::node::element::{Group, Rectangle, Text};

use crate::results::{Entry, Heat, Results};

const COLUMNS: usize = 3;
const MARGIN: f64 = 24.0;
const TITLE_HEIGHT: f64 = 56.0;
const PANEL_WIDTH: f64 = 440.0;
const PANEL_HEAD_HEIGHT: f64 = 46.0;
const ROW_HEIGHT: f64 = 19.0;
const BAR_HEIGHT: f64 = 13.0;
const BARS_LEFT: f64 = 104.0;
const LONGEST_BAR: f64 = 240.0;
/// A generous mean, by which a line is cut before it reaches the next panel.
const CHAR_WIDTH: f64 = 6.2;

const INK: &str = "#1f2328";
const FAINT_INK: &str = "#59636e";
const LOSS_INK: &str = "#b42318";

pub(crate) fn of_results(results: &Results) -> String {
    let width = MARGIN + PANEL_WIDTH * results.heats.len().clamp(2, COLUMNS) as f64;
    let title = "Kafka clients, each in its best variant. Shorter is better, except in throughput.";
    let setting = format!("{}; {}", results.machine, results.cluster);
    let mut content = Group::new()
        .set("transform", format!("translate({MARGIN} {MARGIN})"))
        .add(text(title, width, 0.0, 14.0).set("font-size", 17))
        .add(text(&setting, width - MARGIN, 0.0, 34.0).set("fill", FAINT_INK));
    let mut top = TITLE_HEIGHT;
    for row in results.heats.chunks(COLUMNS) {
        for (column, heat) in row.iter().enumerate() {
            let left = column as f64 * PANEL_WIDTH;
            content = content.add(panel(heat).set("transform", format!("translate({left} {top})")));
        }
        let bars = row
            .iter()
            .map(|heat| heat.best_of_each_client().len())
            .max();
        top += PANEL_HEAD_HEIGHT + bars.unwrap_or(0) as f64 * ROW_HEIGHT + MARGIN;
    }

    let height = top + MARGIN;
    Document::new()
        .set("viewBox", (0.0, 0.0, width, height))
        .set("width", width)
        .set("height", height)
        .set("font-family", "Helvetica, Arial, sans-serif")
        .set("font-size", 12)
        .set("fill", INK)
        .add(rectangle(0.0, 0.0, width, height, "#ffffff"))
        .add(content)
        .to_string()
}

fn panel(heat: &Heat) -> Group {
    let room = PANEL_WIDTH - MARGIN;
    let title = format!("{}: {}", heat.name, heat.figure.label());
    let mut panel = Group::new()
        .add(text(&title, room, 0.0, 14.0).set("font-weight", "bold"))
        .add(text(&heat.description, room, 0.0, 31.0).set("fill", FAINT_INK));
    if let Some(lead) = heat.compare(heat.figure).map(|it| it.lead()) {
        let (verdict, ink) = if lead < 1.0 {
            ("loses", LOSS_INK)
        } else {
            ("leads", INK)
        };
        let verdict = text(
            &format!("ottla {verdict}: {lead:.2}x"),
            room,
            room - 12.0,
            14.0,
        );
        panel = panel.add(verdict.set("text-anchor", "end").set("fill", ink));
    }

    let entries = heat.best_of_each_client();
    let values = entries.iter().filter_map(|entry| entry.get(heat.figure));
    let largest = values.fold(f64::MIN_POSITIVE, f64::max);
    for (index, entry) in entries.into_iter().enumerate() {
        let top = PANEL_HEAD_HEIGHT + index as f64 * ROW_HEIGHT;
        let baseline = top + BAR_HEIGHT - 2.0;
        let name = text(&entry.client, room, BARS_LEFT - 8.0, baseline);
        panel = panel.add(name.set("text-anchor", "end"));
        let Some(value) = entry.get(heat.figure) else {
            let problem = entry.problem().unwrap_or_default();
            let problem = text(&problem, room - BARS_LEFT, BARS_LEFT, baseline);
            panel = panel.add(problem.set("fill", FAINT_INK));
            continue;
        };
        let length = (LONGEST_BAR * value / largest).max(1.0).round();
        let label = heat.figure.with_unit(value);
        panel = panel
            .add(rectangle(BARS_LEFT, top, length, BAR_HEIGHT, colour(entry)))
            .add(text(&label, room, BARS_LEFT + length + 6.0, baseline));
    }
    panel
}

fn colour(entry: &Entry) -> &'static str {
    match entry.client.as_str() {
        "ottla" => "#0b62d6",
        "ottla-inline" => "#8ab8f2",
        "floor" => "#d8dde3",
        _ => "#8b949e",
    }
}

/// `Text` escapes markup. What XML cannot hold at all becomes a space.
fn text(content: &str, room: f64, x: f64, y: f64) -> Text {
    let is_forbidden =
        |letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}');
    let mut content = content.replace(is_forbidden, " ");
    if let Some((end, _)) = content.char_indices().nth((room / CHAR_WIDTH) as usize) {
        content.replace_range(end.., "…");
    }
    Text::new(content).set("x", x).set("y", y)
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, fill: &str) -> Rectangle {
    let placed = Rectangle::new().set("x", x).set("y", y).set("fill", fill);
    placed.set("width", width).set("height", height)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::tests::example;

    #[test]
    fn a_users_text_stays_text() {
        let chart = of_results(&example());
        let chart = roxmltree::Document::parse(&chart).unwrap();
        assert!(!chart.descendants().any(|node| node.has_tag_name("script")));
        let mut texts = chart.descendants().filter_map(|node| node.text());
        assert!(texts.any(|text| text.trim() == "a|b <script>&\"*x*  c"));
    }
}
