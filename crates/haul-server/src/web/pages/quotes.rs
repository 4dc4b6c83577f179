//! The engine and the readers of lists quote with backticks, as a terminal does. Pages use quotation marks.

/// A message with an odd number of backticks stays as it is, since one of them is part of what it quotes.
pub(super) fn with_quotation_marks(message: &str) -> String {
    if !message.matches('`').count().is_multiple_of(2) {
        return message.into();
    }
    let mut reworded = String::new();
    let mut is_in_quotation = false;
    for character in message.chars() {
        if character == '`' {
            reworded.push(if is_in_quotation { '”' } else { '“' });
            is_in_quotation = !is_in_quotation;
        } else {
            reworded.push(character);
        }
    }
    reworded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_backticks_in_pairs_become_quotation_marks() {
        assert_eq!(with_quotation_marks("no column `a`, only `b`"), "no column “a”, only “b”");
        assert_eq!(with_quotation_marks("line 1 is `it`s`"), "line 1 is `it`s`");
    }
}
