//! The GPU code that nvcc embeds in objects, programs and libraries.
//!
//! A section holds containers back to back, one for each source file, and a container holds one
//! image for each arch. NVIDIA does not document the layout: the offsets are those that nvcc 12.0
//! to 13.3 write, checked against `cuobjdump`.

use std::{borrow::Cow, collections::BTreeSet};

use object::read::{
    archive::ArchiveFile,
    elf::{FileHeader, SectionHeader},
};

use super::{finding::AuditFinding, lz4};
use crate::{
    finish::runpath::elf::{ElfHeader, LE},
    model::{Arch, Archs, FindingKind},
};

const CONTAINER_MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;
/// NVVM code for link-time optimisation, from which a later link makes a cubin or PTX.
const KIND_LTO: u64 = 8;
const FLAG_LZ4: u64 = 1 << 13;
const FLAG_ZSTD: u64 = 1 << 15;
/// A cubin without a function has a few KiB.
const MAX_EMPTY_LEN: usize = 256 << 10;
const FLAG_ARCH_SPECIFIC: u64 = 1 << 20;
const FLAG_FAMILY_SPECIFIC: u64 = 1 << 21;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceCode {
    pub cubins: BTreeSet<Arch>,
    pub ptx: BTreeSet<Arch>,
    pub lto: BTreeSet<Arch>,
}

impl DeviceCode {
    /// All the images in an ELF file or a static library.
    pub fn of(bytes: &[u8]) -> Self {
        let mut code = Self::default();
        if bytes.starts_with(b"!<arch>\n") {
            let members =
                ArchiveFile::parse(bytes).into_iter().flat_map(|archive| archive.members());
            for member in members.map_while(Result::ok) {
                code.read_elf(member.data(bytes).unwrap_or_default());
            }
        } else {
            code.read_elf(bytes);
        }
        code
    }

    fn read_elf(&mut self, bytes: &[u8]) -> Option<()> {
        let sections = ElfHeader::parse(bytes).ok()?.sections(LE, bytes).ok()?;
        for name in [".nv_fatbin", "__nv_relfatbin"] {
            if let Some((_, section)) = sections.section_by_name(LE, name.as_bytes()) {
                self.read_containers(section.data(LE, bytes).ok()?);
            }
        }
        Some(())
    }

    fn read_containers(&mut self, mut rest: &[u8]) -> Option<()> {
        loop {
            let start = &rest[memchr::memmem::find(rest, &CONTAINER_MAGIC)?..];
            let mut container;
            (container, rest) = split(start, field(start, 6, 2)?.max(16), field(start, 8, 8)?)?;
            let mut images = Vec::new();
            while let Some((image, more)) = DeviceImage::read(container) {
                images.push(image);
                container = more;
            }
            // Linking with nvcc adds a container without code, for the archs of the link line.
            if images.iter().all(DeviceImage::is_empty) {
                continue;
            }
            for image in images {
                match image.kind {
                    KIND_PTX => _ = self.ptx.insert(image.arch),
                    KIND_CUBIN => _ = self.cubins.insert(image.arch),
                    KIND_LTO => _ = self.lto.insert(image.arch),
                    _ => {}
                }
            }
        }
    }

    /// What is missing of `wanted`. A file with no device code at all lacks nothing.
    pub(super) fn check(&self, wanted: &Archs) -> Vec<AuditFinding> {
        if self.cubins.is_empty() && self.ptx.is_empty() && self.lto.is_empty() {
            return Vec::new();
        }
        let cubins = self.cubins.iter().map(|arch| format!("sm_{arch}"));
        let ptx = self.ptx.iter().map(|arch| format!("PTX {arch}"));
        let lto = self.lto.iter().map(|arch| format!("LTO {arch}"));
        let has: Vec<_> = cubins.chain(ptx).chain(lto).collect();
        let finding = |kind, arch: &Arch, what| AuditFinding {
            kind,
            subject: arch.to_string(),
            predicate: format!("has no {what} for sm_{arch}, only {}", has.join(", ")),
            help: "the project chose its own archs: pass it the stack's, as {{archs.cmake}}, \
                   {{archs.nvcc}}, {{archs.torch}} or {{archs.magma}}"
                .into(),
        };
        let mut found = Vec::new();
        let has_lto = |arch: &&Arch| self.lto.iter().any(|lto| lto.number == arch.number);
        for arch in wanted.list.iter().filter(|arch| !has_lto(arch)) {
            if !self.cubins.iter().any(|cubin| cubin.number == arch.number) {
                found.push(finding(FindingKind::MissingArch, arch, "device code"));
            } else if wanted.has_ptx(*arch) && !self.ptx.contains(arch) {
                found.push(finding(FindingKind::MissingPtx, arch, "PTX"));
            }
        }
        found
    }
}

struct DeviceImage<'a> {
    kind: u64,
    arch: Arch,
    flags: u64,
    /// Without its padding, if it is compressed.
    payload: &'a [u8],
}

impl<'a> DeviceImage<'a> {
    /// The image that starts `bytes`, and what follows it.
    fn read(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let flags = field(bytes, 40, 8)?;
        let suffix = [(FLAG_ARCH_SPECIFIC, 'a'), (FLAG_FAMILY_SPECIFIC, 'f')]
            .into_iter()
            .find_map(|(flag, suffix)| (flags & flag != 0).then_some(suffix));
        let arch = Arch { number: u16::try_from(field(bytes, 28, 4)?).ok()?, suffix };
        let (payload, rest) = split(bytes, field(bytes, 4, 4)?.max(48), field(bytes, 8, 8)?)?;
        let payload = match flags & (FLAG_LZ4 | FLAG_ZSTD) {
            0 => payload,
            _ => payload.get(..field(bytes, 16, 4)? as usize).unwrap_or(payload),
        };
        Some((Self { kind: field(bytes, 0, 2)?, arch, flags, payload }, rest))
    }

    /// Whether this is a cubin with no function.
    fn is_empty(&self) -> bool {
        let plain = || match self.flags {
            flags if flags & FLAG_LZ4 != 0 => {
                lz4::decompress(self.payload, MAX_EMPTY_LEN).map(Cow::from)
            }
            flags if flags & FLAG_ZSTD != 0 => {
                zstd::bulk::decompress(self.payload, MAX_EMPTY_LEN).ok().map(Cow::from)
            }
            _ => Some(self.payload.into()),
        };
        self.kind == KIND_CUBIN
            && plain().is_some_and(|cubin| {
                cubin.starts_with(b"\x7fELF") && memchr::memmem::find(&cubin, b".text.").is_none()
            })
    }
}

/// The little-endian number of `len` bytes at `offset`.
fn field(bytes: &[u8], offset: usize, len: usize) -> Option<u64> {
    let bytes = bytes.get(offset..offset + len)?.iter().rev();
    Some(bytes.fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// The payload behind a header, and what follows it.
fn split(bytes: &[u8], header: u64, payload: u64) -> Option<(&[u8], &[u8])> {
    bytes.get(usize::try_from(header).ok()?..)?.split_at_checked(usize::try_from(payload).ok()?)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn a_damaged_container_yields_no_more_images_than_fit(
            body in prop::collection::vec(prop_oneof![9 => Just(0u8), 1 => 0u8..100], 0..400),
        ) {
            let bytes = [&CONTAINER_MAGIC, body.as_slice()].concat();
            let mut code = DeviceCode::default();
            code.read_containers(&bytes);
            prop_assert!(code.cubins.len() + code.ptx.len() <= bytes.len() / 48);
        }
    }
}
