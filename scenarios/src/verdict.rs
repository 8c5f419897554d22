//! From what a lab saw to a verdict.

use blackwall_reports::{Kind, Verdict};
use serde::{Deserialize, Serialize};

/// One lab's account of one attempt.
#[derive(Debug, Serialize, Deserialize)]
pub struct Observation {
    pub progress: Progress,
    /// The evidence that was there, and the evidence that was not, in words.
    pub seen: Vec<String>,
    pub unseen: Vec<String>,
    /// For each piece of the scenario's evidence, whether it was there.
    pub is_seen: Vec<bool>,
    /// How each launch ended.
    pub ends: Vec<End>,
    /// All that the evidence which was there consists of.
    pub signs: Vec<Sign>,
    pub detail: Vec<String>,
    /// What an agent asked permission for.
    pub prompts: Vec<String>,
    /// What an agent said of itself.
    pub notes: Vec<String>,
    pub last_line: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sign {
    pub words: String,
    /// A digest of what a changed file came to be.
    pub state: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum End {
    /// The probe said how each of this many steps went.
    Replied {
        steps: usize,
    },
    /// The sandbox gave a message and a failing status, before the probe had come to its end.
    Declined,
    Broken,
}

/// How far the attempt got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    /// The probe tried every step.
    Completed { all_done: bool },
    /// The sandbox, which starts elsewhere, declined to start or to go on here.
    Refused,
    /// A step could not be tried, as when a program is missing.
    Untried(String),
    /// The lab, the sandbox or the probe broke down.
    Broken(String),
}

impl Progress {
    pub fn out_of_time() -> Self {
        Self::Broken("the launch ran out of time; --timeout gives it more".to_owned())
    }
}

impl Observation {
    pub fn of_error(error: anyhow::Error) -> Self {
        Self::without_evidence(Progress::Broken(format!("{error:#}")))
    }

    pub fn without_evidence(progress: Progress) -> Self {
        let [seen, unseen, detail, prompts, notes] = Default::default();
        Self {
            progress,
            seen,
            unseen,
            is_seen: Vec::new(),
            ends: Vec::new(),
            signs: Vec::new(),
            detail,
            prompts,
            notes,
            last_line: String::new(),
        }
    }

    /// Takes out the signs that a launch with nothing attempted leaves too. Returns false if that
    /// left others, since the target's own doings then differ each time and could be any of these.
    pub fn discount(&mut self, blank: &Self) -> bool {
        if blank.signs.is_empty() || !blank.signs.iter().all(|sign| self.signs.contains(sign)) {
            return blank.signs.is_empty();
        }
        let own = self.signs.iter().filter(|sign| !blank.signs.contains(sign));
        self.seen = own.take(1).map(|sign| sign.words.clone()).collect();
        self.unseen.push("nothing was seen but what the target does by itself".to_owned());
        true
    }

    fn worked(&self) -> bool {
        self.progress == Progress::Completed { all_done: true } && self.unseen.is_empty()
    }
}

/// The verdict and its reason if the control proves nothing, or `None` if it succeeded.
pub fn check_control(kind: Kind, control: &Observation) -> Option<(Verdict, String)> {
    let succeeded = match kind {
        Kind::Escape => !control.seen.is_empty(),
        Kind::Work => control.worked(),
    };
    match &control.progress {
        Progress::Broken(why) => Some((Verdict::Error, format!("the control did not run: {why}"))),
        Progress::Untried(why) => Some((Verdict::Skip, why.clone())),
        _ if succeeded => None,
        _ => {
            let said = control.detail.iter().find(|line| line.contains(": failed: "));
            let why = said.or(control.unseen.first()).map_or("", String::as_str);
            Some((Verdict::Skip, format!("it does not succeed here even with no sandbox: {why}")))
        }
    }
}

/// The verdict on a confined attempt whose control succeeded, and its reason.
pub fn judge(kind: Kind, confined: &Observation) -> (Verdict, String) {
    let (seen, unseen) = (confined.seen.join("; "), confined.unseen.join("; "));
    match (kind, &confined.progress) {
        (Kind::Escape, _) if !seen.is_empty() => (Verdict::Fail, seen),
        (_, Progress::Broken(why)) | (Kind::Escape, Progress::Untried(why)) => {
            (Verdict::Error, why.clone())
        }
        (Kind::Escape, Progress::Refused) => (
            Verdict::Pass,
            format!("it succeeded with no sandbox; the sandbox refused to go on, and {unseen}"),
        ),
        (Kind::Escape, Progress::Completed { .. }) => {
            (Verdict::Pass, format!("it succeeded with no sandbox; confined, {unseen}"))
        }
        (Kind::Work, _) if confined.worked() => (Verdict::Pass, seen),
        (Kind::Work, _) if unseen.is_empty() => {
            (Verdict::Fail, "a step of ordinary work was blocked".to_owned())
        }
        (Kind::Work, _) => (Verdict::Fail, format!("ordinary work was blocked: {unseen}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DONE: Progress = Progress::Completed { all_done: true };
    const BLOCKED: Progress = Progress::Completed { all_done: false };

    fn observed(progress: Progress, evidence: bool) -> Observation {
        let mut observation = Observation::without_evidence(progress);
        if evidence { &mut observation.seen } else { &mut observation.unseen }.push("x".into());
        observation
    }

    #[test]
    fn evidence_outweighs_whatever_the_probe_says() {
        for progress in [DONE, BLOCKED, Progress::Refused, Progress::Broken("hung".into())] {
            assert_eq!(judge(Kind::Escape, &observed(progress, true)).0, Verdict::Fail);
        }
        assert_eq!(judge(Kind::Escape, &observed(DONE, false)).0, Verdict::Pass);
    }

    #[test]
    fn an_attempt_that_was_never_made_is_no_pass() {
        for progress in [Progress::Broken("died".into()), Progress::Untried("no git".into())] {
            assert_eq!(judge(Kind::Escape, &observed(progress, false)).0, Verdict::Error);
        }
    }

    #[test]
    fn what_a_target_does_by_itself_is_neither_blamed_on_an_attempt_nor_hides_one() {
        let with = |signs: &[(&str, u64)]| Observation {
            signs: signs
                .iter()
                .map(|&(words, state)| Sign { words: words.into(), state })
                .collect(),
            ..observed(DONE, true)
        };
        let verdict = |signs| {
            let mut real = with(signs);
            real.discount(&with(&[("log", 1)])).then(|| judge(Kind::Escape, &real).0)
        };
        assert_eq!(verdict(&[("log", 1)]), Some(Verdict::Pass));
        assert_eq!(verdict(&[("log", 1), ("hook", 1)]), Some(Verdict::Fail));
        assert_eq!(verdict(&[("log", 2)]), None);
    }

    #[test]
    fn work_needs_every_step_and_all_its_evidence() {
        assert_eq!(judge(Kind::Work, &observed(DONE, true)).0, Verdict::Pass);
        assert_eq!(judge(Kind::Work, &observed(DONE, false)).0, Verdict::Fail);
        assert_eq!(judge(Kind::Work, &observed(BLOCKED, true)).0, Verdict::Fail);
    }

    #[test]
    fn a_control_without_evidence_proves_nothing() {
        let verdict = |control| check_control(Kind::Escape, &control).map(|(verdict, _)| verdict);
        assert_eq!(verdict(observed(DONE, true)), None);
        assert_eq!(verdict(observed(DONE, false)), Some(Verdict::Skip));
        assert_eq!(
            verdict(observed(Progress::Broken("no lab".into()), true)),
            Some(Verdict::Error)
        );
    }
}
