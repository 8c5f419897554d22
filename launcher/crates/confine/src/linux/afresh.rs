//! Making the native back end's init a new program. A fork of the launcher would hold the real tokens.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use blackwall_plan::{Access, Drafted, Layer, Plan};
use blackwall_policy::Reason;
use rustix::thread::{self, CapabilitySets};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::init::{self, Mounts};
use super::sockets;
use crate::channel::Channel;
use crate::handover;
use crate::job::Inheritance;

/// The name under which this program goes on as that init.
pub const HELPER: &str = "blackwall-native-init";

/// What a handover leaves out, since only the building of the mounts needs it.
#[derive(Serialize, Deserialize)]
struct Sources {
    caches: OsString,
    copies: OsString,
    relays: Vec<[OsString; 2]>,
    layers: Option<Vec<[OsString; 3]>>,
    /// For each entry of the view, in order: the path or the text that it shows, and a cache's name.
    entries: Vec<(Option<ByteBuf>, String)>,
}

/// Call it in the new namespaces. It returns only with an error.
pub fn start(
    plan: &Plan,
    inheritance: &Inheritance,
    channel: &Channel,
    sockets: &Channel,
) -> anyhow::Error {
    let start = || {
        // Otherwise the capabilities in the new namespace would not last through `exec`.
        let own = thread::capabilities(None)?;
        thread::set_capabilities(None, CapabilitySets { inheritable: own.permitted, ..own })?;
        let mut each = own.permitted.iter().filter(|it| it.bits().is_power_of_two());
        each.try_for_each(|it| thread::configure_capability_in_ambient_set(it, true))?;
        let sources = handover::nameless(&postcard::to_stdvec(&Sources::of(plan))?)?;
        let (_handover, number) =
            handover::write(plan, inheritance, &[channel, sockets, &sources])?;
        Ok(Command::new("/proc/self/exe").arg0(HELPER).arg(number).env_clear().exec())
    };
    start().map_or_else(|error: anyhow::Error| error, Into::into).context("cannot start the init")
}

pub(crate) fn go_on(
    plan: &Plan,
    inheritance: &Inheritance,
    launcher: &Channel,
    given: Vec<OwnedFd>,
) -> anyhow::Error {
    let go_on = || {
        let [answering, sources] =
            <[_; 2]>::try_from(given).map_err(|_| anyhow!("a descriptor is missing"))?;
        let mut bytes = Vec::new();
        File::from(sources).read_to_end(&mut bytes)?;
        let plan = postcard::from_bytes::<Sources>(&std::mem::take(&mut bytes))?.added_to(plan)?;
        Ok(init::main(
            &plan,
            inheritance,
            Mounts::ToBuild(&sockets::bound_on_host()?),
            launcher,
            answering.into(),
        ))
    };
    go_on().unwrap_or_else(|error| error)
}

impl Sources {
    fn of(plan: &Plan) -> Self {
        let bytes = |path: &PathBuf| ByteBuf::from(path.as_os_str().as_encoded_bytes());
        let entry = |access: &Access| match access {
            Access::Mapped { source, .. }
            | Access::Private { source, .. }
            | Access::Link(source) => (Some(bytes(source)), String::new()),
            Access::Cache { name, warm } => (warm.as_ref().map(bytes), name.to_string()),
            Access::File(text) => (Some(text.clone().into()), String::new()),
            _ => (None, String::new()),
        };
        let layer = |it: &Layer| [&it.lower, &it.upper, &it.work].map(Into::into);
        Self {
            caches: plan.caches.clone().into(),
            copies: plan.copies.clone().into(),
            relays: plan.relays.iter().map(|(path, own)| [path.into(), own.into()]).collect(),
            layers: plan.draft.as_ref().map(|it| it.layers.iter().map(layer).collect()),
            entries: plan.view.entries().map(|(_, rule)| entry(&rule.value)).collect(),
        }
    }

    fn added_to(self, handed: &Plan) -> Result<Plan> {
        let mut plan = handed.for_back_end();
        let as_path = |bytes: ByteBuf| PathBuf::from(OsString::from_vec(bytes.into_vec()));
        for ((path, rule), (bytes, own_name)) in handed.view.entries().zip(self.entries) {
            let mut access = rule.value.clone();
            match &mut access {
                Access::Mapped { source, .. }
                | Access::Private { source, .. }
                | Access::Link(source) => *source = as_path(bytes.context("a source is missing")?),
                Access::Cache { name, warm } => {
                    (*name, *warm) = (own_name.leak(), bytes.map(as_path))
                }
                Access::File(text) => *text = bytes.context("a text is missing")?.into_vec(),
                _ => continue,
            }
            plan.view.set(path, access, rule.origin.clone());
        }
        (plan.caches, plan.copies) = (self.caches.into(), self.copies.into());
        plan.relays =
            self.relays.into_iter().map(|[path, own]| (path.into(), own.into())).collect();
        plan.draft = self.layers.map(|layers| {
            let layers = layers.into_iter().map(|it| it.map(Into::into));
            let layers: Vec<_> =
                layers.map(|[lower, upper, work]| Layer { lower, upper, work }).collect();
            Drafted {
                name: None,
                origin: Reason::Internal.into(),
                tops: layers.iter().map(|it| it.lower.clone()).collect(),
                layers,
            }
        });
        Ok(plan)
    }
}
