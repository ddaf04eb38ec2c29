//! Wording that findings and their renderings share.

/// `1 wave`, `2 waves`.
pub fn counted(count: u64, noun: &str) -> String {
    let plural = if noun.ends_with("ch") || noun.ends_with("ss") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { plural })
}
