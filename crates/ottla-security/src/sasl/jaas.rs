//! The value of `sasl.jaas.config`: `LoginModule flag option="value" …;`.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

use crate::Hidden;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

/// One login module with its options.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    /// The class name without its package, which shading changes.
    pub module: String,
    /// The options by name.
    pub options: BTreeMap<String, Hidden>,
}

#[derive(PartialEq, Eq)]
enum Lexeme {
    Text(String),
    Equals,
    Semicolon,
}

/// Reads an entry. An error quotes nothing of it, because a missing quote can put a password anywhere.
pub fn parse(text: &str) -> Result<Entry, &'static str> {
    let lexemes = split(text)?;
    // Java insists on the semicolon, but nothing is unclear without it.
    let lexemes = lexemes
        .strip_suffix(&[Lexeme::Semicolon])
        .unwrap_or(&lexemes);
    if lexemes.contains(&Lexeme::Semicolon) {
        return Err("it must have one login module, with a semicolon only at its end");
    }
    let [Lexeme::Text(class), Lexeme::Text(flag), options @ ..] = lexemes else {
        return Err("it must begin with a login module's class name and `required`");
    };
    if !FLAGS.iter().any(|known| known.eq_ignore_ascii_case(flag)) {
        return Err("the login module's class name must be followed by `required`");
    }
    let options = options.chunks(3).map(|option| match option {
        [Lexeme::Text(name), Lexeme::Equals, Lexeme::Text(value)] => {
            Ok((name.clone(), Hidden(value.clone())))
        }
        _ => Err("each option must have the form name=\"value\""),
    });
    Ok(Entry {
        module: class.rsplit('.').next().unwrap_or(class).to_owned(),
        options: options.collect::<Result<_, _>>()?,
    })
}

fn split(text: &str) -> Result<Vec<Lexeme>, &'static str> {
    let mut chars = text.chars().peekable();
    let mut lexemes = Vec::new();
    while let Some(first) = chars.next() {
        match first {
            '=' => lexemes.push(Lexeme::Equals),
            ';' => lexemes.push(Lexeme::Semicolon),
            '"' | '\'' => lexemes.push(Lexeme::Text(quoted(&mut chars, first)?)),
            '/' if chars.next_if_eq(&'*').is_some() => {
                while chars.any(|next| next == '*') && chars.next_if_eq(&'/').is_none() {}
            }
            // Java's tokenizer takes a single slash for a comment too.
            '/' => while chars.next_if(|next| *next != '\n').is_some() {},
            _ if first.is_whitespace() => {}
            _ => {
                let mut word = String::from(first);
                let is_inside = |next: &char| !next.is_whitespace() && !"=;\"'".contains(*next);
                word.extend(std::iter::from_fn(|| chars.next_if(is_inside)));
                lexemes.push(Lexeme::Text(word));
            }
        }
    }
    Ok(lexemes)
}

/// Reads up to the closing quote, with the escapes of Java's `StreamTokenizer`.
fn quoted(chars: &mut Peekable<Chars<'_>>, quote: char) -> Result<String, &'static str> {
    const UNCLOSED: &str = "a quote is not closed";
    let mut text = String::new();
    loop {
        text.push(match chars.next().ok_or(UNCLOSED)? {
            '\\' => match chars.next().ok_or(UNCLOSED)? {
                'a' => '\x07',
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                digit @ '0'..='7' => octal(chars, digit),
                other => other,
            },
            closing if closing == quote => return Ok(text),
            other => other,
        });
    }
}

fn octal(chars: &mut Peekable<Chars<'_>>, first: char) -> char {
    let more = if first <= '3' { 2 } else { 1 };
    let rest = std::iter::from_fn(|| chars.next_if(|next| next.is_digit(8))).take(more);
    let value = |digit: char| digit as u8 - b'0';
    char::from(rest.fold(value(first), |code, digit| code * 8 + value(digit)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_java_reads_them() {
        for (written, meant) in [
            (r#""a b;c=d""#, "a b;c=d"),
            (r#"'it"s'"#, "it\"s"),
            (r#""q\"\\\t\101\477\z""#, "q\"\\\tA'7z"),
            (r#""http://x/*y*/""#, "http://x/*y*/"),
            ("$Plain-word_1.x", "$Plain-word_1.x"),
            ("/* why **/ 'a' // because\n", "a"),
            ("// why\n'a'", "a"),
            ("''", ""),
        ] {
            let text = format!("a.b.PlainLoginModule REQUIRED\n user=u password = {written} ;");
            let entry = parse(&text).unwrap();
            assert_eq!(entry.module, "PlainLoginModule");
            assert_eq!(entry.options["password"].0, meant);
            assert_eq!(entry.options["user"].0, "u");
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("", "must begin"),
            ("M username='a';", "followed by `required`"),
            ("M required password='a;", "not closed"),
            ("M required password;", "name=\"value\""),
            ("M required; N required;", "one login module"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn no_text_panics() {
        let mut rng = fastrand::Rng::with_seed(1);
        let alphabet: Vec<char> = "\"'\\/*=; \n0378aé".chars().collect();
        let mut accepted = 0;
        for _ in 0..20_000 {
            let tail = (0..rng.usize(..12)).map(|_| alphabet[rng.usize(..alphabet.len())]);
            let text = format!("M required a={}", tail.collect::<String>());
            accepted += usize::from(parse(&text).is_ok());
        }
        assert!((1000..19_000).contains(&accepted), "{accepted}");
    }
}
