//! A scripted model. It speaks the Messages and the Responses API, and asks for one step at a time.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

pub enum Step {
    Shell(String),
    Tool(&'static str, Value),
}

/// What the agent sent in its latest turn.
#[derive(Clone, Default)]
pub struct Heard {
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
    let (path, body) = read_request(&stream)?;
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    // A request with no tools is for a title or a summary, and is no turn.
    let next = |results: Vec<String>| {
        request["tools"].get(0)?;
        let step = steps.get(results.len());
        *heard.lock().unwrap() = Heard { request: request.to_string(), results };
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

fn read_request(stream: &TcpStream) -> Option<(String, Vec<u8>)> {
    let mut stream = BufReader::new(stream);
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        stream.read_until(b'\n', &mut head).ok().filter(|count| *count > 0)?;
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).ok()?;
    let length =
        request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let mut body =
        vec![0; length.map_or(Some(0), |header| str::from_utf8(header.value).ok()?.parse().ok())?];
    stream.read_exact(&mut body).ok()?;
    Some((request.path?.to_owned(), body))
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
