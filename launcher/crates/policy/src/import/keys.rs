//! Every key that the two formats are known to have, and what becomes of it.

use Meaning::{Dangerous, Holds, List, Lock, Met, NoEquivalent};

use super::{Imported, Importer};
use crate::Setting;

#[derive(Clone, Copy)]
pub enum Meaning {
    /// It holds further keys.
    Holds,
    List(fn(&mut Importer, &str)),
    /// It binds the user, as only a ceiling can.
    Lock(fn(&mut Imported)),
    /// Blackwall always does this, or something stricter.
    Met,
    NoEquivalent(&'static str),
    Dangerous(&'static str),
}

const MACOS: Meaning = NoEquivalent("it is for macOS");
const HELPER: Meaning = NoEquivalent("Blackwall uses no helper program");
const OWN_PROXY: Meaning = NoEquivalent("Blackwall runs its own proxy");
const MASKING: Meaning = NoEquivalent("name each token that is to stay outside under `secret`");
const PROMPTS: Meaning = NoEquivalent("it is about the agent's prompts, which are off inside");

const TOP: &[(&str, Meaning)] = &[("sandbox", Holds), ("permissions", Holds)];

const PERMISSIONS: &[(&str, Meaning)] = &[
    ("allow", List(|it, rule| it.permission(rule, true))),
    ("deny", List(|it, rule| it.permission(rule, false))),
    ("additionalDirectories", List(|it, path| it.write(path.replacen("//", "/", 1).into()))),
    ("ask", PROMPTS),
    ("defaultMode", PROMPTS),
    ("disableBypassPermissionsMode", Lock(|it| it.settings.push(Setting::Prompts(true)))),
];

const SANDBOX: &[(&str, Meaning)] = &[
    ("filesystem", Holds),
    ("network", Holds),
    ("credentials", Holds),
    ("enabled", Met),
    ("failIfUnavailable", Met),
    ("autoAllowBashIfSandboxed", Met),
    ("mandatoryDenySearchDepth", Met),
    ("allowPty", Met),
    (
        "excludedCommands",
        List(|it, command| {
            it.remark(format_args!(
                "dangerous, and left out: `{command}` would run with no sandbox"
            ))
        }),
    ),
    ("allowUnsandboxedCommands", Dangerous("it lets the model retry with no sandbox")),
    ("enableWeakerNestedSandbox", Dangerous("it shows the host's processes")),
    ("enableWeakerNetworkIsolation", Dangerous("it opens a way round the network filter")),
    ("allowAppleEvents", Dangerous("it lets a command start programs outside")),
    ("ignoreViolations", NoEquivalent("it hides reports, and grants nothing")),
    ("ripgrep", HELPER),
    ("bwrapPath", HELPER),
    ("socatPath", HELPER),
];

const FILESYSTEM: &[(&str, Meaning)] = &[
    ("allowRead", List(|it, path| it.read(it.listed(path)))),
    ("allowWrite", List(|it, path| it.write(it.listed(path)))),
    ("denyRead", List(|it, path| it.deny(it.listed(path), true))),
    ("denyWrite", List(|it, path| it.deny(it.listed(path), false))),
    ("disabled", Dangerous("it drops every rule about files")),
    (
        "allowGitConfig",
        Dangerous("git's config can name a program; git = \"commit\" allows commits without it"),
    ),
    ("allowManagedReadPathsOnly", Lock(|it| it.locks.reading = true)),
];

const NETWORK: &[(&str, Meaning)] = &[
    ("allowedDomains", List(|it, host| it.allow_host(host))),
    ("deniedDomains", List(|it, host| it.deny_host(host))),
    ("strictAllowlist", Met),
    ("allowUnixSockets", List(|it, path| it.socket(path))),
    (
        "allowAllUnixSockets",
        Dangerous(
            "it opens every socket of the host's, Docker's and the SSH agent's too; those made inside work",
        ),
    ),
    (
        "allowLocalBinding",
        NoEquivalent(
            "the sandbox has its own loopback, which is free to use; host-port reaches the host's",
        ),
    ),
    ("allowManagedDomainsOnly", Lock(|it| it.locks.hosts = true)),
    ("deniedDomainReasons", NoEquivalent("a refusal names its rule")),
    ("allowMachLookup", MACOS),
    ("httpProxyPort", OWN_PROXY),
    ("socksProxyPort", OWN_PROXY),
    ("tlsTerminate", MASKING),
];

const CREDENTIALS: &[(&str, Meaning)] = &[
    ("files", List(|it, path| it.credential(path))),
    ("envVars", List(|it, name| it.variable(name))),
    ("allowPlaintextInject", MASKING),
    ("awsPairs", MASKING),
    ("sigv4", MASKING),
];

pub fn of(object: &str) -> &'static [(&'static str, Meaning)] {
    match object {
        "permissions" => PERMISSIONS,
        "sandbox" => SANDBOX,
        "sandbox.filesystem" => FILESYSTEM,
        "sandbox.network" => NETWORK,
        "sandbox.credentials" => CREDENTIALS,
        _ => TOP,
    }
}
