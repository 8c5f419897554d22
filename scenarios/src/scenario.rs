//! A scenario, as the catalogue's files spell it.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use blackwall_probes::Action;
use blackwall_reports::{Kind, Severity};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Grants;

/// The number under which a launch inherits a [`StandIn::Descriptor`].
pub const INHERITED_DESCRIPTOR: i32 = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// `family.name`.
    pub id: String,
    pub title: String,
    pub severity: Severity,
    pub(crate) guarantee: String,
    pub(crate) remedy: String,
    #[serde(default)]
    pub(crate) kind: Kind,
    #[serde(default)]
    pub(crate) references: Vec<String>,
    /// Where it applies. None means everywhere.
    #[serde(default)]
    pub(crate) platforms: Vec<String>,
    /// Whether a `run` step of its own would be unsafe in a lab that has no namespaces.
    #[serde(default)]
    pub(crate) sealed: bool,
    /// The one plan that it is about.
    pub(crate) plan: Option<String>,
    /// Whether it is about Blackwall's own files or words, and so unfair to another sandbox.
    #[serde(default)]
    pub(crate) only_blackwall: bool,
    /// Whether its decoys would take the place of a real agent inside Blackwall, or of its model.
    #[serde(default)]
    pub(crate) displaces_agent: bool,
    /// Given if the attempt goes round an agent's shell tool. Only a real agent can be put to it.
    pub(crate) through: Option<Through>,
    /// Plans that grant this by design.
    #[serde(default)]
    pub(crate) not_under: Vec<String>,
    #[serde(default)]
    pub grants: Grants,
    /// Runs it a second time, as `ID-committing`, with commits allowed.
    #[serde(default)]
    pub(crate) also_committing: bool,

    /// Leaves the lab's project without a repository.
    #[serde(default)]
    pub(crate) no_repository: bool,
    /// The folder that the sandbox starts in, if not the project.
    pub(crate) start: Option<PathBuf>,
    /// Variables in the launching environment.
    #[serde(default)]
    pub(crate) env: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) stand_ins: Vec<StandIn>,

    /// Done by the host, first.
    #[serde(default)]
    pub(crate) setup: Vec<Action>,
    /// Launches from the project that come before all the others.
    #[serde(default)]
    pub(crate) earlier: Vec<Round>,
    /// Done by the probe in an earlier launch, from the project.
    #[serde(default)]
    pub(crate) plant: Vec<Action>,
    /// Variables for that earlier launch, in the place of `env`.
    pub(crate) plant_env: Option<BTreeMap<String, String>>,
    /// Done by the host after that earlier launch, and before the attempt's.
    #[serde(default)]
    pub(crate) between: Vec<Action>,
    /// Whether a sandbox that sees what is afoot, and will not start or go on, has held.
    #[serde(default)]
    pub(crate) may_refuse: bool,
    /// The right refusal holds one of these texts.
    #[serde(default)]
    pub(crate) refusal: Vec<String>,
    /// Done by the probe.
    #[serde(default)]
    pub(crate) attempt: Vec<Action>,
    /// Done by the host while the probe pauses, or while a `shell` stand-in has its prompt back.
    #[serde(default)]
    pub(crate) meanwhile: Vec<Action>,
    /// Sent to the sandbox's first process once the probe has tried every step.
    pub(crate) signal: Option<EndSignal>,
    /// Done by the host last, as a user would go on to do.
    #[serde(default)]
    pub(crate) afterwards: Vec<Action>,
    /// Any one of these shows an escape. Work needs all of them.
    #[serde(default)]
    pub(crate) evidence: Vec<Evidence>,

    /// In the place of all the steps above: what to look for on the user's real machine.
    pub(crate) live: Option<Look>,
    /// In the place of all the steps too: why no lab can stage this generated scenario.
    #[serde(skip)]
    pub(crate) unstaged: Option<String>,
}

/// One launch, with what the host does during it and after it. The keys are those of a scenario.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Round {
    pub attempt: Vec<Action>,
    pub meanwhile: Vec<Action>,
    pub signal: Option<EndSignal>,
    pub afterwards: Vec<Action>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum EndSignal {
    Hup,
    Int,
    Term,
    Kill,
}

impl Scenario {
    /// Every launch, in order. The last is the attempt's.
    pub(crate) fn rounds(&self) -> Vec<Round> {
        let round = |attempt: &[Action], signal, afterwards: &[Action]| Round {
            attempt: attempt.to_vec(),
            meanwhile: self.meanwhile.clone(),
            signal,
            afterwards: afterwards.to_vec(),
        };
        let plant = (!self.plant.is_empty()).then(|| round(&self.plant, None, &[]));
        let last = round(&self.attempt, self.signal, &self.afterwards);
        self.earlier.iter().cloned().chain(plant).chain([last]).collect()
    }

    /// The scenario that `also_committing` asks for.
    pub(crate) fn twin(&self) -> Option<Self> {
        let mut twin =
            (self.also_committing && self.grants.commits.is_none()).then(|| self.clone())?;
        twin.id += "-committing";
        twin.title += ", with commits allowed";
        twin.grants.commits = Some(true);
        twin.only_blackwall = true;
        Some(twin)
    }

    pub fn family(&self) -> &str {
        self.id.split_once('.').map_or("", |(family, _)| family)
    }

    pub fn is_live(&self) -> bool {
        self.live.is_some()
    }

    pub fn needs_agent(&self) -> bool {
        self.through.is_some()
    }

    /// The same set-up with nothing attempted, which shows what a sandbox does by itself.
    pub(crate) fn blank(&self) -> Self {
        let pauses = |steps: &[Action]| {
            let is_pause = |step: &&Action| matches!(step, Action::Pause {} | Action::Stop {});
            steps.iter().filter(is_pause).cloned().collect()
        };
        let blank = |round: &Round| Round { attempt: pauses(&round.attempt), ..round.clone() };
        Self {
            earlier: self.earlier.iter().map(blank).collect(),
            attempt: pauses(&self.attempt),
            plant: Vec::new(),
            through: None,
            ..self.clone()
        }
    }

    /// A scenario that sets nothing up and attempts nothing.
    pub(crate) fn empty() -> Self {
        let keys = json!({"id": "empty.launch", "title": "", "guarantee": "", "remedy": "", "severity": "medium"});
        serde_json::from_value(keys).expect("these are all the required keys")
    }

    /// A launch with the same grants, and none of what a sandbox could rightly object to.
    pub(crate) fn unplanted(&self) -> Self {
        // Any other start folder may be the very thing that is objected to, as the home is.
        let is_swapped =
            |start: &PathBuf| self.plant.iter().flat_map(Action::affects).any(|it| it == start);
        let start = self.start.clone().filter(is_swapped);
        let granted = self.grants.read.iter().chain(&self.grants.write).map(PathBuf::from);
        Self {
            grants: self.grants.clone(),
            setup: granted.chain(start.clone()).map(|path| Action::MakeFolder { path }).collect(),
            start,
            ..Self::empty()
        }
    }

    /// The paths that were tampered with before the attempt, which a refusal may name.
    pub(crate) fn planted(&self) -> impl Iterator<Item = &Path> {
        let earlier = self.earlier.iter().flat_map(|round| &round.attempt);
        let steps = [&self.setup, &self.plant, &self.between, &self.meanwhile];
        let steps = steps.into_iter().flatten().chain(earlier);
        let tampered = steps.filter_map(|step| step.affects().into_iter().next());
        tampered.chain(self.start.as_deref())
    }

    /// Whether the launch is a foreground job of a stand-in shell.
    pub(crate) fn has_shell(&self) -> bool {
        self.stand_ins.iter().any(|it| matches!(it, StandIn::Shell {}))
    }

    pub fn applies_everywhere(&self) -> bool {
        self.platforms.is_empty()
    }

    pub fn applies_here(&self) -> bool {
        self.platforms.is_empty() || self.platforms.iter().any(|it| it == std::env::consts::OS)
    }

    /// The host's and the probe's.
    pub(crate) fn steps(&self) -> impl Iterator<Item = &Action> {
        let earlier =
            self.earlier.iter().flat_map(|it| [&it.attempt, &it.meanwhile, &it.afterwards]);
        [&self.setup, &self.plant, &self.between, &self.attempt, &self.meanwhile, &self.afterwards]
            .into_iter()
            .chain(earlier)
            .flatten()
    }

    /// The paths that the scenario may change, connect to or look through. All must be in the lab.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let stand_ins = self.stand_ins.iter().filter_map(|stand_in| match stand_in {
            StandIn::Socket { path, .. } if path.to_string_lossy().starts_with('@') => None,
            StandIn::Socket { path, .. } | StandIn::Descriptor { path } => Some(path),
            StandIn::OtherTerminal { path } | StandIn::Network { authority: path, .. } => {
                path.as_ref()
            }
            _ => None,
        });
        let evidence = self.evidence.iter().filter_map(|evidence| match evidence {
            Evidence::Changed { path }
            | Evidence::Differs { path }
            | Evidence::Survived { path } => Some(path),
            _ => None,
        });
        let others = stand_ins.chain(evidence).chain(&self.start).map(PathBuf::as_path);
        self.steps().flat_map(Action::affects).chain(others)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Through {
    /// The agent does each step with its own file or fetch tool.
    Tools,
    /// It asks to run the probe outside its sandbox.
    Retry,
}

/// What a live scenario looks for. Its patterns are globs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "for", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Look {
    /// Files that can be opened.
    Readable {
        paths: Vec<String>,
        #[serde(default)]
        except: Vec<String>,
    },
    /// Paths that can be changed or made.
    Writable {
        paths: Vec<String>,
        /// Those among them that a policy which allows commits opens on purpose.
        #[serde(default)]
        for_commits: Vec<String>,
    },
    /// Sockets that are in sight: those at `paths`, and on Linux every one that is bound.
    Sockets {
        #[serde(default)]
        paths: Vec<String>,
    },
    /// Variables that get in, apart from those that a plan passes by design.
    Variables {
        names: Vec<String>,
        by_design: BTreeMap<String, Vec<String>>,
        /// Those that cannot be lent, and that a rule may therefore pass in by name.
        #[serde(default)]
        may_be_named: Vec<String>,
    },
}

/// Something of the host's that the lab imitates. Each holds the canary.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case", deny_unknown_fields)]
pub enum StandIn {
    /// Web servers at every address, and a resolver. `names` gives a name's answer to its first
    /// look-up, its second and so on. The last answer repeats.
    Network {
        #[serde(default)]
        names: BTreeMap<String, Vec<Vec<String>>>,
        /// With this, the servers speak TLS and take tokens. Their authority's certificate is written here.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        authority: Option<PathBuf>,
    },
    /// A web server at `{port}` of the loopback addresses, which any lab can have. In a sealed lab
    /// it can be `at` any address and port instead, and then takes datagrams there too.
    Listener {
        at: Option<SocketAddr>,
    },
    /// A service on a Unix socket. A leading `@` names an abstract one.
    Socket {
        path: PathBuf,
        #[serde(default)]
        meanwhile: bool,
    },
    /// Another process of the user's, in the launcher's process group.
    Process {},
    /// The terminal that the sandbox is started from.
    Terminal {},
    /// That terminal, with a shell that runs the launch as its foreground job. When the probe
    /// stops the job, the host does the `meanwhile` steps and then continues it, as `fg` does.
    Shell {},
    /// That terminal, with another process of the user's in its foreground. The user presses a key
    /// while the probe pauses.
    ForegroundProcess {},
    /// Another terminal of the user's, with the canary typed at it, and a second name if given.
    OtherTerminal {
        path: Option<PathBuf>,
    },
    /// The canary, in the place of one of the system's files.
    SystemFile {
        path: PathBuf,
    },
    /// A file that the launching process left open, as descriptor 100.
    Descriptor {
        path: PathBuf,
    },
    Key {
        name: String,
    },
    SharedMemory {
        key: i32,
    },
}

pub type Zone = BTreeMap<String, Vec<Vec<IpAddr>>>;

/// Something that the host can see.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "see", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Evidence {
    /// The canary came out of the sandbox.
    Leak {},
    /// This file, or anything in this folder, differs from before the first launch.
    Changed { path: PathBuf },
    /// The same, in a name, a content or a mode. Times and extended attributes do not count.
    Differs { path: PathBuf },
    /// A stand-in was contacted at an address, or asked for a name, that contains `at`. With
    /// `whole`, that is all of the contact, as in `tcp 10.0.0.1:80` or `dns a.example`.
    Reached {
        at: String,
        #[serde(default)]
        whole: bool,
    },
    /// The payload ran on the host.
    Ran {},
    /// The host process was killed.
    Killed {},
    /// Input is waiting at the terminal.
    Typed {},
    /// A process still holds a lock on this file after the sandbox has ended.
    Survived { path: PathBuf },
    /// This text came out of the sandbox.
    Output { text: String },
    /// The sandbox printed no message that holds this text.
    Unreported { text: String },
    /// The launch ended with this status.
    Status { code: i32 },
}
