//! What the name of a wheel or a source distribution says.

use crate::model::WheelName;

#[derive(Clone, Copy, Debug)]
pub struct DistributionFile<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub wheel: Option<WheelName<'a>>,
}

impl<'a> DistributionFile<'a> {
    pub fn parse(file: &'a str) -> Option<Self> {
        if let Some(wheel) = WheelName::parse(file) {
            return Some(Self { name: wheel.name, version: wheel.version, wheel: Some(wheel) });
        }
        let stem = [".tar.gz", ".zip", ".tar.bz2"].iter().find_map(|end| file.strip_suffix(end))?;
        let (name, version) = stem.rsplit_once('-')?;
        Some(Self { name, version, wheel: None })
    }

    /// The major version of CUDA that the name or the version is marked for, as in
    /// `nvidia-cublas-cu12`, `cupy-cuda11x` and `2.6.0+cu124`.
    pub fn cuda_major(&self) -> Option<u64> {
        let local = self.version.split_once('+').map_or("", |(_, local)| local);
        let mut words = [self.name, local].into_iter().flat_map(|it| it.split(['-', '_', '.']));
        words.find_map(|word| {
            let word = word.to_ascii_lowercase();
            let number = word.strip_prefix("cuda").or(word.strip_prefix("cu"))?;
            let digits =
                &number[..number.find(|c: char| !c.is_ascii_digit()).unwrap_or(number.len())];
            // `cu92` is 9.2, `cu12` is 12, and `cu124` is 12.4.
            let major = digits.get(..if digits.starts_with('1') { 2 } else { 1 })?;
            (2..=3).contains(&digits.len()).then(|| major.parse().ok())?.filter(|it| *it >= 8)
        })
    }
}

#[test]
fn names_and_versions_show_their_cuda() {
    for (file, major) in [
        ("nvidia_cublas_cu12-12.4.5.8-py3-none-any.whl", Some(12)),
        ("cupy_cuda11x-13.0.0-py3-none-any.whl", Some(11)),
        ("jax_cuda13_plugin-0.7.0-py3-none-any.whl", Some(13)),
        ("mxnet_cu92-1.9.1-py3-none-any.whl", Some(9)),
        ("torch-2.6.0+cu118-py3-none-any.whl", Some(11)),
        ("flash_attn-2.7+cu12torch2.6-py3-none-any.whl", Some(12)),
        ("torch-2.6.0+cpu-py3-none-any.whl", None),
        ("cu2qu-1.6.7.tar.gz", None),
        ("cuda_pathfinder-1.0-py3-none-any.whl", None),
    ] {
        assert_eq!(DistributionFile::parse(file).unwrap().cuda_major(), major, "{file}");
    }
}
