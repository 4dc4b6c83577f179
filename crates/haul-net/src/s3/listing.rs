//! A page of `ListObjectsV2` as the entries of a listing.

use haul_aws::xml;
use haul_core::cause::{Cause, CauseKind};
use haul_core::listing::{EntryKind, ListingRequest, encode};
use percent_encoding::percent_decode_str;

const ROOT: &str = "ListBucketResult";

#[derive(Default)]
struct Object {
    key: String,
    has_bytes: bool,
}

#[derive(Default)]
struct Page {
    is_listing: bool,
    objects: Vec<Object>,
    /// In a shallow listing these stand for the keys in subfolders. Each ends in a slash.
    common_prefixes: Vec<String>,
    /// Some stores ignore the request to escape keys.
    has_escaped_keys: bool,
    is_truncated: bool,
    next_token: Option<String>,
}

fn bad_listing(why: &str) -> Cause {
    Cause::new(CauseKind::BadReply, format!("the bucket's listing cannot be used: {why}"))
}

fn parse(reply: &[u8]) -> Result<Page, Cause> {
    let mut page = Page::default();
    let mut object = Object::default();
    let visited = xml::visit(reply, |element| match (element.parent, element.name) {
        ("Contents", "Key") => object.key = element.text.into(),
        ("Contents", "Size") => object.has_bytes = element.text.trim() != "0",
        ("CommonPrefixes", "Prefix") => page.common_prefixes.push(element.text.into()),
        (ROOT, "Contents") => page.objects.push(std::mem::take(&mut object)),
        (ROOT, "EncodingType") => page.has_escaped_keys = element.text.trim() == "url",
        (ROOT, "IsTruncated") => page.is_truncated = element.text.trim() == "true",
        (ROOT, "NextContinuationToken") if !element.text.is_empty() => page.next_token = Some(element.text.into()),
        ("", ROOT) => page.is_listing = true,
        _ => {}
    });
    visited.map_err(|why| bad_listing(&haul_core::text::excerpt(&why)))?;
    if page.is_listing { Ok(page) } else { Err(bad_listing("the endpoint does not answer as S3 does")) }
}

/// The encoded entries in the `reply` to a request for the keys below `prefix`.
pub(super) fn entries(reply: &[u8], prefix: &str, request: &ListingRequest) -> Result<Vec<u8>, Cause> {
    let page = parse(reply)?;
    // A prefix exists only through its keys. An empty listing for a mistyped one would let a mirror be pruned.
    let is_empty = page.objects.is_empty() && page.common_prefixes.is_empty();
    if is_empty && !page.is_truncated && request.continuation.is_none() && !prefix.is_empty() {
        return Err(Cause::new(CauseKind::Status(404), "the bucket has no object below this prefix"));
    }
    let mut body = Vec::new();
    let bytes_of = |key: String| if page.has_escaped_keys { unescape(&key) } else { key.into_bytes() };
    for folder in page.common_prefixes.into_iter().map(bytes_of) {
        match folder.strip_prefix(prefix.as_bytes()).and_then(|name| name.strip_suffix(b"/")) {
            Some(name) => encode(EntryKind::Folder, name, &mut body),
            None => encode(EntryKind::Unreadable, &folder, &mut body),
        }
    }
    for object in page.objects {
        let key = bytes_of(object.key);
        match key.strip_prefix(prefix.as_bytes()) {
            None => encode(EntryKind::Unreadable, &key, &mut body),
            Some(name) if !key.ends_with(b"/") => encode(EntryKind::File, name, &mut body),
            // No file can have this name, and unlike a folder's marker it holds something.
            Some(name) if object.has_bytes && !name.is_empty() => encode(EntryKind::Special, name, &mut body),
            Some(_) => {}
        }
    }
    if page.is_truncated {
        let token = page.next_token.filter(|token| request.continuation.as_deref() != Some(token.as_str()));
        let token = token.ok_or_else(|| bad_listing("it has more pages, but no token for the next"))?;
        encode(EntryKind::Continuation, token.as_bytes(), &mut body);
    }
    Ok(body)
}

/// S3 escapes a key as a form's field is, with `+` for a space.
fn unescape(key: &str) -> Vec<u8> {
    percent_decode_str(&key.replace('+', " ")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(inside: &str) -> Result<Vec<(EntryKind, String)>, Cause> {
        let reply = format!("<?xml version=\"1.0\"?>\n<{ROOT} xmlns=\"urn:s3\">{inside}</{ROOT}>");
        let body = entries(reply.as_bytes(), "p/", &ListingRequest::default())?;
        let read = haul_core::listing::entries(&body[..]).map(Result::unwrap);
        Ok(read.map(|entry| (entry.kind, String::from_utf8(entry.name).unwrap())).collect())
    }

    fn object(key: &str, size: u64) -> String {
        format!("<Contents><Key>{key}</Key><Size>{size}</Size></Contents>")
    }

    #[test]
    fn keys_are_unescaped_only_if_the_store_says_that_it_has_escaped_them() {
        let key = object("p/ a+b%2B&amp;", 1);
        assert_eq!(listed(&key).unwrap(), [(EntryKind::File, " a+b%2B&".into())]);
        let escaped = format!("{key}<EncodingType>url</EncodingType>");
        assert_eq!(listed(&escaped).unwrap(), [(EntryKind::File, " a b+&".into())]);
    }

    #[test]
    fn markers_are_dropped_and_nothing_else_is() {
        let objects = [object("p/", 0), object("p/a/", 0), object("p/b/", 5), object("p/c//d", 0), object("q", 1)];
        let expected = [(EntryKind::Special, "b/"), (EntryKind::File, "c//d"), (EntryKind::Unreadable, "q")];
        assert_eq!(listed(&objects.concat()).unwrap(), expected.map(|(kind, name)| (kind, name.into())));
        assert_eq!(listed(&object("p/", 0)).unwrap(), []);
    }

    #[test]
    fn a_page_of_nothing_but_common_prefixes_lists_folders() {
        let page = "<CommonPrefixes><Prefix>p/a+b/</Prefix></CommonPrefixes><EncodingType>url</EncodingType>";
        assert_eq!(listed(page).unwrap(), [(EntryKind::Folder, "a b".into())]);
    }

    #[test]
    fn an_empty_page_is_a_missing_prefix_unless_more_follow() {
        assert_eq!(listed("").unwrap_err().kind(), CauseKind::Status(404));
        let more = "<IsTruncated>true</IsTruncated><NextContinuationToken>t+1</NextContinuationToken>";
        assert_eq!(listed(more).unwrap(), [(EntryKind::Continuation, "t+1".into())]);
    }

    #[test]
    fn a_listing_that_may_lack_keys_is_a_failure() {
        assert_eq!(listed("<IsTruncated>true</IsTruncated>").unwrap_err().kind(), CauseKind::BadReply);
        for reply in ["", "<html></html>", "<ListBucketResult><Contents><Key>a</Key></Contents>"] {
            let failure = entries(reply.as_bytes(), "", &ListingRequest::default()).unwrap_err();
            assert_eq!(failure.kind(), CauseKind::BadReply, "{reply}");
        }
    }
}
