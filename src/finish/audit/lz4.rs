//! LZ4's block format, in which nvcc before 12.8 compresses device code.

/// `None` if `block` is damaged, or holds more than `limit` bytes.
pub fn decompress(mut block: &[u8], limit: usize) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    loop {
        let token = *block.split_off_first()?;
        let count = length(token >> 4, &mut block).filter(|count| plain.len() + count <= limit)?;
        plain.extend(block.split_off(..count)?);
        // The last sequence has literals only.
        let Some(&[low, high]) = block.split_off(..2) else { return Some(plain) };
        let distance = Some(u16::from_le_bytes([low, high])).filter(|&distance| distance > 0)?;
        let start = plain.len().checked_sub(distance.into())?;
        let count = Some(length(token & 15, &mut block)? + 4)
            .filter(|count| plain.len() + count <= limit)?;
        // A match may overlap its own copy.
        (start..start + count).for_each(|at| plain.push(plain[at]));
    }
}

/// The greatest value of the four bits, and of each byte after them, says that more follows.
fn length(bits: u8, block: &mut &[u8]) -> Option<usize> {
    let (mut length, mut goes_on) = (usize::from(bits), bits == 15);
    while goes_on {
        let byte = *block.split_off_first()?;
        (length, goes_on) = (length + usize::from(byte), byte == 255);
    }
    Some(length)
}
