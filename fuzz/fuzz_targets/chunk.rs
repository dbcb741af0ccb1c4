//! The records of a recording, which a mutated file would hide behind their checksums.

#![no_main]

/// A header that starts at 0, and a contents note with everything.
const OPENING: &[u8] = &[1, 0, 2, 6, 1, 1, 1, 1, 1, 1];

/// By docs/format.md.
fn chunk(columns: [&[u8]; 3]) -> Vec<u8> {
    let packed = columns.map(|column| zstd::bulk::compress(column, -5).unwrap());
    let mut head = [&b"\xfaCHK"[..], &[0; 20]].concat();
    for (column, packed) in columns.iter().zip(&packed) {
        head.extend([column.len(), packed.len()].map(|size| (size as u32).to_le_bytes()).concat());
    }
    let body = packed.concat();
    head.extend(crc32fast::hash(&body).to_le_bytes());
    head.extend(crc32fast::hash(&head).to_le_bytes());
    [head, body].concat()
}

libfuzzer_sys::fuzz_target!(|columns: &[u8]| {
    let mut parts = columns.splitn(3, |&byte| byte == b'|');
    let columns = [(); 3].map(|()| parts.next().unwrap_or_default());
    let preamble = b"\x89PEEKA\r\n\x01\0\0\0".to_vec();
    peeka_fuzz::replay(&[preamble, chunk([OPENING, &[], &[]]), chunk(columns)].concat());
});
