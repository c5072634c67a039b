//! A forecast, in words.

use std::time::Duration;

use super::table::{counted, duration};
use crate::{
    model::{ByteSize, Name},
    schedule::forecast::Forecast,
};

pub fn describe(forecast: &Forecast) -> String {
    let unknown = match &forecast.unknown[..] {
        [] => String::new(),
        few @ ([_] | [_, _] | [_, _, _]) => {
            let names: Vec<_> = few.iter().map(Name::as_str).collect();
            format!("; no history for {}", names.join(", "))
        }
        many => format!("; no history for {}", counted(many.len(), "package")),
    };
    // History holds no memory for packages that are only unpacked.
    let peak = match forecast.peak_memory {
        ByteSize(0) => String::new(),
        peak => format!(" and a peak of {peak}"),
    };
    let time = duration(Duration::from_millis(forecast.time_ms));
    format!("estimated {time}{peak}, without the compile cache{unknown}")
}
