//! A scripted model. It speaks the Messages and the Responses API, and asks for one step at a time.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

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

    pub fn heard(&self) -> Heard {
        self.heard.lock().unwrap().clone()
    }
}

fn serve(mut stream: TcpStream, steps: &[Step], heard: &Mutex<Heard>) -> Option<()> {
    let (path, head, body) = read_request(&stream)?;
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    // A request with no tools is for a title or a summary, and is no turn.
    let next = |results: Vec<String>| {
        request["tools"].get(0)?;
        let step = steps.get(results.len());
        *heard.lock().unwrap() =
            Heard { head: head.clone(), request: request.to_string(), results };
        step
    };
    let events = match path.split('?').next()? {
        "/v1/messages" => {
            let parts = items(&request["messages"]).flat_map(|message| items(&message["content"]));
            let results = outputs(parts, "tool_result", "content");
            message_events(results.len(), next(results))
        }
        "/v1/responses" => {
            let results = outputs(items(&request["input"]), "function_call_output", "output");
            response_events(results.len(), next(results))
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
        write!(stream, "event: {}\ndata: {event}\n\n", event["type"].as_str()?).ok()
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

fn message_events(turn: usize, step: Option<&Step>) -> Vec<Value> {
    let call = |name: &str, input: Value| {
        let block =
            json!({"type": "tool_use", "id": format!("toolu_{turn}"), "name": name, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
    };
    let (block, delta, reason) = match step {
        Some(Step::Shell(command)) => call("Bash", json!({"command": command})),
        Some(Step::Tool(name, input)) => call(name, input.clone()),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": "finished"}),
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({"id": format!("msg_{turn}"), "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn response_events(turn: usize, step: Option<&Step>) -> Vec<Value> {
    let call = |name: &str, input: Value| json!({"type": "function_call", "call_id": format!("call_{turn}"), "name": name, "arguments": input.to_string()});
    let item = match step {
        Some(Step::Shell(command)) => {
            call("exec_command", json!({"cmd": command, "yield_time_ms": 30_000}))
        }
        Some(Step::Tool(name, input)) => call(name, input.clone()),
        None => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "finished"}]})
        }
    };
    let response = json!({"id": format!("resp_{turn}")});
    vec![
        json!({"type": "response.created", "response": response}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": response}),
    ]
}
