//! The figures that `/metrics` gives to Prometheus.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(crate) struct Metrics {
    pub(crate) registry: Registry,
    pub(crate) requests: Family<Labels<1>, Counter>,
    pub(crate) request_seconds: Histogram,
    pub(crate) service_requests: Family<Labels<1>, Counter>,
    pub(crate) deferrals: Family<Labels<1>, Counter>,
    pub(crate) answers: Family<Labels<2>, Counter>,
    pub(crate) downloaded_bytes: Counter,
    pub(crate) waiting_rows: Gauge,
    pub(crate) chunks: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("haul");
        let all = &mut registry;
        // From a millisecond to six seconds.
        let seconds = Histogram::new(exponential_buckets(0.001, 3.0, 9));
        Self {
            requests: add(all, "http_requests", "Requests answered, by the class of their status", Family::default()),
            request_seconds: add(all, "http_request_seconds", "The time until a reply begins", seconds),
            service_requests: add(all, "service_requests", "Requests to each look-up service", Family::default()),
            deferrals: add(all, "service_setbacks", "Look-ups that a service put off", Family::default()),
            answers: add(all, "service_answers", "ISBNs that each service answered about", Family::default()),
            downloaded_bytes: add(all, "downloaded_bytes", "Bytes received for download jobs", Counter::default()),
            waiting_rows: add(all, "waiting_rows", "Rows that wait, over all servers", Gauge::default()),
            chunks: add(all, "chunks", "Chunks on the queue or under way, over all servers", Gauge::default()),
            registry,
        }
    }
}
