//! The results as Markdown.

use comfy_table::presets::ASCII_MARKDOWN;
use comfy_table::{Row, Table};

use crate::results::{Comparison, Entry, Heat, Metric, Results};
use crate::workload::Workload;

pub(crate) fn of_workloads(workloads: &[Workload]) -> String {
    let row = |it: &Workload| {
        [
            it.name.clone(),
            it.figure.label().into(),
            escape(&it.describe()),
        ]
    };
    table(
        ["Workload", "Ranked by", "What it is"],
        workloads.iter().map(row),
    )
}

pub(crate) fn of_results(results: &Results) -> String {
    let facts = [
        format!("- Machine: {}", escape(&results.machine)),
        format!("- Cluster: {}", escape(&results.cluster)),
        format!("- Options: {}", escape(&results.arguments.join(" "))),
        format!(
            "- Each figure is the median of {} round(s).",
            results.rounds
        ),
    ];
    let mut parts = vec!["# Benchmark results".to_owned(), facts.join("\n")];
    for heat in &results.heats {
        parts.extend([
            format!("## {}", heat.name),
            escape(&heat.description),
            details(heat),
        ]);
    }
    parts.extend(["## Summary".to_owned(), summary(results)]);
    parts.extend(sizes(results));
    parts.extend(["## Where ottla loses".to_owned(), losses(results)]);
    parts.join("\n\n")
}

fn details(heat: &Heat) -> String {
    let metrics = heat.metrics();
    let labels = metrics.iter().map(|metric| metric.label());
    let header: Vec<_> = ["Client"]
        .into_iter()
        .chain(labels)
        .chain(["Note"])
        .collect();
    let row = |entry: &Entry| {
        let mut row = vec![entry.variant.clone()];
        for &metric in &metrics {
            let value = entry.get(metric);
            row.push(value.map(|it| metric.with_unit(it)).unwrap_or_default());
        }
        row.push(escape(&entry.problem().unwrap_or_default()));
        row
    };
    table(header, heat.entries.iter().map(row))
}

fn summary(results: &Results) -> String {
    let row = |heat: &Heat| {
        let shown = |best: Option<(f64, &str)>| best.map(|it| heat.figure.with_unit(it.0));
        let peer = heat.best(heat.figure, |entry| entry.is_peer);
        let lead = |metric| heat.compare(metric).map(|it| format!("{:.2}x", it.lead()));
        let cells = [
            Some(heat.name.clone()),
            Some(heat.figure.label().to_owned()),
            shown(heat.best(heat.figure, Entry::is_ottla)),
            shown(peer),
            peer.map(|(_, variant)| variant.to_owned()),
            lead(heat.figure),
            lead(Metric::RecordsPerSecond),
        ];
        cells.map(Option::unwrap_or_default)
    };
    let header = [
        "Workload",
        "Figure",
        "ottla",
        "Best peer",
        "Which",
        "Lead",
        "Lead in throughput",
    ];
    table(header, results.heats.iter().map(row))
}

fn sizes(results: &Results) -> Option<String> {
    let metric = Metric::StoredBytesPerRecord;
    let row = |heat: &Heat| {
        let (ours, _) = heat.best(metric, Entry::is_ottla)?;
        let (theirs, _) = heat.best(metric, |entry| entry.variant == Heat::SIZE_REFERENCE)?;
        let difference = format!("{:+.1}%", 100.0 * (ours / theirs - 1.0));
        Some([
            heat.name.clone(),
            metric.with_unit(ours),
            metric.with_unit(theirs),
            difference,
        ])
    };
    let rows: Vec<_> = results.heats.iter().filter_map(row).collect();
    let header = ["Stored per record", "ottla", "librdkafka", "Difference"];
    (!rows.is_empty()).then(|| table(header, rows))
}

fn losses(results: &Results) -> String {
    let (mut lines, mut comparisons) = (Vec::new(), 0);
    for heat in &results.heats {
        for entry in heat.entries.iter().filter(|entry| entry.is_ottla()) {
            if let Some(problem) = entry.problem() {
                lines.push(format!(
                    "- {}: {} {}",
                    heat.name,
                    entry.variant,
                    escape(&problem)
                ));
            }
        }
        for comparison in heat.metrics().into_iter().filter_map(|it| heat.compare(it)) {
            comparisons += 1;
            if comparison.lead() < 1.0 {
                lines.push(format!("- {}: {}", heat.name, loss(&comparison)));
            }
        }
    }
    match (lines.is_empty(), comparisons) {
        (true, 0) => "Nothing was compared.".to_owned(),
        (true, _) => "To none of the peers that ran.".to_owned(),
        (false, _) => lines.join("\n"),
    }
}

fn loss(comparison: &Comparison<'_>) -> String {
    let Comparison { metric, peer, .. } = comparison;
    let [ours, theirs] = [comparison.ours, comparison.theirs].map(|it| metric.with_unit(it));
    format!("{} is {ours}, against {theirs} for {peer}", metric.label())
}

fn table(header: impl Into<Row>, rows: impl IntoIterator<Item = impl Into<Row>>) -> String {
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header(header);
    table.add_rows(rows).to_string()
}

/// Keeps a file's name or a client's error from being read as Markdown or HTML.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.replace(char::is_control, " ").chars() {
        if r"\`*_[]<>|&~$#".contains(letter) {
            escaped.push('\\');
        }
        escaped.push(letter);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::tests::example;

    #[test]
    fn it_says_where_ottla_loses_and_who_was_not_driven() {
        let text = of_results(&example());
        let (_, losses) = text.split_once("## Where ottla loses\n\n").unwrap();
        assert_eq!(
            losses,
            "- example: throughput is 8.00/s, against 10.0/s for franz/default"
        );
        assert!(text.contains("not driven: its driver has no tls"));
    }

    #[test]
    fn a_users_text_stays_text() {
        let text = of_results(&example());
        assert_eq!(text.matches(r#"a\|b \<script\>\&"\*x\*  c"#).count(), 4);
    }
}
