//! The arithmetic that has a file's connections finish together.

/// Each halves the error of the search, so this many leave less than a byte's time of a terabyte's.
const BISECTIONS: u32 = 48;

/// What one connection will bring from now on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flow {
    /// In how many seconds its bytes begin.
    pub(super) starts_in: f64,
    /// In bytes a second, and above zero.
    pub(super) rate: f64,
    /// The bytes that its request has still to bring. For more it has to ask again.
    pub(super) assigned: u64,
}

impl Flow {
    pub(super) fn seconds_for(self, bytes: u64) -> f64 {
        self.starts_in + bytes as f64 / self.rate
    }

    /// What it could bring within `seconds`, where asking again takes `latency` seconds.
    pub(super) fn bytes_within(self, seconds: f64, latency: f64) -> f64 {
        let in_one_request = self.rate * (seconds - self.starts_in).max(0.0);
        let in_two_requests = in_one_request - self.rate * latency;
        in_one_request.min(self.assigned as f64).max(in_two_requests)
    }
}

/// In how many seconds `flows` would have brought `bytes`, if those were shared out perfectly.
pub(super) fn seconds_together(flows: &[Flow], bytes: u64, latency: f64) -> f64 {
    let mut too_short = 0.0;
    let mut enough = flows.iter().map(|flow| flow.seconds_for(bytes) + latency).fold(f64::MAX, f64::min);
    for _ in 0..BISECTIONS {
        let middle = f64::midpoint(too_short, enough);
        if flows.iter().map(|flow| flow.bytes_within(middle, latency)).sum::<f64>() < bytes as f64 {
            too_short = middle;
        } else {
            enough = middle;
        }
    }
    enough
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds_for_100_bytes(flows: &[(f64, u64)]) -> f64 {
        let flows = Vec::from_iter(flows.iter().map(|&(starts_in, assigned)| Flow { starts_in, rate: 10.0, assigned }));
        (seconds_together(&flows, 100, 1.0) * 1000.0).round() / 1000.0
    }

    #[test]
    fn a_flow_counts_from_its_start_and_not_at_all_if_that_is_too_late() {
        assert_eq!(seconds_for_100_bytes(&[(0.0, 100), (0.0, 100)]), 5.0);
        assert_eq!(seconds_for_100_bytes(&[(2.0, 100), (0.0, 100)]), 6.0);
        assert_eq!(seconds_for_100_bytes(&[(20.0, 100), (0.0, 100)]), 10.0);
    }

    #[test]
    fn a_flow_loses_a_latency_when_its_range_ends() {
        assert_eq!(seconds_for_100_bytes(&[(0.0, 10), (0.0, 100)]), 5.5);
        assert_eq!(seconds_for_100_bytes(&[(0.0, 48), (0.0, 100)]), 5.2);
    }
}
