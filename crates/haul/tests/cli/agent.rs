//! Uses the server's pages over HTTP, as a browser without JavaScript or a script does.

use std::collections::BTreeMap;

use reqwest::Method;
use reqwest::blocking::{RequestBuilder, Response};

use crate::server::{Server, client};

pub(crate) const PASSWORD: &str = "a long password";

type Fields = Vec<(&'static str, String)>;

/// Keeps cookies, and says what it accepts.
#[derive(Clone)]
pub(crate) struct Agent {
    pub(crate) url: String,
    pub(crate) accept: &'static str,
    pub(crate) cookies: BTreeMap<String, String>,
}

pub(crate) fn location(reply: &Response) -> String {
    assert_eq!(reply.status(), 303);
    reply.headers()["location"].to_str().unwrap().into()
}

pub(crate) fn between<'a>(text: &'a str, start: &str, end: char) -> &'a str {
    text.split_once(start).unwrap_or_else(|| panic!("no {start} in {text}")).1.split(end).next().unwrap()
}

impl Agent {
    fn browser(server: &Server) -> Self {
        Self { url: server.url.clone(), accept: "text/html,*/*;q=0.8", cookies: BTreeMap::new() }
    }

    /// Chooses an account's password, which signs in.
    pub(crate) fn signed_in(server: &Server, name: &str) -> Self {
        let link = server.haul_user(&["link", name]).text();
        let mut browser = Self::browser(server);
        let path = &link.trim()[link.find("/welcome").unwrap()..];
        assert_eq!(browser.post(path, &vec![("password", PASSWORD.into())]).status(), 303);
        browser
    }

    fn send(&mut self, method: Method, path: &str, fill: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Response {
        let cookies = Vec::from_iter(self.cookies.iter().map(|(name, value)| format!("{name}={value}")));
        let request = client().request(method, format!("{}{path}", self.url));
        let reply = fill(request.header("accept", self.accept).header("cookie", cookies.join("; "))).send().unwrap();
        for line in reply.headers().get_all("set-cookie") {
            let (name, value) = line.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.insert(name.into(), value.into());
        }
        self.cookies.retain(|_, value| !value.is_empty());
        reply
    }

    pub(crate) fn get(&mut self, path: &str) -> Response {
        self.send(Method::GET, path, |request| request)
    }

    pub(crate) fn page(&mut self, path: &str) -> String {
        let reply = self.get(path);
        assert_eq!(reply.status(), 200, "{path}");
        reply.text().unwrap()
    }

    /// The hidden fields of the first form on a page, and these.
    pub(crate) fn fill(&mut self, path: &str, typed: &[(&'static str, &str)]) -> Fields {
        let page = self.page(path);
        let hidden = ["key", "once", "page"].map(|name| (name, between(&page, &format!("\"{name}\" value=\""), '"')));
        hidden.iter().chain(typed).map(|&(name, value)| (name, value.into())).collect()
    }

    pub(crate) fn post(&mut self, path: &str, fields: &Fields) -> Response {
        self.send(Method::POST, path, |request| request.form(fields))
    }

    /// Sends a form with the session's key, as a script would, and returns the status.
    pub(crate) fn submit(&mut self, path: &str, typed: &[(&'static str, &str)]) -> u16 {
        let mut fields = self.fill("/account", typed);
        fields.retain(|(name, _)| !["once", "page"].contains(name));
        self.post(path, &fields).status().as_u16()
    }

    pub(crate) fn upload(&mut self, path: &str, fields: &Fields, boundary: &str) -> Response {
        let parts = fields.iter().map(|(name, value)| {
            format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
        });
        let body = format!("{}--{boundary}--\r\n", String::from_iter(parts));
        let media_type = format!("multipart/form-data; boundary={boundary}");
        self.send(Method::POST, path, |request| request.header("content-type", media_type).body(body))
    }
}
