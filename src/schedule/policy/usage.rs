//! A running job's memory, as the samples show it.

use crate::schedule::{FASTEST_GROWTH, Millis};

#[derive(Debug)]
pub(super) struct Usage {
    pub resident: u64,
    pub peak: u64,
    /// In bytes a millisecond.
    pub growth: u64,
    sampled: Millis,
    pub grew: Millis,
}

impl Usage {
    pub fn new(now: Millis) -> Self {
        Self { resident: 0, peak: 0, growth: 0, sampled: now, grew: now }
    }

    pub fn update(&mut self, resident: u64, now: Millis) {
        let latest = resident.saturating_sub(self.resident) / (now - self.sampled).max(1);
        self.growth = self.growth.midpoint(latest.min(FASTEST_GROWTH));
        if resident > self.peak {
            (self.peak, self.grew) = (resident, now);
        }
        (self.resident, self.sampled) = (resident, now);
    }
}
