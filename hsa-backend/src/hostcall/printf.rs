//! Formats a device `printf`. The C library does each conversion, so the output is the host's.

use std::ffi::{CStr, CString};

/// The widest field or precision that is honoured.
const MAX_FIELD: i64 = 1 << 20;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
}

/// The text of one call, and its stream.
pub struct Output {
    text: Vec<u8>,
    to_stderr: bool,
}

/// A message: a control word, the format, then each argument as a word or a padded string.
struct Message<'a>(&'a [u8]);

impl<'a> Message<'a> {
    fn word(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }

    fn string(&mut self) -> Option<&'a CStr> {
        let string = CStr::from_bytes_until_nul(self.0).ok()?;
        self.0 = self
            .0
            .get((string.count_bytes() + 1).next_multiple_of(8)..)?;
        Some(string)
    }
}

impl Output {
    /// Like [`of_message`](Self::of_message), for the words of a hostcall.
    pub fn format(words: &[u64]) -> Self {
        Self::of_message(
            &words
                .iter()
                .flat_map(|word| word.to_le_bytes())
                .collect::<Vec<_>>(),
        )
    }

    /// Formats a message. A format that is malformed, or lacks arguments, is printed up to that
    /// point.
    pub fn of_message(bytes: &[u8]) -> Self {
        let mut message = Message(bytes);
        let to_stderr = message.word().is_some_and(|control| control & 1 != 0);
        let mut format = message.string().map_or(&[][..], CStr::to_bytes);
        let mut text = Vec::new();
        while let Some((&byte, rest)) = format.split_first() {
            format = rest;
            if byte != b'%' {
                text.push(byte);
            } else if convert(&mut format, &mut message, &mut text).is_none() {
                break;
            }
        }
        Self { text, to_stderr }
    }

    /// The text, if it is what the device's `assert` prints before it traps.
    pub fn failed_assertion(&self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.text);
        // AMD's headers and ours both print "FILE:LINE: FUNCTION: Device-side assertion `TEXT'
        // failed."
        let text = text.trim_end();
        let is_assertion =
            text.contains(": Device-side assertion `") && text.ends_with("' failed.");
        is_assertion.then(|| text.into())
    }

    /// Prints through C's streams, in order with the program's own output. Returns the length.
    pub fn write(&self) -> u64 {
        // SAFETY: the C library's own streams, and a buffer of the given length.
        unsafe {
            let stream = if self.to_stderr { stderr } else { stdout };
            libc::fwrite(self.text.as_ptr().cast(), 1, self.text.len(), stream);
            libc::fflush(stream);
        }
        self.text.len() as u64
    }
}

/// Consumes one conversion, after its `%`. The C library only ever sees one that was rebuilt here.
fn convert(format: &mut &[u8], message: &mut Message<'_>, text: &mut Vec<u8>) -> Option<()> {
    let flags = take_while(format, |byte| b"-+ #0".contains(byte));
    let width = field(format, message)?.unwrap_or(0) as i32;
    let precision = match take_while(format, |&byte| byte == b'.') {
        [] => -1,
        _ => field(format, message)?.unwrap_or(0) as i32,
    };
    // Every argument arrives as 64 bits, so all the longer modifiers become `ll`.
    let length: &[u8] = match take_while(format, |byte| b"hljztL".contains(byte)) {
        short @ (b"" | b"h" | b"hh") => short,
        _ => b"ll",
    };
    let (&conversion, rest) = format.split_first()?;
    *format = rest;
    let length = if b"diouxX".contains(&conversion) {
        length
    } else {
        b""
    };
    let specification = CString::new([b"%", flags, b"*.*", length, &[conversion]].concat()).ok()?;
    macro_rules! append {
        ($value:expr) => {{
            let value = $value;
            // SAFETY: the specification takes two ints and one value of this type, and the second
            // call writes the length that the first measured, and a NUL.
            unsafe {
                let size = libc::snprintf(
                    std::ptr::null_mut(),
                    0,
                    specification.as_ptr(),
                    width,
                    precision,
                    value,
                );
                let size = usize::try_from(size).ok()?;
                let start = text.len();
                text.resize(start + size + 1, 0);
                libc::snprintf(
                    text[start..].as_mut_ptr().cast(),
                    size + 1,
                    specification.as_ptr(),
                    width,
                    precision,
                    value,
                );
                text.pop();
            }
        }};
    }
    match conversion {
        b'%' => text.push(b'%'),
        b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'c' | b'p' => append!(message.word()?),
        b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
            append!(f64::from_bits(message.word()?))
        }
        b's' => append!(message.string()?.as_ptr()),
        b'n' => drop(message.word()?),
        _ => return None,
    }
    Some(())
}

/// A width or precision: digits, `*` or nothing. The outer `None` is a missing argument.
fn field(format: &mut &[u8], message: &mut Message<'_>) -> Option<Option<i64>> {
    let value = match format.strip_prefix(b"*") {
        Some(rest) => {
            *format = rest;
            Some(i64::from(message.word()? as i32))
        }
        None => str::from_utf8(take_while(format, u8::is_ascii_digit))
            .ok()?
            .parse()
            .ok(),
    };
    Some(value.map(|value: i64| value.clamp(-MAX_FIELD, MAX_FIELD)))
}

fn take_while<'a>(bytes: &mut &'a [u8], keep: impl Fn(&u8) -> bool) -> &'a [u8] {
    let (taken, rest) = bytes.split_at(bytes.iter().take_while(|byte| keep(byte)).count());
    *bytes = rest;
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    fn string(text: &str) -> Vec<u64> {
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize((bytes.len() + 1).next_multiple_of(8), 0);
        bytes
            .as_chunks()
            .0
            .iter()
            .map(|word| u64::from_le_bytes(*word))
            .collect()
    }

    fn printed(format: &str, arguments: &[u64]) -> String {
        String::from_utf8(Output::format(&[&[0], &string(format)[..], arguments].concat()).text)
            .unwrap()
    }

    #[test]
    fn conversions_match_c() {
        assert_eq!(
            printed(
                "%d %lu %hhx %c 100%%",
                &[u32::MAX.into(), u64::MAX, 0x1ff, 65]
            ),
            "-1 18446744073709551615 ff A 100%"
        );
        assert_eq!(
            printed(
                "%-*.*f|%08.3Le",
                &[7, 2, 1.5f64.to_bits(), 2.0f64.to_bits()]
            ),
            "1.50   |2.000e+00"
        );
        assert_eq!(
            printed("%10.8s|%05d", &[string("exactly8bytes"), vec![42]].concat()),
            "  exactly8|00042"
        );
    }

    #[test]
    fn only_the_text_of_assert_counts_as_a_failed_assertion() {
        let assertion =
            |text| Output::format(&[&[0], &string(text)[..]].concat()).failed_assertion();
        let real = "a.hip:3: void f(): Device-side assertion `x > 0' failed.";
        assert_eq!(assertion(format!("{real}\n").leak()), Some(real.into()));
        assert_eq!(assertion("no assertion has failed so far\n"), None);
    }

    #[test]
    fn a_bad_format_stops_where_it_goes_wrong() {
        assert_eq!(printed("a%nb%d c%d d", &[0x1000, 1]), "ab1 c");
        assert_eq!(printed("a%1$s b", &[1]), "a");
        assert_eq!(printed("a%s", &[u64::MAX]), "a");
        assert_eq!(printed("%", &[]), "");
    }
}
