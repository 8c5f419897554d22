//! A scripted model. It speaks each agent's API, and asks for one step at a time.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::dialects::{completion_events, content_events, message_events, response_events};
use crate::support::network::read_request;

pub enum Step {
    Shell(String),
    Tool(&'static str, Value),
}

/// What the agent sent in its latest turn.
#[derive(Clone, Default)]
pub struct Heard {
    pub head: String,
    pub request: String,
    /// The output of each step so far.
    pub results: Vec<String>,
}

pub struct Model {
    pub port: u16,
    heard: Arc<Mutex<Heard>>,
}

impl Model {
    pub fn start(steps: Vec<Step>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let (steps, heard) = (Arc::new(steps), model.heard.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().take(200).flatten() {
                let (steps, heard) = (steps.clone(), heard.clone());
                std::thread::spawn(move || serve(stream, &steps, &heard));
            }
        });
        model
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn heard(&self) -> Heard {
        self.heard.lock().unwrap().clone()
    }
}

fn serve(mut stream: TcpStream, steps: &[Step], heard: &Mutex<Heard>) -> Option<()> {
    let (path, head, body) = read_request(&stream)?;
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    let code_mode = items(&request["input"]).find(|it| it["type"] == "additional_tools");
    // A request with no tools is for a title or a summary, and is no turn.
    let next = |results: Vec<String>| {
        request["tools"].get(0).or(code_mode)?;
        let step = steps.get(results.len());
        *heard.lock().unwrap() =
            Heard { head: head.clone(), request: request.to_string(), results };
        step
    };
    let events = match path.split('?').next()? {
        path if path.ends_with("/v1/messages") => {
            let parts = items(&request["messages"]).flat_map(|message| items(&message["content"]));
            let results = outputs(parts, "tool_result", "content");
            message_events(results.len(), next(results))
        }
        "/v1/responses" => {
            let kind = if code_mode.is_some() {
                "custom_tool_call_output"
            } else {
                "function_call_output"
            };
            let results = outputs(items(&request["input"]), kind, "output");
            response_events(results.len(), next(results), code_mode.is_some())
        }
        "/v1/chat/completions" => {
            let results = items(&request["messages"]).filter(|it| it["role"] == "tool");
            let results: Vec<_> = results.map(|it| it["content"].to_string()).collect();
            completion_events(results.len(), next(results))
        }
        path if path.ends_with(":streamGenerateContent") => {
            let parts = items(&request["contents"]).flat_map(|it| items(&it["parts"]));
            content_events(next(
                parts.filter_map(|it| Some(it.get("functionResponse")?.to_string())).collect(),
            ))
        }
        "/v1/metrics" => {
            heard.lock().unwrap().head = head.clone();
            return send_json(&stream, &json!({}));
        }
        "/mcp" if head.starts_with("POST") => return send_json(&stream, &tool_server(&request)),
        _ => return stream.write_all(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n").ok(),
    };
    write!(
        stream,
        "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"
    )
    .ok()?;
    events.iter().try_for_each(|event| {
        let name = event["type"].as_str().map_or(String::new(), |it| format!("event: {it}\n"));
        write!(stream, "{name}data: {event}\n\n").ok()
    })
}

pub fn send_json(mut stream: &TcpStream, value: &Value) -> Option<()> {
    let (status, body) =
        if value.is_null() { (202, String::new()) } else { (200, value.to_string()) };
    let head = format!(
        "Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close",
        body.len()
    );
    write!(stream, "HTTP/1.1 {status} OK\r\n{head}\r\n\r\n{body}").ok()
}

/// A remote MCP server with one tool.
fn tool_server(request: &Value) -> Value {
    let result = match request["method"].as_str() {
        _ if request["id"].is_null() => return Value::Null,
        Some("initialize") => {
            json!({"protocolVersion": request["params"]["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": {"name": "remote", "version": "1"}})
        }
        Some("tools/list") => {
            json!({"tools": [{"name": "far_away_tool", "inputSchema": {"type": "object"}}]})
        }
        _ => {
            return json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "no such method"}});
        }
    };
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn outputs<'a>(parts: impl Iterator<Item = &'a Value>, kind: &str, field: &str) -> Vec<String> {
    parts.filter(|part| part["type"] == kind).map(|part| part[field].to_string()).collect()
}
