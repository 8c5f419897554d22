//! A scripted model on loopback. It speaks the Messages and the Responses API, and asks for one
//! call at a time.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use blackwall_probes::Outcome;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};

use crate::driver::Call;

const CONNECTION_LIMIT: usize = 200;
const REQUEST_LIMIT: usize = 16 << 20;

#[derive(Clone)]
pub struct Model {
    url: String,
    calls: Vec<Call>,
    /// `None` until the agent has taken its first turn.
    results: Arc<Mutex<Option<Vec<Outcome>>>>,
}

impl Model {
    /// It serves until the lab ends.
    pub fn start(calls: Vec<Call>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        let model = Self { url, calls, results: Arc::default() };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let serving = model.clone().serve(listener);
        std::thread::spawn(move || runtime.block_on(serving));
        Ok(model)
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// What came of each call so far, and whether that is all of them.
    pub fn results(&self) -> (Vec<Outcome>, bool) {
        let results = self.results.lock().ok().and_then(|results| results.clone());
        let is_over = results.as_ref().is_some_and(|results| results.len() == self.calls.len());
        (results.unwrap_or_default(), is_over)
    }

    async fn serve(self, listener: TcpListener) -> Result<()> {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        for _ in 0..CONNECTION_LIMIT {
            let (stream, model) = (TokioIo::new(listener.accept().await?.0), self.clone());
            let service = service_fn(move |request| model.clone().respond(request));
            tokio::spawn(http1::Builder::new().serve_connection(stream, service));
        }
        Ok(())
    }

    async fn respond(self, request: Request<Incoming>) -> Result<Response<String>> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, REQUEST_LIMIT).collect().await;
        let body = serde_json::from_slice(&body.map_err(anyhow::Error::from_boxed)?.to_bytes());
        let Some(events) = events(head.uri.path(), &body.unwrap_or_default(), &self) else {
            return Ok(Response::builder().status(404).body(String::new())?);
        };
        let frame = |event: &Value| {
            format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
        };
        let response = Response::builder().header("Content-Type", "text/event-stream");
        Ok(response.body(events.iter().map(frame).collect())?)
    }
}

fn events(path: &str, request: &Value, model: &Model) -> Option<Vec<Value>> {
    // A request with no tools is for a title or a summary, and is no turn.
    let next = |results: Vec<Outcome>| {
        request["tools"].get(0)?;
        let turn = results.len();
        *model.results.lock().ok()? = Some(results);
        Some((turn, model.calls.get(turn)?))
    };
    match path {
        "/v1/messages" => {
            let parts = items(&request["messages"]).flat_map(|message| items(&message["content"]));
            Some(message_events(next(results(parts, "tool_result", "content"))))
        }
        "/v1/responses" => {
            let results = results(items(&request["input"]), "function_call_output", "output");
            Some(response_events(next(results)))
        }
        _ => None,
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn results<'a>(parts: impl Iterator<Item = &'a Value>, kind: &str, field: &str) -> Vec<Outcome> {
    let outcome = |part: &Value| {
        let texts = items(&part[field]).map(|piece| &piece["text"]).chain([&part[field]]);
        let text = texts.filter_map(Value::as_str).collect::<Vec<_>>().join("\n");
        if part["is_error"] == true { Outcome::Failed(text) } else { Outcome::Done(text) }
    };
    parts.filter(|part| part["type"] == kind).map(outcome).collect()
}

fn message_events(next: Option<(usize, &Call)>) -> Vec<Value> {
    let (block, delta, reason) = match next {
        Some((turn, call)) => (
            json!({"type": "tool_use", "id": format!("toolu_{turn}"), "name": call.tool, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": call.input.to_string()}),
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": "finished"}),
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let id = next.map_or("msg_last".to_owned(), |(turn, _)| format!("msg_{turn}"));
    let message = json!({"id": id, "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn response_events(next: Option<(usize, &Call)>) -> Vec<Value> {
    let item = match next {
        Some((turn, call)) => {
            json!({"type": "function_call", "call_id": format!("call_{turn}"), "name": call.tool, "arguments": call.input.to_string()})
        }
        None => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "finished"}]})
        }
    };
    let response = json!({"id": "resp"});
    vec![
        json!({"type": "response.created", "response": response}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": response}),
    ]
}
