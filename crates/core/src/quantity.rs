//! Amounts of memory, as Kubernetes writes them.

/// Reads `64Mi`, `1.5G` or `1048576`. The error is a sentence for whoever wrote it.
pub fn parse_bytes(text: &str) -> Result<usize, String> {
    const UNITS: [(&str, u64); 9] = [
        ("Ki", 1 << 10),
        ("Mi", 1 << 20),
        ("Gi", 1 << 30),
        ("Ti", 1 << 40),
        ("k", 1_000),
        ("M", 1_000_000),
        ("G", 1_000_000_000),
        ("T", 1_000_000_000_000),
        ("", 1),
    ];
    UNITS
        .iter()
        .find_map(|(suffix, unit)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * *unit as f64))
        .filter(|bytes| (1.0..1e18).contains(bytes))
        .map(|bytes| bytes as usize)
        .ok_or_else(|| format!("{text:?} is not an amount of memory; write it like 64Mi"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn quantities() {
        let cases = [("64Mi", Some(64 << 20)), ("1.5k", Some(1500)), ("7", Some(7)), ("1MB", None), ("0", None)];
        for (text, bytes) in cases {
            assert_eq!(super::parse_bytes(text).ok(), bytes, "{text}");
        }
    }
}
