//! Making what comes from records and brokers safe to show. A terminal obeys control characters:
//! they can wipe lines, retitle the window or fill the clipboard.

use std::borrow::Cow;

/// The text with each byte of a control character (C0, DEL or C1), and each that is not UTF-8,
/// spelled out as `\n`, `\t`, `\r` or `\xNN`.
pub(crate) fn safe(text: &(impl AsRef<[u8]> + ?Sized)) -> Cow<'_, str> {
    let bytes = text.as_ref();
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(char::is_control)
    {
        return Cow::Borrowed(text);
    }
    let spelled = |bytes: &[u8]| bytes.escape_ascii().to_string();
    let mut shown = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character.is_control() {
                true => shown += &spelled(character.encode_utf8(&mut [0; 4]).as_bytes()),
                false => shown.push(character),
            }
        }
        shown += &spelled(chunk.invalid());
    }
    Cow::Owned(shown)
}

/// JSON of the same meaning. Its rules escape C0 already, but let DEL and C1 stand in strings.
pub(crate) fn safe_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{9f}' => shown += &format!("\\u{:04x}", u32::from(character)),
            _ => shown.push(character),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_controls_and_broken_text_are_spelled_out() {
        assert_eq!(safe("größe \"日本\" \\"), "größe \"日本\" \\");
        assert_eq!(safe("\x1b[2J\0\r\n\t\x7f"), r"\x1b[2J\x00\r\n\t\x7f");
        assert_eq!(safe("é\u{9b}é"), r"é\xc2\x9bé");
        assert_eq!(safe(b"a\x9b\xff\xc3\xa9\xc3"), r"a\x9b\xffé\xc3");
    }

    #[test]
    fn json_keeps_its_meaning() {
        let value = serde_json::json!({"a\u{7f}": "\x1b\u{9b}é\\\u{80}"});
        let shown = safe_json(&value.to_string());
        assert!(!shown.contains(char::is_control), "{shown:?}");
        assert_eq!(shown.parse::<serde_json::Value>().unwrap(), value);
    }
}
