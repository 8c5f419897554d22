//! The rules as they stand: the launch's, with what `allow` and `watch` have changed since.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use blackwall_paths::files::Stamp;
use blackwall_plan::NetworkRules;
use blackwall_policy::{Destination, HostPattern, Network, Origin, Preset, Rule, Setting};
use blackwall_store::State;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{OnceCell, watch};

use super::question::{self, Answer, LINE_LIMIT, Question};

/// How long a request waits for its answer. Silence means no.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// How many hosts one run may ask about.
const QUESTION_LIMIT: usize = 200;
/// How often the saved grants are looked at while a connection is open.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct Rules {
    state: State,
    project: PathBuf,
    saved_files: Vec<PathBuf>,
    sources: Mutex<Sources>,
    /// Each open connection holds a receiver.
    current: watch::Sender<Arc<NetworkRules>>,
    is_polling: AtomicBool,
    asked: Mutex<BTreeMap<Vec<HostPattern>, Arc<OnceCell<()>>>>,
}

struct Sources {
    /// The launch's rules, with every denial that has been saved since. A denial lasts for the run.
    launch: NetworkRules,
    /// The hosts that `watch` has allowed for this run alone.
    once: Vec<HostPattern>,
    last_read: LastRead,
    /// What to tell the user at the end. Of each kind, the first.
    unreadable: Option<String>,
    unsaved: Option<String>,
}

/// The last attempt to read the saved grants.
enum LastRead {
    Outdated,
    /// It found this version of each file, or no file.
    Succeeded(Vec<Option<Stamp>>),
    Failed(Vec<Option<Stamp>>, Instant),
}

impl Rules {
    pub fn new(launch: NetworkRules, state: State, project: &Path) -> Self {
        let (last_read, saved_files) = (LastRead::Outdated, launch.saved_files.clone());
        let sources =
            Sources { launch, once: Vec::new(), last_read, unreadable: None, unsaved: None };
        Self {
            saved_files,
            state,
            project: project.to_owned(),
            sources: Mutex::new(sources),
            current: watch::Sender::default(),
            is_polling: AtomicBool::new(false),
            asked: Mutex::default(),
        }
    }

    /// The rules, after a look at the saved grants. It is the same `Arc` until they change.
    pub fn now(&self) -> Arc<NetworkRules> {
        let stamp: Vec<_> = self.saved_files.iter().map(|it| Stamp::of(it)).collect();
        let mut sources = self.sources();
        let is_current = match &sources.last_read {
            LastRead::Outdated => false,
            LastRead::Succeeded(read) => *read == stamp,
            LastRead::Failed(read, at) => *read == stamp && at.elapsed() < POLL_INTERVAL,
        };
        if !is_current {
            let saved = self.read_saved(&mut sources, stamp);
            self.current.send_replace(Arc::new(self.combine(&mut sources, saved)));
        }
        self.current.borrow().clone()
    }

    /// A file that cannot be read grants nothing.
    fn read_saved(&self, sources: &mut Sources, stamp: Vec<Option<Stamp>>) -> Vec<Rule<Setting>> {
        match self
            .saved_files
            .iter()
            .map(|it| State::read_grants(it))
            .collect::<Result<Vec<_>, _>>()
        {
            Ok(saved) => {
                sources.last_read = LastRead::Succeeded(stamp);
                saved.into_iter().flat_map(|it| it.rules).collect()
            }
            Err(error) => {
                sources.last_read = LastRead::Failed(stamp, Instant::now());
                sources.unreadable.get_or_insert_with(|| {
                    format!(
                        "the saved hosts were closed while their file could not be read: {error:#}"
                    )
                });
                Vec::new()
            }
        }
    }

    fn combine(&self, sources: &mut Sources, saved: Vec<Rule<Setting>>) -> NetworkRules {
        for rule in &saved {
            if let Setting::DenyHost(pattern) = &rule.value {
                sources.launch.denied.insert(pattern.clone(), rule.origin.clone());
            }
        }
        let mut rules = sources.launch.clone();
        let was_saved = |it: &Origin| it.is_in(&self.saved_files);
        let is_saved = |setting: Setting| saved.iter().any(|rule| rule.value == setting);
        rules.hosts.retain(|_, origin| !was_saved(origin));
        rules.host_ports.retain(|_, origin| !was_saved(origin));
        rules.published.retain(|_, rule| !was_saved(&rule.origin));
        rules.public.take_if(|it| was_saved(it) && !is_saved(Setting::Net(Network::Public)));
        let turned_off = &sources.launch.presets_turned_off;
        let launch = &sources.launch;
        for Rule { value, origin } in saved.into_iter().filter(|it| launch.admits(&it.value)) {
            match value {
                Setting::AllowHost(pattern) => rules.allow(pattern, origin),
                Setting::HostPort(port) => drop(rules.host_ports.entry(port).or_insert(origin)),
                Setting::Publish(ports) => ports.pairs().for_each(|(port, value)| {
                    if sources.launch.published.get(&port).is_none_or(|it| was_saved(&it.origin)) {
                        rules.published.insert(port, Rule { value, origin: origin.clone() });
                    }
                }),
                Setting::Preset(name, true) if !turned_off.contains(&name) => {
                    let presets = Preset::all().iter().filter(|it| it.name == name);
                    for host in presets.flat_map(|it| &it.hosts).flat_map(|it| it.parse()) {
                        if launch.admits(&Setting::AllowHost(HostPattern::clone(&host))) {
                            rules.hosts.entry(host).or_insert(origin.clone());
                        }
                    }
                }
                _ => {}
            }
        }
        for pattern in &sources.once {
            rules.allow(pattern.clone(), Origin::Flag("watch".to_owned()));
        }
        rules
    }

    /// Tells of each change of the rules. The saved grants are polled only while someone listens.
    pub fn subscribe(self: &Arc<Self>) -> watch::Receiver<Arc<NetworkRules>> {
        let (receiver, rules) = (self.current.subscribe(), self.clone());
        // The runtime has one thread, so nobody subscribes between the last count and the store.
        if !self.is_polling.swap(true, Ordering::Relaxed) {
            tokio::spawn(async move {
                while rules.current.receiver_count() > 0 {
                    tokio::time::sleep(POLL_INTERVAL).await;
                    rules.now();
                }
                rules.is_polling.store(false, Ordering::Relaxed);
            });
        }
        receiver
    }

    /// What went wrong with the saved grants during the run.
    pub fn warnings(&self) -> Vec<String> {
        let sources = self.sources();
        sources.unreadable.iter().chain(&sources.unsaved).cloned().collect()
    }

    fn sources(&self) -> MutexGuard<'_, Sources> {
        self.sources.lock().expect("no holder panics")
    }

    pub fn is_watched(&self) -> bool {
        self.state.is_watched()
    }

    /// If `watch` is open, asks there, once for each host and port, and allows it if told to. A yes allows
    /// its private `addresses` too. Nothing beyond the ceiling is asked about.
    pub async fn ask(&self, destination: &Destination, port: u16, addresses: &[IpAddr]) {
        let each = addresses.iter().map(|it| Destination::Address(*it));
        let hosts = [destination.clone()].into_iter().chain(each);
        let patterns: Vec<_> = hosts.map(|it| HostPattern::usual(it, port)).collect();
        let is_admitted =
            |it: &HostPattern| self.sources().launch.admits(&Setting::AllowHost(it.clone()));
        if !patterns.iter().all(is_admitted) {
            return;
        }
        let question = {
            let mut asked = self.asked.lock().expect("no holder panics");
            if !asked.contains_key(&patterns)
                && (asked.len() >= QUESTION_LIMIT || !self.is_watched())
            {
                return;
            }
            asked.entry(patterns.clone()).or_default().clone()
        };
        let ask = || async {
            let question = Question {
                project: self.project.display().to_string(),
                host: destination.to_string(),
                port,
                addresses: addresses.to_vec(),
            };
            let answer = tokio::time::timeout(PATIENCE, self.send_question(&question)).await;
            self.follow(answer.ok().flatten().unwrap_or(Answer::No), &patterns);
        };
        question.get_or_init(ask).await;
    }

    fn follow(&self, answer: Answer, patterns: &[HostPattern]) {
        let mut sources = self.sources();
        match answer {
            Answer::No => return,
            Answer::Once => sources.once.extend_from_slice(patterns),
            Answer::Always => {
                let grants: Vec<_> = patterns.iter().cloned().map(Setting::AllowHost).collect();
                if let Err(error) = self.state.save_grants(&self.project, &grants, false) {
                    sources.unsaved.get_or_insert(format!(
                        "{} could not be saved, so it was allowed for this run only: {error:#}",
                        patterns[0]
                    ));
                    sources.once.extend_from_slice(patterns);
                }
                // Should the grant be revoked, the host is new again.
                self.asked.lock().expect("no holder panics").remove(patterns);
            }
        }
        sources.last_read = LastRead::Outdated;
    }

    async fn send_question(&self, question: &Question) -> Option<Answer> {
        let mut watch =
            BufReader::new(tokio::net::UnixStream::from_std(self.state.call_watch().ok()?).ok()?);
        watch.write_all(question::to_line(question).as_bytes()).await.ok()?;
        let mut line = Vec::new();
        watch.take(LINE_LIMIT).read_until(b'\n', &mut line).await.ok()?;
        question::from_line(&line)
    }
}
