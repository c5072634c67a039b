//! NVIDIA's driver and GPUs, as `nvidia-smi` reports them.

use std::{cmp::Reverse, io::ErrorKind, path::Path, process::Command};

use serde::Serialize;

use crate::model::{Arch, Version};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Detected {
    pub driver: Option<Version>,
    /// Those that `CUDA_VISIBLE_DEVICES` leaves to a program, in its order.
    pub gpus: Vec<Gpu>,
    /// Why `gpus` is empty.
    pub absence: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Gpu {
    pub name: String,
    /// `None` where the driver is too old to say.
    pub arch: Option<Arch>,
}

pub fn detect() -> Detected {
    let columns = "index,uuid,driver_version,name";
    match query(&format!("{columns},compute_cap")).or_else(|_| query(columns)) {
        Ok(table) => {
            let is_by_bus = std::env::var("CUDA_DEVICE_ORDER").is_ok_and(|it| it == "PCI_BUS_ID");
            parse(&table, std::env::var("CUDA_VISIBLE_DEVICES").ok().as_deref(), is_by_bus)
        }
        Err(absence) => Detected { absence: Some(absence), ..Detected::default() },
    }
}

/// Whether the kernel module that gdrcopy talks to is loaded, and its device is there.
pub fn gdrdrv_is_loaded() -> bool {
    Path::new("/dev/gdrdrv").exists()
}

fn query(columns: &str) -> Result<String, String> {
    let output = Command::new("nvidia-smi")
        .args([&format!("--query-gpu={columns}"), "--format=csv,noheader"])
        .output()
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => "nvidia-smi is not on PATH".into(),
            _ => format!("nvidia-smi does not start: {error}"),
        })?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let said = [output.stdout, output.stderr].concat();
    let said = String::from_utf8_lossy(&said);
    Err(format!("nvidia-smi fails: {}", said.trim().lines().next().unwrap_or("it says nothing")))
}

fn parse(table: &str, visible: Option<&str>, is_by_bus: bool) -> Detected {
    let (mut found, mut all) = (Detected::default(), Vec::new());
    for row in table.lines() {
        let cells: Vec<_> = row.split(',').map(str::trim).collect();
        let [_index, uuid, driver, name, rest @ ..] = cells.as_slice() else { continue };
        found.driver = driver.parse().ok();
        let arch = rest.last().and_then(|capability| capability.parse().ok());
        all.push((*uuid, Gpu { name: (*name).into(), arch }));
    }
    // nvidia-smi goes by bus. CUDA puts the fastest first, and the newest arch stands for that here.
    if !is_by_bus {
        all.sort_by_key(|(_, gpu)| Reverse(gpu.arch));
    }
    let position = |id: &str| match id.starts_with("GPU-") {
        true => all.iter().position(|(uuid, _)| uuid.starts_with(id)),
        false => id.parse().ok().filter(|&number| number < all.len()),
    };
    // A MIG slice's id does not say which GPU it is cut from.
    let chosen: Vec<_> = match visible.filter(|list| !list.contains("MIG-")) {
        // CUDA stops at the first id that names no GPU.
        Some(list) => list.split(',').map(str::trim).map_while(position).collect(),
        None => (0..all.len()).collect(),
    };
    found.gpus = chosen.into_iter().map(|at| all[at].1.clone()).collect();
    found.absence = found.gpus.is_empty().then(|| match (&found.driver, visible) {
        (Some(_), Some(list)) => format!("CUDA_VISIBLE_DEVICES={list} hides every GPU"),
        _ => "nvidia-smi lists no GPU".into(),
    });
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str =
        "0, GPU-aa11, 535.86.10, Tesla T4, 7.5\n1, GPU-bb22, 535.86.10, H100, 9.0\n";

    #[test]
    fn visible_devices_choose_among_the_gpus() {
        let names = |visible, is_by_bus| -> Vec<_> {
            parse(TABLE, visible, is_by_bus).gpus.into_iter().map(|gpu| gpu.name).collect()
        };
        assert_eq!(names(None, false), ["H100", "Tesla T4"]);
        assert_eq!(names(Some("0"), false), ["H100"]);
        assert_eq!(names(Some("0"), true), ["Tesla T4"]);
        assert_eq!(names(Some("GPU-aa, 0"), false), ["Tesla T4", "H100"]);
        assert_eq!(names(Some("1,7,0"), true), ["H100"]);
        assert!(names(Some(""), true).is_empty() && names(Some("-1"), true).is_empty());
    }
}
