//! The binary encoding of facts, entries and the journal: fields of bytes, each after its length.
//!
//! A hit reads thousands of facts, so they are compared where they lie, with nothing to allocate.

/// Appends one field. Its length takes seven bits a byte, the lowest first.
pub fn put(out: &mut Vec<u8>, field: impl AsRef<[u8]>) {
    let field = field.as_ref();
    let mut length = field.len();
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.extend_from_slice(field);
}

pub fn join(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut out = Vec::new();
    fields.into_iter().for_each(|field| put(&mut out, field));
    out
}

/// The fields of `bytes`, up to the first that is cut short.
pub fn fields(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let last = bytes.iter().take(8).position(|byte| byte & 0x80 == 0)?;
        let length = bytes[..=last].iter().rfold(0, |sum, byte| sum << 7 | (byte & 0x7f) as usize);
        let field;
        (field, bytes) = bytes[last + 1..].split_at_checked(length)?;
        Some(field)
    })
}

/// The fields of `bytes`, two at a time.
pub fn pairs(bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut fields = fields(bytes);
    std::iter::from_fn(move || Some((fields.next()?, fields.next()?)))
}

/// The fields of `bytes`, if there are exactly `N`.
pub fn exactly<const N: usize>(bytes: &[u8]) -> Option<[&[u8]; N]> {
    fields(bytes).collect::<Vec<_>>().try_into().ok()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn fields_come_back_and_a_cut_loses_only_the_last(
            lengths in prop::collection::vec(prop_oneof![0..3usize, 126..130usize, 16382..16386usize], 1..5),
        ) {
            let original: Vec<_> = lengths.iter().map(|&length| vec![0xff; length]).collect();
            let bytes = join(&original);
            prop_assert!(fields(&bytes).eq(&original));
            prop_assert!(fields(&bytes[..bytes.len() - 1]).eq(&original[..original.len() - 1]));
        }
    }
}
