//! `rate`: a page on loopback where one person rates answers blind.

mod session;

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use rtin_analysis::Bundle;
use rtin_core::keys::random_hex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use self::session::RatingSession;
use crate::args::Rate;
use crate::suites;
use crate::{settings, signals};
use rtin_suite::command::bad_input;
use rtin_suite::console::{print, say};

const FILES: [(&str, &str, &str); 3] = [
    ("", "text/html; charset=utf-8", include_str!("assets/rate.html")),
    ("rate.css", "text/css; charset=utf-8", include_str!("assets/rate.css")),
    ("rate.js", "text/javascript; charset=utf-8", include_str!("assets/rate.js")),
];

fn respond(kind: &'static str, body: String) -> Response {
    let policy = "default-src 'self'; frame-ancestors 'none'";
    ([(CONTENT_TYPE, kind), (CONTENT_SECURITY_POLICY, policy), (CACHE_CONTROL, "no-store")], body).into_response()
}

fn with_desk(
    session: &Mutex<RatingSession>,
    work: impl FnOnce(&mut RatingSession) -> anyhow::Result<Value>,
) -> Response {
    match work(&mut session.lock().unwrap_or_else(PoisonError::into_inner)) {
        Ok(answer) => respond("application/json", answer.to_string()),
        Err(error) => (StatusCode::CONFLICT, error.to_string()).into_response(),
    }
}

pub async fn rate(args: Rate) -> anyhow::Result<()> {
    let bundle = Bundle::open(&args.bundle, suites::analysers())?;
    let _lock = settings::lock(bundle.folder())?;
    let session = Arc::new(Mutex::new(RatingSession::open(bundle, &args)?));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await;
    let listener = listener.map_err(|error| bad_input(format!("cannot listen on port {}: {error}", args.port)))?;
    // Other users of this machine, and other sites in the browser, cannot guess it.
    let (secret, stop) = (random_hex(16)?, signals::stop_token()?);
    let path = |name: &str| format!("/{secret}/{name}");

    let ([to_show, to_rate, to_finish], finished) = ([(); 3].map(|()| Arc::clone(&session)), stop.clone());
    let show = async move || with_desk(&to_show, |session| Ok(session.next()));
    let rate = async move |body: String| {
        with_desk(&to_rate, |session| session.rate(serde_json::from_str(&body)?).map(|()| session.next()))
    };
    let finish = async move || {
        with_desk(&to_finish, |session| {
            let message = session.commit()?;
            finished.cancel();
            Ok(json!({"message": message}))
        })
    };
    let mut routes = Router::new()
        .route(&path("next"), get(show))
        .route(&path("rating"), post(rate))
        .route(&path("finish"), post(finish));
    for (name, kind, text) in FILES {
        routes = routes.route(&path(name), get(async move || respond(kind, text.to_owned())));
    }
    print(format_args!("http://{}{}", listener.local_addr()?, path("")))?;
    say("Open that address. Each rating is saved at once; Finish or Ctrl-C writes them into the ledger.");
    axum::serve(listener, routes).with_graceful_shutdown(stop.cancelled_owned()).await?;
    let message = session.lock().unwrap_or_else(PoisonError::into_inner).commit()?;
    say(message);
    Ok(())
}
