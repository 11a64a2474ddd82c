//! Backslash escapes in flags. As in kcat, a separator has fewer of them than a format.

use anyhow::{Context, Result, ensure};

/// Expands `\n`, `\r`, `\t` and `\xNN`. Any other backslash stands for itself.
pub(crate) fn separator(mut text: &[u8]) -> Result<Vec<u8>> {
    ensure!(!text.is_empty(), "a separator cannot be empty");
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match text {
            [] => return Ok(bytes),
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b'r', rest @ ..] => (b'\r', rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', b'x', rest @ ..] => number(rest, 16, 2)?,
            [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
        text = rest;
    }
}

/// Takes the escape after a backslash in a format, and gives its byte and the rest of the text.
/// A number is decimal, or octal if it starts with 0. Any other character stands for itself.
pub(crate) fn in_format(text: &[u8]) -> Result<(u8, &[u8])> {
    Ok(match text {
        [] => (b'\\', text),
        [b'n', rest @ ..] => (b'\n', rest),
        [b't', rest @ ..] => (b'\t', rest),
        [b'r', rest @ ..] => (b'\r', rest),
        [b'x', rest @ ..] => number(rest, 16, 2)?,
        [b'0', ..] => number(text, 8, 4)?,
        [b'1'..=b'9', ..] => number(text, 10, 3)?,
        [byte, rest @ ..] => (*byte, rest),
    })
}

fn number(text: &[u8], radix: u32, max_digits: usize) -> Result<(u8, &[u8])> {
    let is_digit = |byte: &&u8| char::from(**byte).is_digit(radix);
    let count = text.iter().take(max_digits).take_while(is_digit).count();
    let (digits, rest) = text.split_at(count);
    let byte = u8::from_str_radix(str::from_utf8(digits)?, radix).ok();
    let byte = byte.context(r"a numeric escape must name one byte, as \x1f does")?;
    Ok((byte, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_separator_expands_only_line_ends_tabs_and_hexadecimal() {
        assert_eq!(separator(br"\t\r\n\x1f\xFFa").unwrap(), b"\t\r\n\x1f\xffa");
        assert_eq!(separator(br"\q\0\").unwrap(), br"\q\0\");
        assert!(separator(br"\xz").is_err());
        assert!(separator(b"").is_err());
    }

    #[test]
    fn a_format_has_numbers_in_three_bases() {
        for text in ["x41!", "65!", "0101!", "A!"] {
            assert_eq!(in_format(text.as_bytes()).unwrap(), (b'A', &b"!"[..]));
        }
        assert_eq!(in_format(b"0").unwrap().0, 0);
        assert_eq!(in_format(b"").unwrap().0, b'\\');
        assert!(in_format(b"256").is_err());
    }
}
