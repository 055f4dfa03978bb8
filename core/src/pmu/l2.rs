//! Hit and victim rates of the L2 cache.

/// The L2 cache event codes of a chip family.
#[derive(Debug)]
pub struct L2Events {
    requests: &'static [u16],
    /// `None` if, according to the vendor, no hit rate can be computed from the counters.
    hits: Option<&'static [u16]>,
    victims: &'static [u16],
}

/// Ascend 910.
pub static ASCEND_910: L2Events =
    L2Events { requests: &[0x59], hits: Some(&[0x5b]), victims: &[0x5c] };
/// Ascend 310P and related chips.
pub static ASCEND_310P: L2Events =
    L2Events { requests: &[0x78, 0x79], hits: Some(&[0x6a]), victims: &[0x71] };
/// Ascend 910B, 310B and related chips.
pub static STARS: L2Events = L2Events { requests: &[0xfb, 0xfc], hits: None, victims: &[0x9c] };
/// Platforms 15 and 16.
pub static V6: L2Events = L2Events { requests: &[0x00], hits: None, victims: &[0x74, 0x75] };

/// Fractions of a kernel's L2 requests. A rate is `None` if its events were not collected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct L2Rates {
    /// The fraction of requests that hit.
    pub hit_rate: Option<f64>,
    /// The fraction of requests that evicted a cache line.
    pub victim_rate: Option<f64>,
}

impl L2Events {
    /// Computes the rates from `counts`, which contains one count per code in `collected_events`.
    pub fn compute_rates(&self, collected_events: &[u16], counts: &[u64]) -> L2Rates {
        let request_count = sum_counts(self.requests, collected_events, counts);
        let hit_count = self.hits.and_then(|events| sum_counts(events, collected_events, counts));
        let victim_count = sum_counts(self.victims, collected_events, counts);
        L2Rates {
            hit_rate: compute_rate(hit_count, request_count),
            victim_rate: compute_rate(victim_count, request_count),
        }
    }
}

/// Returns the total count of `events`, or `None` if one of them was not collected.
fn sum_counts(events: &[u16], collected_events: &[u16], counts: &[u64]) -> Option<f64> {
    let mut sum = 0.0;
    for event in events {
        let index = collected_events.iter().position(|collected| collected == event)?;
        sum += *counts.get(index)? as f64;
    }
    Some(sum)
}

/// Returns `event_count / request_count`, or 0 if `request_count` is 0.
fn compute_rate(event_count: Option<f64>, request_count: Option<f64>) -> Option<f64> {
    let event_count = event_count?;
    let request_count = request_count?;
    Some(if request_count == 0.0 { 0.0 } else { event_count / request_count })
}
