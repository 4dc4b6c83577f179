//! URLs that stand for many: `[001-999]`, `[a-z]`, `[0-100:5]` and `{a,b}`.

/// Far more than anyone would spell as one pattern, and few enough that a slip of the finger is caught.
const MOST_URLS: u64 = 1_000_000_000;

/// The values of one range or set.
#[derive(Clone, Debug)]
enum Alternatives {
    Words(Vec<String>),
    Numbers { first: u64, step: u64, count: u64, digits: usize },
}

impl Alternatives {
    /// Reads what is between brackets or braces. Anything else there, such as an IPv6 address, is plain text.
    fn parse(open: char, inside: &str) -> Result<Option<Self>, String> {
        if open == '{' {
            let is_list = inside.contains(',') && !inside.contains(['"', '{']);
            return Ok(is_list.then(|| Self::Words(inside.split(',').map(str::to_owned).collect())));
        }
        let (range, step) = inside.split_once(':').unwrap_or((inside, "1"));
        let Some((from, to)) = range.split_once('-') else { return Ok(None) };
        let Ok(step @ 1..) = step.parse::<u64>() else { return Ok(None) };
        let backwards = || format!("the range [{inside}] runs backwards");
        if let Ok(first) = from.parse::<u64>()
            && let Ok(last) = to.parse::<u64>()
        {
            let span = last.checked_sub(first).ok_or_else(backwards)?;
            let digits = if from.starts_with('0') { from.len() } else { 0 };
            return Ok(Some(Self::Numbers { first, step, count: (span / step).saturating_add(1), digits }));
        }
        match (from.as_bytes(), to.as_bytes()) {
            (&[first @ b'a'..=b'z'], &[last @ b'a'..=b'z']) | (&[first @ b'A'..=b'Z'], &[last @ b'A'..=b'Z']) => {
                if first > last {
                    return Err(backwards());
                }
                let letters = (first..=last).step_by(step as usize).map(|letter| char::from(letter).into());
                Ok(Some(Self::Words(letters.collect())))
            }
            _ => Ok(None),
        }
    }

    fn count(&self) -> u64 {
        match self {
            Self::Words(words) => words.len() as u64,
            Self::Numbers { count, .. } => *count,
        }
    }

    fn nth(&self, index: u64) -> String {
        match self {
            Self::Words(words) => words[index as usize].clone(),
            Self::Numbers { first, step, digits, .. } => format!("{:0digits$}", first + index * step),
        }
    }
}

/// A URL with any number of ranges and sets in it.
#[derive(Clone, Debug)]
pub struct Pattern {
    /// Each choice, with the text before it.
    choices: Vec<(String, Alternatives)>,
    end: String,
    count: u64,
}

impl Pattern {
    /// A URL that stands for itself.
    pub fn literal(url: &str) -> Self {
        Self { choices: Vec::new(), end: url.into(), count: 1 }
    }

    /// Finds the ranges and sets in `url`.
    pub fn parse(mut url: &str) -> Result<Self, String> {
        let mut pattern = Self::literal("");
        while let Some(at) = url.find(['[', '{']) {
            let open = char::from(url.as_bytes()[at]);
            let close = if open == '[' { ']' } else { '}' };
            if let Some((inside, after)) = url[at + 1..].split_once(close)
                && let Some(choice) = Alternatives::parse(open, inside)?
            {
                pattern.count = pattern.count.saturating_mul(choice.count());
                pattern.choices.push((std::mem::take(&mut pattern.end) + &url[..at], choice));
                url = after;
            } else {
                pattern.end.push_str(&url[..=at]);
                url = &url[at + 1..];
            }
        }
        pattern.end.push_str(url);
        if pattern.count > MOST_URLS {
            Err("the pattern stands for more than the limit of a billion URLs".into())
        } else {
            Ok(pattern)
        }
    }

    /// How many URLs it stands for.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Each URL, with the value that each range or set has in it. The last one changes fastest.
    pub fn expand(self) -> impl Iterator<Item = (String, Vec<String>)> + Send {
        (0..self.count).map(move |index| {
            let mut url = String::new();
            let mut values = Vec::new();
            // How many URLs in a row have the same value for the current range or set.
            let mut period = self.count;
            for (before, choice) in &self.choices {
                period /= choice.count();
                let value = choice.nth(index / period % choice.count());
                url.extend([before.as_str(), &value]);
                values.push(value);
            }
            (url + &self.end, values)
        })
    }
}
