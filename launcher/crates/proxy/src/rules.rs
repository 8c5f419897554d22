//! The rules as they stand now: the launch's, with what `allow` and `watch` have added since.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use blackwall_paths::files::Stamp;
use blackwall_plan::NetworkRules;
use blackwall_policy::{Destination, HostPattern, Origin, Setting};
use blackwall_store::State;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::OnceCell;

use super::question::{self, Answer, LINE_LIMIT, Question};

/// How long a request waits for its answer. Silence means no.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// How many hosts one run may ask about.
const QUESTION_LIMIT: usize = 200;

pub struct Rules {
    state: State,
    project: PathBuf,
    saved: PathBuf,
    current: Mutex<Current>,
    asked: Mutex<BTreeMap<HostPattern, Arc<OnceCell<()>>>>,
}

struct Current {
    rules: Arc<NetworkRules>,
    /// Tells one version of the saved grants from the next.
    stamp: Option<Stamp>,
}

impl Rules {
    pub fn new(rules: NetworkRules, state: State, project: &Path) -> Self {
        let current = Mutex::new(Current { rules: Arc::new(rules), stamp: None });
        let saved = state.grants_file(project);
        Self { state, project: project.to_owned(), saved, current, asked: Mutex::default() }
    }

    pub fn now(&self) -> Arc<NetworkRules> {
        let mut current = self.current.lock().expect("no holder panics");
        let stamp = Stamp::of(&self.saved);
        if std::mem::replace(&mut current.stamp, stamp) != stamp {
            let rules = Arc::make_mut(&mut current.rules);
            // A file that cannot be read adds nothing now, and stops the next launch.
            for rule in self.state.saved_grants(&self.project).unwrap_or_default().rules {
                match rule.value {
                    Setting::AllowHost(pattern) => rules.allow(pattern, rule.origin),
                    Setting::DenyHost(pattern) => drop(rules.denied.insert(pattern, rule.origin)),
                    _ => {}
                }
            }
        }
        current.rules.clone()
    }

    pub fn is_watched(&self) -> bool {
        self.state.is_watched()
    }

    /// If `watch` is open, asks there, once for each host and port, and allows it if told to.
    pub async fn ask(&self, destination: &Destination, port: u16) {
        let pattern = HostPattern::usual(destination.clone(), port);
        let question = {
            let mut asked = self.asked.lock().expect("no holder panics");
            if !asked.contains_key(&pattern)
                && (asked.len() >= QUESTION_LIMIT || !self.is_watched())
            {
                return;
            }
            asked.entry(pattern.clone()).or_default().clone()
        };
        let ask = || async {
            let answer = tokio::time::timeout(PATIENCE, self.put(destination, port)).await;
            let answer = answer.ok().flatten().unwrap_or(Answer::No);
            if answer == Answer::Always {
                // If it cannot be saved, it holds for this run all the same.
                let _ = self.state.save_grants(
                    &self.project,
                    &[Setting::AllowHost(pattern.clone())],
                    false,
                );
            }
            if answer != Answer::No {
                let mut current = self.current.lock().expect("no holder panics");
                Arc::make_mut(&mut current.rules)
                    .allow(pattern.clone(), Origin::Flag("watch".to_owned()));
            }
        };
        question.get_or_init(ask).await;
    }

    async fn put(&self, destination: &Destination, port: u16) -> Option<Answer> {
        let question = Question {
            project: self.project.display().to_string(),
            host: destination.to_string(),
            port,
        };
        let mut watch =
            BufReader::new(tokio::net::UnixStream::from_std(self.state.call_watch().ok()?).ok()?);
        watch.write_all(question::to_line(&question).as_bytes()).await.ok()?;
        let mut line = Vec::new();
        watch.take(LINE_LIMIT).read_until(b'\n', &mut line).await.ok()?;
        question::from_line(&line)
    }
}
