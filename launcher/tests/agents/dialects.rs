//! The scripted model's replies, in each API that an agent speaks.

use serde_json::{Value, json};

use crate::model::Step;

pub fn message_events(turn: usize, step: Option<&Step>) -> Vec<Value> {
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

/// A model in code mode has one tool, which runs JavaScript.
pub fn response_events(turn: usize, step: Option<&Step>, is_code_mode: bool) -> Vec<Value> {
    let call = |name: &str, input: Value| json!({"type": "function_call", "call_id": format!("call_{turn}"), "name": name, "arguments": input.to_string()});
    let item = match step {
        Some(Step::Shell(command)) if is_code_mode => {
            let code =
                format!("text((await tools.exec_command({{cmd: {}}})).output)", json!(command));
            json!({"type": "custom_tool_call", "call_id": format!("call_{turn}"), "name": "exec", "input": code})
        }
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

pub fn completion_events(turn: usize, step: Option<&Step>) -> Vec<Value> {
    let call = |name: &str, input: Value| {
        let function = json!({"name": name, "arguments": input.to_string()});
        let call = json!({"index": 0, "id": format!("call_{turn}"), "type": "function", "function": function});
        (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
    };
    let (delta, reason) = match step {
        Some(Step::Shell(command)) => {
            call("bash", json!({"command": command, "description": "step"}))
        }
        Some(Step::Tool(name, input)) => call(name, input.clone()),
        None => (json!({"role": "assistant", "content": "finished"}), "stop"),
    };
    let chunk = |delta: Value, reason: Option<&str>| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": reason});
        json!({"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": "scripted", "choices": [choice]})
    };
    vec![chunk(delta, None), chunk(json!({}), Some(reason))]
}

pub fn content_events(step: Option<&Step>) -> Vec<Value> {
    let call = |name: &str, input: Value| json!({"functionCall": {"name": name, "args": input}});
    let part = match step {
        Some(Step::Shell(command)) => call("run_shell_command", json!({"command": command})),
        Some(Step::Tool(name, input)) => call(name, input.clone()),
        None => json!({"text": "finished"}),
    };
    vec![
        json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}),
    ]
}
