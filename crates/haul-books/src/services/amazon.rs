//! Amazon's Creators API.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::web::{AFTER_REFUSAL, Reply, Web, list, send, text};
use super::{Answer, Gate, Later, Limits, Outcome, Service};
use crate::{Book, Isbn};

/// Covers are not asked for, since Amazon's terms are said to forbid keeping them.
const RESOURCES: [&str; 4] = ["itemInfo.title", "itemInfo.byLineInfo", "itemInfo.contentInfo", "itemInfo.externalIds"];
/// The codes with which it says that it has no such item.
const NO_SUCH_ITEM: [&str; 3] = ["InvalidParameterValue", "ItemNotAccessible", "NoResults"];
const TOKEN_URLS: [(&str, &str); 6] = [
    ("3.1", "https://api.amazon.com/auth/o2/token"),
    ("3.2", "https://api.amazon.co.uk/auth/o2/token"),
    ("3.3", "https://api.amazon.co.jp/auth/o2/token"),
    ("2.1", "https://creatorsapi.auth.us-east-1.amazoncognito.com/oauth2/token"),
    ("2.2", "https://creatorsapi.auth.eu-south-2.amazoncognito.com/oauth2/token"),
    ("2.3", "https://creatorsapi.auth.us-west-2.amazoncognito.com/oauth2/token"),
];

/// What an Amazon Associate is given.
pub struct AmazonKeys {
    /// The credential's ID.
    pub id: String,
    /// Its secret.
    pub secret: String,
    /// Its version, such as `3.1`.
    pub version: String,
    /// The partner tag.
    pub tag: String,
    /// The shop, such as `www.amazon.com`.
    pub marketplace: String,
}

/// Amazon's catalogue.
pub struct Amazon {
    web: Web,
    token_url: String,
    keys: AmazonKeys,
    /// The token, and when to get a new one.
    token: Mutex<Option<(String, Instant)>>,
}

impl Amazon {
    /// `url` stands in for both the catalogue's host and the token's.
    pub fn new(url: Option<&str>, keys: AmazonKeys) -> Result<Self, String> {
        let known = TOKEN_URLS.iter().find(|known| known.0 == keys.version);
        let (_, token_url) = known.ok_or("Amazon's credential version must be 3.1, 3.2, 3.3, 2.1, 2.2 or 2.3")?;
        let web = Web::new(url.unwrap_or("https://creatorsapi.amazon"), None)?;
        let path = if keys.version.starts_with('2') { "/oauth2/token" } else { "/auth/o2/token" };
        let token_url = if url.is_some() { web.url(path).to_string() } else { token_url.to_string() };
        Ok(Self { web, token_url, keys, token: Mutex::default() })
    }

    fn token(&self) -> Result<String, Later> {
        let mut kept = self.token.lock();
        if let Some((token, _)) = kept.as_ref().filter(|kept| Instant::now() < kept.1) {
            return Ok(token.clone());
        }
        let is_old = self.keys.version.starts_with('2');
        let fields = json!({
            "grant_type": "client_credentials",
            "client_id": self.keys.id,
            "client_secret": self.keys.secret,
            "scope": if is_old { "creatorsapi/default" } else { "creatorsapi::default" },
        });
        let request = self.web.client.post(&self.token_url);
        let reply = send(if is_old { request.form(&fields) } else { request.json(&fields) })?;
        let token = reply.json["access_token"].as_str().ok_or_else(|| match reply.status {
            400 | 401 | 403 => Later { reason: "refuses this server's keys".into(), wait: Some(AFTER_REFUSAL) },
            _ => reply.later(),
        })?;
        let life = reply.json["expires_in"].as_u64().unwrap_or(3600).min(86_400).saturating_sub(60);
        *kept = Some((token.into(), Instant::now() + Duration::from_secs(life)));
        Ok(token.into())
    }

    fn call(&self, operation: &str, mut body: Value, gate: &dyn Gate) -> Result<Reply, Later> {
        (body["partnerTag"], body["resources"]) = (self.keys.tag.clone().into(), RESOURCES.into());
        let version = &self.keys.version;
        let suffix = if version.starts_with('2') { format!(", Version {version}") } else { String::new() };
        let token = format!("{}{suffix}", self.token()?);
        gate.pass()?;
        let request = self.web.client.post(self.web.url(&format!("/catalog/v1/{operation}")));
        let reply = send(request.bearer_auth(token).header("x-marketplace", &self.keys.marketplace).json(&body))?;
        if reply.status == 401 {
            *self.token.lock() = None;
            return Err(Later::because("wants this server to sign in again"));
        }
        Ok(reply)
    }

    /// Answers each of `isbns` from the items under `result` in a reply.
    fn answer(reply: &Reply, result: &str, isbns: &[Isbn]) -> Result<Vec<(Isbn, Answer)>, Later> {
        let (items, errors) = (&reply.json[result]["items"], &reply.json["errors"]);
        let is_clear = |error: &Value| NO_SUCH_ITEM.iter().any(|code| error["code"] == *code);
        let says_none = errors[0].is_object() || reply.json["type"] == "ResourceNotFoundException";
        let is_answer = matches!(reply.status, 200 | 404)
            && (items[0].is_object() || says_none || items.is_array() && result == "searchResult");
        if !is_answer {
            return Err(reply.later());
        }
        // An error names no item, so with one of another kind it is not known which items it is about.
        let unlisted = if list(errors).all(is_clear) { Answer::Missing } else { Answer::Unanswerable };
        let answer = |isbn: Isbn| {
            let is_it = |item: &&Value| {
                let ids = &item["itemInfo"]["externalIds"];
                let listed = ["eans", "isbns"].into_iter().flat_map(|kind| list(&ids[kind]["displayValues"]));
                listed.chain([&item["asin"]]).filter_map(text).any(|id| id.parse() == Ok(isbn))
            };
            list(items).find(is_it).map_or(unlisted.clone(), |item| Answer::Found(book(&item["itemInfo"])))
        };
        Ok(isbns.iter().map(|&isbn| (isbn, answer(isbn))).collect())
    }
}

fn book(info: &Value) -> Book {
    let (people, content) = (&info["byLineInfo"], &info["contentInfo"]);
    let authors = list(&people["contributors"]).filter(|person| person["role"] == "Author");
    let date = text(&content["publicationDate"]["displayValue"]);
    Book {
        title: text(&info["title"]["displayValue"]),
        authors: authors.filter_map(|person| text(&person["name"])).collect(),
        publisher: text(&people["manufacturer"]["displayValue"]),
        published: date.map(|date| date.split('T').next().unwrap_or_default().into()),
        pages: content["pagesCount"]["displayValue"].as_u64(),
        ..Book::default()
    }
}

impl Service for Amazon {
    fn key(&self) -> &'static str {
        "amazon"
    }

    fn name(&self) -> &'static str {
        "Amazon"
    }

    fn limits(&self) -> Limits {
        Limits { gap: Duration::from_millis(1050), daily: Some(8640), batch: 10 }
    }

    fn look_up(&self, isbns: &[Isbn], gate: &dyn Gate) -> Outcome {
        // A printed book's ASIN is its ISBN-10. One that has none must be searched for.
        let (with_asin, without): (Vec<Isbn>, Vec<Isbn>) = isbns.iter().partition(|isbn| isbn.isbn10().is_some());
        Outcome::gathered(|answers| {
            if !with_asin.is_empty() {
                let asins = Vec::from_iter(with_asin.iter().filter_map(|isbn| isbn.isbn10()));
                let reply = self.call("getItems", json!({"itemIds": asins}), gate)?;
                answers.extend(Self::answer(&reply, "itemsResult", &with_asin)?);
            }
            for isbn in without {
                let reply = self.call("searchItems", json!({"keywords": isbn.to_string()}), gate)?;
                answers.extend(Self::answer(&reply, "searchResult", &[isbn])?);
            }
            Ok(())
        })
    }
}
