//! A forecast, in words.

use std::time::Duration;

use super::table::{counted, duration};
use crate::{model::Name, schedule::forecast::Forecast};

pub fn describe(forecast: &Forecast) -> String {
    let unknown = match &forecast.unknown[..] {
        [] => String::new(),
        few @ ([_] | [_, _] | [_, _, _]) => {
            let names: Vec<_> = few.iter().map(Name::as_str).collect();
            format!("; no history for {}", names.join(", "))
        }
        many => format!("; no history for {}", counted(many.len(), "package")),
    };
    format!(
        "estimated {} and a peak of {}, without the compile cache{unknown}",
        duration(Duration::from_millis(forecast.time_ms)),
        forecast.peak_memory,
    )
}
