//! `rate`: a page on loopback where one person rates answers blind.

mod session;

use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use rtin_analysis::Bundle;
use rtin_suite::console::say;
use serde_json::{Value, json};

use self::session::RatingSession;
use crate::args::Rate;
use crate::loopback::{HTML, JSON, Site, respond};
use crate::{settings, signals, suites};

const FILES: [(&str, &str, &str); 3] = [
    ("", HTML, include_str!("assets/rate.html")),
    ("rate.css", "text/css; charset=utf-8", include_str!("assets/rate.css")),
    ("rate.js", "text/javascript; charset=utf-8", include_str!("assets/rate.js")),
];

fn with_session(
    session: &Mutex<RatingSession>,
    work: impl FnOnce(&mut RatingSession) -> anyhow::Result<Value>,
) -> Response {
    match work(&mut session.lock().unwrap_or_else(PoisonError::into_inner)) {
        Ok(answer) => respond(JSON, answer.to_string()),
        Err(error) => (StatusCode::CONFLICT, error.to_string()).into_response(),
    }
}

pub async fn rate(args: Rate) -> anyhow::Result<()> {
    let bundle = Bundle::open(&args.bundle, suites::analysers())?;
    let _lock = settings::lock(bundle.folder())?;
    let session = Arc::new(Mutex::new(RatingSession::open(bundle, &args)?));
    let (site, stop) = (Site::bind(args.port).await?, signals::stop_token()?);

    let ([to_show, to_rate, to_undo, to_finish], finished) = ([(); 4].map(|()| Arc::clone(&session)), stop.clone());
    let show = async move || with_session(&to_show, |session| Ok(session.next()));
    let rate = async move |body: String| {
        with_session(&to_rate, |session| session.rate(serde_json::from_str(&body)?).map(|()| session.next()))
    };
    let undo = async move || with_session(&to_undo, RatingSession::undo);
    let finish = async move || {
        with_session(&to_finish, |session| {
            let message = session.commit()?;
            finished.cancel();
            Ok(json!({"message": message}))
        })
    };
    let mut routes = Router::new()
        .route(&site.path("next"), get(show))
        .route(&site.path("rating"), post(rate))
        .route(&site.path("undo"), post(undo))
        .route(&site.path("finish"), post(finish));
    for (name, kind, text) in FILES {
        routes = routes.route(&site.path(name), get(async move || respond(kind, text)));
    }
    site.print_address()?;
    say("Open that address. Each rating is saved at once; Finish or Ctrl-C writes them into the ledger.");
    site.serve(routes, stop).await?;
    let message = session.lock().unwrap_or_else(PoisonError::into_inner).commit()?;
    say(message);
    Ok(())
}
