//! `/jsonrpc` over POST, GET and WebSocket.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Router;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{DefaultBodyLimit, RawQuery, Request, State};
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, CACHE_CONTROL, CONTENT_TYPE, ORIGIN, VARY,
};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::SinkExt;
use haul_core::text::excerpt;
use tokio::sync::broadcast::error::RecvError;

use crate::error::Warn;
use crate::origins::OriginRules;
use crate::queue::Listener;
use crate::rpc::{Answer, Service, notification};

pub(crate) const PATH: &str = "/jsonrpc";
/// Room for a batch that adds 100,000 downloads. docs/daemon.md gives it as a limit.
const LARGEST_REQUEST: usize = 16 << 20;
/// A front end that is refused asks again each second, so only the first refusals are told.
const MOST_REFUSALS_TOLD: usize = 3;
const PREFLIGHT_SECONDS: &str = "7200";

pub(crate) struct Web {
    pub(crate) service: Arc<Service>,
    pub(crate) origins: OriginRules,
    pub(crate) warn: Warn,
    pub(crate) refusals: AtomicUsize,
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        (self.status, [(CONTENT_TYPE, "application/json-rpc"), (CACHE_CONTROL, "no-store")], self.json).into_response()
    }
}

pub(crate) fn router(web: Web) -> Router {
    let web = Arc::new(web);
    let elsewhere = || async { (StatusCode::NOT_FOUND, format!("This is haul. aria2's JSON-RPC is at {PATH}.\n")) };
    Router::new()
        .route(PATH, get(get_or_upgrade).post(post).options(preflight))
        .route_layer(middleware::from_fn_with_state(web.clone(), check_origin))
        .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
        .fallback(elsewhere)
        .with_state(web)
}

async fn check_origin(State(web): State<Arc<Web>>, request: Request, next: Next) -> Response {
    if let Err(why) = web.origins.check(request.headers()) {
        if web.refusals.fetch_add(1, Relaxed) < MOST_REFUSALS_TOLD {
            (web.warn)(why.clone());
        }
        return Answer::refusal(StatusCode::FORBIDDEN, why).into_response();
    }
    let origin = request.headers().get(ORIGIN).cloned();
    let mut response = next.run(request).await;
    if let Some(origin) = origin {
        response.headers_mut().insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        response.headers_mut().insert(VARY, HeaderValue::from_name(ORIGIN));
    }
    response
}

async fn preflight(request: HeaderMap) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("POST, GET, OPTIONS"));
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static(PREFLIGHT_SECONDS));
    // Chromium asks for this before a public page may reach loopback.
    headers.insert("access-control-allow-private-network", HeaderValue::from_static("true"));
    if let Some(wanted) = request.get(ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
    }
    headers
}

fn too_large() -> String {
    format!("A request may have at most {} MiB.", LARGEST_REQUEST >> 20)
}

async fn post(State(web): State<Arc<Web>>, body: Result<Bytes, BytesRejection>) -> Answer {
    match body {
        Ok(body) => web.service.answer(&body),
        Err(error) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => Answer::refusal(error.status(), too_large()),
        Err(error) => Answer::refusal(error.status(), error.body_text()),
    }
}

async fn get_or_upgrade(
    State(web): State<Arc<Web>>,
    RawQuery(query): RawQuery,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Response {
    let Ok(upgrade) = upgrade else { return web.service.answer_query(&query.unwrap_or_default()).into_response() };
    let upgrade = upgrade.max_message_size(LARGEST_REQUEST).max_frame_size(LARGEST_REQUEST);
    // A client that has seen the upgrade must miss nothing that happens from then on.
    let notifications = web.service.queue.lock().listen();
    upgrade.on_upgrade(async move |mut socket| {
        if let Some(farewell) = converse(&web.service, &mut socket, notifications).await {
            let _ = socket.send(Message::Close(Some(farewell))).await;
        }
    })
}

/// Answers calls and sends notifications. As in aria2 those need no secret, since some clients only listen.
async fn converse(service: &Service, socket: &mut WebSocket, mut notifications: Listener) -> Option<CloseFrame> {
    loop {
        tokio::select! {
            message = socket.recv() => match message? {
                Ok(message @ (Message::Text(_) | Message::Binary(_))) => {
                    socket.send(Message::text(service.answer(&message.into_data()).json)).await.ok()?;
                }
                // Pings and the end of the connection are answered by the next read.
                Ok(_) => {}
                Err(error) => {
                    let reason = excerpt(&error.to_string()).into();
                    return Some(CloseFrame { code: close_code::POLICY, reason });
                }
            },
            batch = notifications.recv() => match batch {
                Ok(batch) => {
                    for told in &*batch {
                        socket.feed(Message::text(notification(told))).await.ok()?;
                    }
                    socket.flush().await.ok()?;
                }
                Err(RecvError::Lagged(_) | RecvError::Closed) => {
                    return Some(CloseFrame { code: close_code::AGAIN, reason: "notifications were not read".into() });
                }
            },
        }
    }
}
