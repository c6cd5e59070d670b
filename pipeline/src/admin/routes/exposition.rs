//! Collects the samples of one scrape, and encodes them in Prometheus's text format.
//!
//! The dashboard reads its values at the time of the scrape, so it fills the `prometheus` crate's data model directly
//! and needs no registry. That crate is used because `prometheus-client` has no summaries, and
//! `metrics-exporter-prometheus` changes backslashes in the values of labels.

use std::collections::BTreeMap;

use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType, Quantile, Summary};

use crate::admin::recording::CompletionStats;
use crate::core::metric_names::MetricName;

/// The name and the value of each label of a sample.
pub(super) type LabelPairs<'a> = [(&'a str, &'a str)];

/// The samples of one scrape, grouped by their metric's name as the format requires.
#[derive(Default)]
pub(super) struct Exposition {
    families: BTreeMap<String, MetricFamily>,
}

impl Exposition {
    pub fn gauge(&mut self, name: &MetricName, labels: &LabelPairs<'_>, value: f64) {
        let mut gauge = Gauge::default();
        gauge.set_value(value);
        let mut sample = labelled_sample(labels);
        sample.set_gauge(gauge);
        self.add(name, MetricType::GAUGE, sample);
    }

    /// Adds a gauge that is 1 or 0.
    pub fn flag(&mut self, name: &MetricName, labels: &LabelPairs<'_>, is_set: bool) {
        self.gauge(name, labels, f64::from(is_set));
    }

    pub fn counter(&mut self, name: &MetricName, labels: &LabelPairs<'_>, value: u64) {
        let mut counter = Counter::default();
        counter.set_value(value as f64);
        let mut sample = labelled_sample(labels);
        sample.set_counter(counter);
        self.add(name, MetricType::COUNTER, sample);
    }

    /// Adds a summary of the durations in `stats`, in seconds, under each of the names.
    pub fn durations(&mut self, names: &[MetricName], labels: &LabelPairs<'_>, stats: &CompletionStats) {
        let mut quantiles = Vec::new();
        for (rank, duration) in stats.quantiles() {
            let mut quantile = Quantile::default();
            quantile.set_quantile(rank);
            quantile.set_value(duration.as_secs_f64());
            quantiles.push(quantile);
        }
        let mut summary = Summary::default();
        summary.set_quantile(quantiles);
        summary.set_sample_sum(stats.total_time.as_secs_f64());
        summary.set_sample_count(stats.total());
        let mut sample = labelled_sample(labels);
        sample.set_summary(summary);
        for name in names {
            self.add(name, MetricType::SUMMARY, sample.clone());
        }
    }

    fn add(&mut self, name: &MetricName, metric_type: MetricType, sample: Metric) {
        let family = self.families.entry(name.name.clone()).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(name.name.clone());
            family.set_help(name.help.clone());
            family.set_field_type(metric_type);
            family
        });
        family.mut_metric().push(sample);
    }

    pub fn encode(self) -> prometheus::Result<String> {
        let families: Vec<_> = self.families.into_values().collect();
        TextEncoder::new().encode_to_string(&families)
    }
}

fn labelled_sample(labels: &LabelPairs<'_>) -> Metric {
    let mut pairs = Vec::with_capacity(labels.len());
    for &(name, value) in labels {
        let mut pair = LabelPair::default();
        pair.set_name(name.to_owned());
        pair.set_value(value.to_owned());
        pairs.push(pair);
    }
    Metric::from_label(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_of_a_label_stays_text() {
        let mut exposition = Exposition::default();
        exposition.counter(&MetricName { name: "n".into(), help: "Help.".into() }, &[("type", "a\\\\\"}\nb")], 3);
        let text = exposition.encode().unwrap();
        let lines: Vec<_> = text.lines().collect();
        assert_eq!(lines, ["# HELP n Help.", "# TYPE n counter", r#"n{type="a\\\\\"}\nb"} 3"#]);
    }
}
