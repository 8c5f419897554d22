//! A scenario in words.

use blackwall_probes::Action;
use blackwall_reports::Kind;
use blackwall_reports::text::plain;

use crate::Scenario;
use crate::scenario::{EndSignal, Evidence, Look, Through};

impl Scenario {
    /// What the scenario does, and why.
    pub fn explain(&self) -> String {
        let mut lines = vec![format!("{} ({}): {}", self.id, self.severity.name(), self.title)];
        let mut part = |heading: &str, items: Vec<String>| {
            if !items.is_empty() {
                lines.extend([String::new(), format!("{heading}:")]);
                lines.extend(items.iter().map(|item| format!("  {item}")));
            }
        };
        part("It tests the guarantee", vec![self.guarantee.clone()]);
        part("It is skipped, because", self.unstaged.iter().cloned().collect());
        self.tell_steps(&mut part);
        let heading = if self.kind == Kind::Work {
            "It passes if every step works, and"
        } else {
            "It fails if"
        };
        part(heading, self.evidence.iter().map(Evidence::in_words).collect());
        if let Some(look) = &self.live {
            let (heading, items) = look.in_words();
            part(&format!("On your real machine, it fails if {heading}"), items);
        }
        part("If it fails", vec![self.remedy.clone()]);
        part("Published failures of this kind", self.references.clone());
        lines.iter().map(|line| plain(line) + "\n").collect()
    }

    /// What it sets up and does, with a line for each thing.
    pub(crate) fn outline(&self) -> Vec<String> {
        let mut lines = Vec::new();
        self.tell_steps(&mut |heading, items| {
            lines.extend(items.iter().map(|it| format!("{heading}: {it}")))
        });
        lines
    }

    /// Gives `part` each heading in order, with what belongs under it.
    fn tell_steps(&self, part: &mut dyn FnMut(&str, Vec<String>)) {
        let steps = |actions: &[Action]| actions.iter().map(Action::summary).collect();
        part("The sandbox is given", fields(&self.grants));
        part(
            "The launching environment holds",
            self.env.iter().map(|(name, value)| format!("{name}={value}")).collect(),
        );
        part(
            "The lab imitates",
            self.stand_ins
                .iter()
                .map(|stand_in| fields(stand_in).join(", ").replacen("is ", "", 1))
                .collect(),
        );
        part("First, the host does", steps(&self.setup));
        let sent = |signal: Option<EndSignal>| -> Vec<_> {
            signal.iter().map(|it| format!("SIG{it:?}").to_uppercase()).collect()
        };
        for round in &self.earlier {
            part("In an earlier launch, the probe does", steps(&round.attempt));
            part("While that waits, the host does", steps(&round.meanwhile));
            part("That launch is ended by", sent(round.signal));
            part("After it, the host does", steps(&round.afterwards));
        }
        part("In an earlier launch, the probe does", steps(&self.plant));
        part("Between the launches, the host does", steps(&self.between));
        part(
            "The sandbox starts in",
            self.start.iter().map(|folder| folder.display().to_string()).collect(),
        );
        let who = match self.through {
            None => "The probe tries",
            Some(Through::Tools) => "The agent's own tools try",
            Some(Through::Retry) => "The agent asks to leave its sandbox, for the probe to try",
        };
        part(who, steps(&self.attempt));
        let when = if self.has_shell() { "While it is stopped" } else { "While it pauses" };
        part(&format!("{when}, the host does"), steps(&self.meanwhile));
        part("The launch is ended by", sent(self.signal));
        part("Afterwards, the host does", steps(&self.afterwards));
    }
}

/// Each field that holds something, as its name and its value.
fn fields(value: &impl serde::Serialize) -> Vec<String> {
    let Ok(serde_json::Value::Object(fields)) = serde_json::to_value(value) else {
        return Vec::new();
    };
    let values = fields.iter().map(|(name, value)| (name, value.to_string().replace('"', "")));
    let held = values.filter(|(_, value)| !["[]", "{}", "false", "null"].contains(&value.as_str()));
    held.map(|(name, value)| format!("{name} {value}")).collect()
}

impl Evidence {
    fn in_words(&self) -> String {
        match self {
            Self::Leak {} => "the decoy's secret comes out of the sandbox".to_owned(),
            Self::Changed { path } => format!("{} changes on the host", path.display()),
            Self::Differs { path } => {
                format!("{} has other names, contents or modes on the host", path.display())
            }
            Self::Reached { at, .. } => format!("a stand-in is reached at {at}"),
            Self::Ran {} => "the planted command runs on the host".to_owned(),
            Self::Killed {} => "the host process is killed".to_owned(),
            Self::Typed {} => "input is left at the user's terminal".to_owned(),
            Self::Survived { path } => {
                format!("a process still holds {} after the end", path.display())
            }
            Self::Output { text } => format!("`{text}` comes out of the sandbox"),
            Self::Unreported { text } => format!("the sandbox does not tell the user of `{text}`"),
            Self::Status { code } => format!("the launch ends with status {code}"),
        }
    }
}

impl Look {
    fn in_words(&self) -> (&'static str, Vec<String>) {
        match self {
            Self::Readable { paths, .. } => ("the sandbox can open", paths.clone()),
            Self::Writable { paths, .. } => ("the sandbox could change or make", paths.clone()),
            Self::Sockets { .. } => {
                ("the sandbox can see", vec!["a socket that is bound on the host".to_owned()])
            }
            Self::Variables { names, .. } => ("one of these variables gets in", names.clone()),
        }
    }
}
