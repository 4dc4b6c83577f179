//! The JSON of a sample in a picture set. Every sample has the same fields, and the list's columns keep their types.

use std::collections::HashSet;

use serde::Serialize;
use serde::de::IgnoredAny;

use crate::item::{ItemResult, StoredItem};

/// haul's own fields. A column with one of these headings gets a prefix, also in a row that lacks the field.
const OWN_FIELDS: [&str; 13] = [
    "key",
    "name",
    "url",
    "caption",
    "status",
    "bytes",
    "width",
    "height",
    "original_width",
    "original_height",
    "sha256",
    "cause_code",
    "cause",
];
const COLUMN_PREFIX: &str = "list_";

/// An object that is written as text, so that a number keeps all the digits which it had in its list.
#[derive(Default)]
struct JsonLine(Vec<u8>);

impl JsonLine {
    fn write(&mut self, value: impl Serialize) {
        serde_json::to_writer(&mut self.0, &value).expect("a field is text or a number");
    }

    fn start_field(&mut self, name: &str) {
        self.0.push(if self.0.is_empty() { b'{' } else { b',' });
        self.write(name);
        self.0.push(b':');
    }

    fn add(&mut self, name: &str, value: impl Serialize) {
        self.start_field(name);
        self.write(value);
    }

    /// Adds a value that is JSON already, or empty for null. Text that is neither becomes a string.
    fn add_json(&mut self, name: &str, json: &str) {
        self.start_field(name);
        if json.is_empty() {
            self.write(());
        } else if serde_json::from_str::<IgnoredAny>(json).is_ok() {
            // JSON has line breaks only between its tokens, where they mean nothing.
            self.0.extend(json.bytes().filter(|byte| !b"\r\n".contains(byte)));
        } else {
            self.write(json);
        }
    }

    fn finish(mut self) -> Vec<u8> {
        self.0.extend_from_slice(b"}\n");
        self.0
    }
}

/// An item as its sample's `json`, and as its line in the shard's report.
pub(super) fn describe_picture(key: &str, item: &StoredItem) -> Vec<u8> {
    let mut json = JsonLine::default();
    json.add("key", key);
    json.add("name", &item.name);
    json.add("url", &item.url);
    json.add("caption", item.caption().unwrap_or_default());
    match &item.result {
        Some(ItemResult::Done(bytes)) => {
            json.add("status", "done");
            json.add("bytes", bytes);
        }
        Some(ItemResult::Failed { code, cause }) => {
            json.add("status", "failed");
            json.add("cause_code", code);
            json.add("cause", cause);
        }
        None => json.add("status", "pending"),
    }
    if let Some(picture) = &item.picture {
        json.add("width", picture.facts.width);
        json.add("height", picture.facts.height);
        json.add("original_width", picture.facts.original_width);
        json.add("original_height", picture.facts.original_height);
        json.add("sha256", &picture.facts.sha256);
    }
    add_columns(&mut json, item);
    json.finish()
}

fn add_columns(json: &mut JsonLine, item: &StoredItem) {
    let mut taken = HashSet::new();
    for (index, (heading, cell)) in item.columns.iter().enumerate() {
        if heading == "caption" && item.caption_column == Some(index) {
            continue;
        }
        let mut name = heading.clone();
        while OWN_FIELDS.contains(&name.as_str()) || taken.contains(&name) {
            name.insert_str(0, COLUMN_PREFIX);
        }
        if item.json_columns.binary_search(&index).is_ok() {
            json.add_json(&name, cell);
        } else {
            json.add(&name, cell);
        }
        taken.insert(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_keep_their_digits_stay_on_one_line_and_give_way_to_hauls_fields() {
        let columns = [
            ("caption", "a \"cat\""),
            ("width", "12345678901234567890123"),
            ("list_width", "[1,\r\n2]"),
            ("none", ""),
            ("torn", "1,\"url\":2"),
            ("zip", "007"),
        ];
        let item = StoredItem {
            columns: columns.map(|(heading, cell)| (heading.into(), cell.into())).into(),
            json_columns: vec![1, 2, 3, 4],
            caption_column: Some(0),
            ..StoredItem::default()
        };
        let expected = concat!(
            r#"{"key":"7","name":"","url":"","caption":"a \"cat\"","status":"pending","#,
            r#""list_width":12345678901234567890123,"list_list_width":[1,2],"none":null,"torn":"1,\"url\":2","zip":"007"}"#,
            "\n"
        );
        assert_eq!(String::from_utf8(describe_picture("7", &item)).unwrap(), expected);
    }
}
