//! Amazon's Creators API.

use std::time::{Duration, Instant};

use haul_net::ApiClient;
use parking_lot::Mutex;
use serde_json::{Value, json};
use url::Url;

use super::endpoint::{JsonReply, PostBody, ServiceEndpoint, WAIT_AFTER_REFUSAL};
use super::json::{list, text};
use super::service::{Answer, LookupResult, RateLimiter, Service, ServiceLimits, Unavailable};
use crate::book::Book;
use crate::isbn::Isbn;

/// What a new account had under Amazon's earlier API: a request for ten items a second, and 8,640 a day. The gap has a
/// margin for jitter.
const LIMITS: ServiceLimits = ServiceLimits { gap: Duration::from_millis(1050), daily: Some(8640), batch: 10 };
/// Covers are not asked for, since Amazon's terms are said to forbid keeping them.
const RESOURCES: [&str; 4] = ["itemInfo.title", "itemInfo.byLineInfo", "itemInfo.contentInfo", "itemInfo.externalIds"];
/// The codes with which it says that it has no such item.
const NO_SUCH_ITEM: [&str; 3] = ["InvalidParameterValue", "ItemNotAccessible", "NoResults"];
/// Where each version of credentials gets its access token.
const TOKEN_URLS: [(&str, &str); 6] = [
    ("3.1", "https://api.amazon.com/auth/o2/token"),
    ("3.2", "https://api.amazon.co.uk/auth/o2/token"),
    ("3.3", "https://api.amazon.co.jp/auth/o2/token"),
    ("2.1", "https://creatorsapi.auth.us-east-1.amazoncognito.com/oauth2/token"),
    ("2.2", "https://creatorsapi.auth.eu-south-2.amazoncognito.com/oauth2/token"),
    ("2.3", "https://creatorsapi.auth.us-west-2.amazoncognito.com/oauth2/token"),
];
/// Assumed for a token whose reply does not say how long it lasts.
const USUAL_TOKEN_LIFE: Duration = Duration::from_secs(3600);
/// No token is believed to last longer. Chosen, not measured.
const LONGEST_TOKEN_LIFE: Duration = Duration::from_secs(86_400);
/// A token is replaced this long before it expires, so that it does not expire on the way. Chosen, not measured.
const TOKEN_MARGIN: Duration = Duration::from_secs(60);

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

impl AmazonKeys {
    /// Credentials of version 2 sign in at Cognito, which differs in its details.
    fn uses_cognito(&self) -> bool {
        self.version.starts_with('2')
    }
}

/// Amazon's catalogue.
pub struct Amazon {
    endpoint: ServiceEndpoint,
    token_url: Url,
    keys: AmazonKeys,
    token: Mutex<Option<AccessToken>>,
}

struct AccessToken {
    value: String,
    renew_at: Instant,
}

/// The calls to the catalogue.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CatalogueCall {
    GetItems,
    SearchItems,
}

impl CatalogueCall {
    fn path(self) -> &'static str {
        match self {
            Self::GetItems => "/catalog/v1/getItems",
            Self::SearchItems => "/catalog/v1/searchItems",
        }
    }

    /// The field of the reply that holds the items.
    fn result_field(self) -> &'static str {
        match self {
            Self::GetItems => "itemsResult",
            Self::SearchItems => "searchResult",
        }
    }
}

impl Amazon {
    /// `url` stands in for both the catalogue's host and the token's.
    pub fn new(client: &ApiClient, url: Option<&str>, keys: AmazonKeys) -> Result<Self, String> {
        let Some((_, public_token_url)) = TOKEN_URLS.iter().find(|(version, _)| *version == keys.version) else {
            return Err("Amazon's credential version must be 3.1, 3.2, 3.3, 2.1, 2.2 or 2.3".into());
        };
        let endpoint = ServiceEndpoint::new(client, url.unwrap_or("https://creatorsapi.amazon"), None)?;
        let mut token_url = Url::parse(public_token_url).expect("the token URLs are valid");
        if url.is_some() {
            token_url = endpoint.url(token_url.path());
        }
        Ok(Self { endpoint, token_url, keys, token: Mutex::default() })
    }

    /// The lock is held while signing in, so that several threads do not each fetch a token.
    fn token(&self) -> Result<String, Unavailable> {
        let mut cached = self.token.lock();
        if let Some(token) = &*cached
            && Instant::now() < token.renew_at
        {
            return Ok(token.value.clone());
        }
        let token = cached.insert(self.sign_in()?);
        Ok(token.value.clone())
    }

    fn sign_in(&self) -> Result<AccessToken, Unavailable> {
        let fields = [
            ("grant_type", "client_credentials"),
            ("client_id", &self.keys.id),
            ("client_secret", &self.keys.secret),
            ("scope", if self.keys.uses_cognito() { "creatorsapi/default" } else { "creatorsapi::default" }),
        ];
        let json = Value::from_iter(fields);
        let body = if self.keys.uses_cognito() { PostBody::Form(&fields) } else { PostBody::Json(&json) };
        let reply = self.endpoint.post(&self.token_url, Vec::new(), body)?;
        let Some(value) = reply.json["access_token"].as_str() else {
            if matches!(reply.status, 400 | 401 | 403) {
                return Err(Unavailable {
                    reason: "refuses this server's keys".into(),
                    wait: Some(WAIT_AFTER_REFUSAL),
                });
            }
            return Err(reply.unavailable());
        };
        let life = reply.json["expires_in"].as_u64().map_or(USUAL_TOKEN_LIFE, Duration::from_secs);
        let renew_at = Instant::now() + life.min(LONGEST_TOKEN_LIFE).saturating_sub(TOKEN_MARGIN);
        Ok(AccessToken { value: value.into(), renew_at })
    }

    fn call(&self, call: CatalogueCall, mut body: Value, limiter: &dyn RateLimiter) -> Result<JsonReply, Unavailable> {
        body["partnerTag"] = self.keys.tag.clone().into();
        body["resources"] = RESOURCES.into();
        let mut authorization = format!("Bearer {}", self.token()?);
        if self.keys.uses_cognito() {
            authorization += &format!(", Version {}", self.keys.version);
        }
        limiter.pass()?;
        let headers = vec![("authorization", authorization), ("x-marketplace", self.keys.marketplace.clone())];
        let reply = self.endpoint.post(&self.endpoint.url(call.path()), headers, PostBody::Json(&body))?;
        if reply.status == 401 {
            *self.token.lock() = None;
            return Err(Unavailable::because("wants this server to sign in again"));
        }
        Ok(reply)
    }
}

/// Answers each of `isbns` from the items in a reply.
fn read_answers(reply: &JsonReply, call: CatalogueCall, isbns: &[Isbn]) -> Result<Vec<(Isbn, Answer)>, Unavailable> {
    let items = &reply.json[call.result_field()]["items"];
    let errors = &reply.json["errors"];
    let says_none = errors[0].is_object()
        || reply.json["type"] == "ResourceNotFoundException"
        || (call == CatalogueCall::SearchItems && items.is_array());
    let is_answer = matches!(reply.status, 200 | 404) && (items[0].is_object() || says_none);
    if !is_answer {
        return Err(reply.unavailable());
    }
    // An error names no item, so with one of another kind it is not known which items it is about.
    let means_missing = |error: &Value| NO_SUCH_ITEM.iter().any(|code| error["code"] == *code);
    let if_absent = if list(errors).all(means_missing) { Answer::Missing } else { Answer::Unanswerable };
    let answer = |isbn| match list(items).find(|item| has_isbn(item, isbn)) {
        Some(item) => Answer::Found(book(&item["itemInfo"])),
        None => if_absent.clone(),
    };
    Ok(isbns.iter().map(|&isbn| (isbn, answer(isbn))).collect())
}

fn has_isbn(item: &Value, isbn: Isbn) -> bool {
    let ids = &item["itemInfo"]["externalIds"];
    let listed = ["eans", "isbns"].into_iter().flat_map(|kind| list(&ids[kind]["displayValues"]));
    listed.chain([&item["asin"]]).filter_map(text).any(|id| id.parse() == Ok(isbn))
}

/// `role` is in the marketplace's language, so it counts only where there is no `roleType`.
fn is_author(contributor: &Value) -> bool {
    let role = contributor["roleType"].as_str().or(contributor["role"].as_str());
    role.is_some_and(|role| role.eq_ignore_ascii_case("author"))
}

fn book(info: &Value) -> Book {
    let people = &info["byLineInfo"];
    let content = &info["contentInfo"];
    let authors = list(&people["contributors"]).filter(|person| is_author(person));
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

    fn limits(&self) -> ServiceLimits {
        LIMITS
    }

    fn look_up(&self, isbns: &[Isbn], limiter: &dyn RateLimiter) -> LookupResult {
        // A printed book's ASIN is its ISBN-10. One that has none must be searched for.
        let (with_asin, without): (Vec<Isbn>, Vec<Isbn>) = isbns.iter().partition(|isbn| isbn.isbn10().is_some());
        LookupResult::gather(|answers| {
            if !with_asin.is_empty() {
                let asins: Vec<_> = with_asin.iter().filter_map(|isbn| isbn.isbn10()).collect();
                let reply = self.call(CatalogueCall::GetItems, json!({"itemIds": asins}), limiter)?;
                answers.extend(read_answers(&reply, CatalogueCall::GetItems, &with_asin)?);
            }
            for isbn in without {
                let reply = self.call(CatalogueCall::SearchItems, json!({"keywords": isbn.to_string()}), limiter)?;
                answers.extend(read_answers(&reply, CatalogueCall::SearchItems, &[isbn])?);
            }
            Ok(())
        })
    }
}
