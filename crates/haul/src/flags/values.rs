//! Sizes, rates, times, headers and logins, as people write them.

use std::time::Duration;

/// Longer times count as this one, a year, so that adding one to the clock cannot overflow.
const LONGEST_TIME: Duration = Duration::from_secs(365 * 86_400);

fn positive(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0)
}

/// Bytes, with K, M, G and T as powers of 1,024, as in curl and aria2.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|prefix| ["", "b", "ib"].iter().any(|end| unit == format!("{prefix}{end}")));
    let bytes = positive(number).zip(power).map(|(number, power)| (number * 1024_f64.powi(power as i32)) as u64);
    bytes.filter(|&bytes| bytes > 0).ok_or_else(|| "write a size such as 500K, 10M or 2G".into())
}

pub(crate) fn speed(text: &str) -> Result<u64, String> {
    size(text.trim().trim_end_matches("/s"))
}

/// A time, in seconds if it has no unit.
pub(crate) fn time(text: &str) -> Result<Duration, String> {
    let time = match positive(text) {
        Some(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        None => humantime::parse_duration(text.trim()).ok(),
    };
    time.filter(|time| !time.is_zero())
        .map(|time| time.min(LONGEST_TIME))
        .ok_or_else(|| "write a time such as 30s, 500ms or 2m".into())
}

/// The extension of the files in a shard, with or without its dot.
pub(crate) fn shard_extension(text: &str) -> Result<String, String> {
    let extension = text.trim_start_matches('.').to_ascii_lowercase();
    if !haul_fleet::is_usable_extension(&extension) {
        return Err("write a short extension of letters or digits, such as jpg".into());
    }
    Ok(extension)
}

/// A storage class, in capitals. Stores other than Amazon's have classes of their own, so any word will do.
pub(crate) fn storage_class(text: &str) -> Result<String, String> {
    let class = text.trim().to_ascii_uppercase().replace('-', "_");
    if class.is_empty() || !class.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err("write a storage class such as STANDARD_IA or GLACIER_IR".into());
    }
    Ok(class)
}

/// Requests a second.
pub(crate) fn rate(text: &str) -> Result<f64, String> {
    let (count, per) = text.split_once('/').unwrap_or((text, "s"));
    let per = per.trim().to_ascii_lowercase();
    let per = time(&if per.starts_with(char::is_alphabetic) { format!("1{per}") } else { per });
    positive(count)
        .zip(per.ok())
        .map(|(count, per)| count / per.as_secs_f64())
        .ok_or_else(|| "write a rate such as 5/s or 100/min".into())
}

pub(crate) fn header(text: &str) -> Result<(&str, &str), &'static str> {
    text.split_once(':').ok_or("write a header as 'Name: value'")
}

pub(crate) fn login(text: &str) -> Result<(&str, &str), &'static str> {
    text.split_once(':').ok_or("write a login as USER:PASSWORD, or keep it in ~/.netrc and pass --netrc")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_in_their_usual_spellings() {
        assert_eq!(["1000", "10M", "1.5 kib", "2GB"].map(size), [1000, 10 << 20, 1536, 2 << 30].map(Ok));
        assert_eq!(speed("2M/s"), Ok(2 << 20));
        assert_eq!(
            ["30", "0.5", "2m", "250ms"].map(time),
            [30_000, 500, 120_000, 250].map(|ms| Ok(Duration::from_millis(ms)))
        );
        assert_eq!(["5", "5/s", "120/min", "1/2s", "3600/H"].map(rate), [5.0, 5.0, 2.0, 0.5, 1.0].map(Ok));
        for bad in ["", "0", "-1", "nan", "inf", "ten", "5/x", "1e999"] {
            assert!(size(bad).is_err() && time(bad).is_err() && rate(bad).is_err(), "{bad}");
        }
    }
}
